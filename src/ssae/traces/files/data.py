"""The data as rows, each with the layout that it is read by."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ssae.errors import SSAEError, flag
from ssae.traces.files import names
from ssae.traces.files.archives import unpacked
from ssae.traces.files.batches import Requests, is_reply, is_request
from ssae.traces.files.chat import decoded, is_chat, messages_of, text_of
from ssae.traces.files.columns import is_worked
from ssae.traces.files.containers import file_rows
from ssae.traces.files.documents import with_messages_gathered
from ssae.traces.files.exchanges import shared_examples
from ssae.traces.files.fields import Layout, recognise
from ssae.traces.files.formats import format_of
from ssae.traces.files.hub import hub_rows
from ssae.traces.files.objects import object_rows
from ssae.traces.files.printed_lists import with_lists_parsed
from ssae.traces.files.rows import Notice, Record, Row, storable
from ssae.traces.files.snapshots import File, hold
from ssae.traces.files.sources import Name, resolve
from ssae.traces.files.spans import otlp_spans, with_spans_joined
from ssae.traces.options import ReadOptions
from ssae.traces.questions import question_key
from ssae.traces.steps.markup import closes_unopened_thinking

# The layout is told from this many rows at the start of each file, or from fewer if they are large.
_SAMPLE_ROWS = 100
_SAMPLE_SIZE = 4_000_000
# Under a small --limit, a look ahead still covers this many rows, so that the limit changes no verdict.
_LOOK_AHEAD_ROWS = 2_000
# A file with more fields than this has data for keys, and is no longer watched for new ones.
_MAX_FIELDS = 1_000
# A model thinks in tags if at least this share of its traces close one that they did not open.
_CLOSING_SHARE = 0.1


class Entry(NamedTuple):
    """A row with its layout, which is None if the row has a fault."""

    place: str
    default_id: str
    record: Record
    layout: Layout | None
    fault: str | None = None
    tool: str | None = None
    """The name of the tool that wrote the row, if it is known."""


@dataclass(frozen=True, eq=False)
class Origin:
    """A file, a Hub data set, or objects given from Python."""

    label: str
    """What messages call it."""
    name: str
    """What ids begin with, if there are several origins."""
    rows: Callable[[ReadOptions, Notice], Iterator[Row]]
    path: str = ""
    """Some tools name the model and the task only here."""
    has_changed: Callable[[], bool] = lambda: False


def _file_origin(file: File) -> Origin:
    path = file.path
    return Origin(
        str(path), path.name, partial(file_rows, file), path.absolute().as_posix(), file.has_changed
    )


@contextmanager
def _naming(origin: Origin) -> Iterator[None]:
    try:
        yield
    except SSAEError as error:
        cause = str(error)
        place = f", l{cause[1:]}" if cause.startswith("Line ") else f": {cause}"
        raise SSAEError(origin.label + place) from None


def _ignore(what: str) -> None:
    """Looking ahead counts nothing."""


@dataclass(frozen=True)
class OpenData:
    """Data as it was at one moment, and what can be known only by looking ahead in it."""

    origins: list[Origin]
    notices: list[str]
    """What was left out when the files were gathered."""
    _options: ReadOptions
    _closing: dict[Origin, set[str]] = field(default_factory=dict)

    @staticmethod
    def of_names(entries: Iterable[Name], options: ReadOptions) -> "OpenData":
        notices: list[str] = []
        found = resolve(entries, notices.append)
        paths = [path for path in found if isinstance(path, Path)]
        if (options.hub_split or options.hub_config) and paths == found:
            raise SSAEError(
                f"{flag('hub_split')} and {flag('hub_config')} apply to Hub data sets. Name the split's own "
                "file instead."
            )
        files = iter(hold(paths))
        origins: list[Origin] = []
        for name in found:
            if isinstance(name, str):
                origins.append(Origin(name, name, partial(hub_rows, name), name))
            else:
                origins += map(_file_origin, unpacked(next(files), notices.append))
        return OpenData(origins, notices, options)

    @staticmethod
    def of_objects(given: Any, items: Iterable[Any], options: ReadOptions) -> "OpenData":
        """The rows `items`, which the object `given` holds."""
        label = f"The {type(given).__name__}"
        is_one_dict = isinstance(items, list) and items[0] is given
        return OpenData([Origin(label, label, partial(object_rows, items, is_one_dict))], [], options)

    def read_with(self, options: ReadOptions) -> "OpenData":
        return self if options == self._options else OpenData(self.origins, self.notices, options)

    def entries(self, origin: Origin, notice: Notice) -> Iterator[Entry]:
        """The rows of one file. A fault of the whole file raises an error that names it."""
        with _naming(origin):
            rows = self._rows(origin, notice)
            sample = self._sample(rows)
            records = [row.record for row in sample if not row.fault]
            usual = self._usual_layout(origin, records) if records else None
            known = {key for record in records for key, value in record.items() if names.is_filled(value)}
            for index, row in enumerate(chain(sample, rows)):
                layout, fault = None, row.fault
                if usual and not fault:
                    new = [key for key in row.record.keys() - known if names.is_filled(row.record[key])]
                    if new and len(known) < _MAX_FIELDS:
                        known.update(new)
                        with suppress(SSAEError):
                            usual = usual.filled_from(recognise([row.record], self._options))
                    layout, fault = self._fitting(usual, row.record, notice)
                yield Entry(f"{origin.label}, {row.place}", str(index), row.record, layout, fault, row.tool)

    def _usual_layout(self, origin: Origin, records: list[Record]) -> Layout:
        """The layout of a file's first rows. A field that a flag names is looked for further on too."""
        later: list[Record] = []
        for name in self._options.named_fields:
            if all(names.lookup(record, name) is names.MISSING for record in records + later):
                rows = (row.record for row in self._rows(origin, _ignore))
                later += islice((row for row in rows if names.lookup(row, name) is not names.MISSING), 1)
        layout = recognise(records + later, self._options)
        if layout.solution and layout.question == (layout.solution,):  # Each chat holds its own question.
            chats = (decoded(names.lookup(record, layout.solution)) for record in records)
            with suppress(SSAEError):
                examples = shared_examples(messages_of(chat, "user", _ignore) for chat in chats)
                return replace(layout, examples=examples)
        return layout

    def _raw_rows(self, origin: Origin, notice: Notice) -> Iterator[Row]:
        return with_messages_gathered(otlp_spans(origin.rows(self._options, notice)), self._options, notice)

    def _rows(self, origin: Origin, notice: Notice) -> Iterator[Row]:
        read = partial(self._renamed_rows, origin)
        return read(notice) if self._options.solution_field else with_spans_joined(read, notice)

    def _renamed_rows(self, origin: Origin, notice: Notice) -> Iterator[Row]:
        """The rows of a file, with a tool's fields under their usual names."""
        kept = [name.partition(".")[0] for name in self._options.named_fields]
        filters: dict[str, object] = {}
        for row in self._raw_rows(origin, notice):
            record, tool = row.record, format_of(row.record)
            if "custom_id" in record and not tool and self.holds_requests(origin):
                return
            # lm-evaluation-harness writes a document again for each way to extract its answer.
            if tool and "filter" in record:
                document = f"{record.get('doc_id')} {record.get('doc_hash')}"
                if filters.setdefault(document, record["filter"]) != record["filter"]:
                    continue
            requests = self._requests if tool and tool.is_batch else None
            try:
                record = tool.convert(record, origin.path, kept) if tool else record
                if requests and not (record := requests.joined(record, self._options, notice) or {}):
                    continue
                row = with_lists_parsed(Row(row.place, record, row.fault, tool.name if tool else None))
                row = row._replace(record=storable(row.record, notice))
            except SSAEError as error:
                row = Row(row.place, {}, str(error))
            yield row

    @cached_property
    def _request_files(self) -> list[Origin]:
        first_rows: dict[Origin, Record] = {}
        for origin in self.origins if len(self.origins) > 1 else ():
            with suppress(SSAEError, StopIteration):
                first_rows[origin] = next(self._raw_rows(origin, _ignore)).record
        has_replies = any(map(is_reply, first_rows.values()))
        return [origin for origin, record in first_rows.items() if has_replies and is_request(record)]

    def holds_requests(self, origin: Origin) -> bool:
        """Whether a file only gives the questions of a batch whose output is in the data."""
        return origin in self._request_files

    @cached_property
    def _requests(self) -> Requests:
        requests = Requests()
        for origin in self._request_files:
            with _naming(origin):
                requests.add(self._raw_rows(origin, _ignore))
        return requests

    def _sample(self, rows: Iterator[Row]) -> list[Row]:
        sample, size, good = [], 0, 0
        for row in rows:
            sample.append(row)
            size, good = size + len(str(row.record)), good + (not row.fault)
            is_fatal = row.fault and not self._options.skip_bad_rows
            if good >= _SAMPLE_ROWS or size > _SAMPLE_SIZE or is_fatal:
                break
        return sample

    def _fitting(self, usual: Layout, record: Record, notice: Notice) -> tuple[Layout | None, str | None]:
        """The layout of a row, which is `usual` unless it has another shape; or else the row's fault."""
        needed = (usual.question[0], usual.solution)
        missing = next(
            (name for name in needed if name and names.lookup(record, name) is names.MISSING), None
        )
        # In a file of questions, a later row may bring a solution.
        brings_solution = not usual.solution and any(
            is_worked(value) or is_chat(value)
            for name, value in record.items()
            if name not in usual.question or is_chat(value)
        )
        if missing or brings_solution:
            with suppress(SSAEError):
                if (layout := recognise([record], self._options)).solution:
                    notice("rows read by other fields than their file's first rows")
                    return layout, None
        if missing:
            found = names.listed(record) or "no fields"
            return None, f"The row has no {missing!r}, as other rows do; it has {found}. Add the field."
        return usual, None

    def _ahead(self, origin: Origin) -> Iterator[tuple[Record, Layout]]:
        """The good rows of a file. Its faults are left for the reading itself to report."""
        most = self._options.limit and max(self._options.limit, _LOOK_AHEAD_ROWS)
        with suppress(SSAEError):
            for entry in islice(self.entries(origin, _ignore), most):
                if entry.layout:
                    yield entry.record, entry.layout

    @cached_property
    def _repeated_questions(self) -> set[int] | None:
        """Of the questions whose solution may be their gold, those with several; None if that is usual."""
        counts = Counter(
            _asked(record, layout)
            for origin in self.origins
            for record, layout in self._ahead(origin)
            if layout.solution_is_gold
        )
        repeated = {key for key, count in counts.items() if count > 1}
        return None if 2 * len(repeated) >= len(counts) else repeated

    def is_sample(self, record: Record, layout: Layout) -> bool:
        """Whether what looks like a reference solution is one of several tries at its question."""
        if layout.solution in names.PLAINLY_REFERENCE:
            return False
        repeated = self._repeated_questions
        return repeated is None or (bool(repeated) and _asked(record, layout) in repeated)

    def closes_thinking(self, origin: Origin, metadata: Record) -> bool:
        """Whether the model of a trace, in its other traces in this file, ends thinking with a tag alone."""
        if origin not in self._closing:
            closed, total = Counter[str](), Counter[str]()
            for record, layout in self._ahead(origin):
                solution = names.lookup(record, layout.solution or "")
                is_pool = layout.kind == "samples" and isinstance(solution, list)
                for sample in solution if is_pool else [solution]:
                    model = _model(record | sample if isinstance(sample, dict) else record)
                    total[model] += 1
                    with suppress(SSAEError):
                        closed[model] += closes_unopened_thinking(text_of(sample, _ignore))
            self._closing[origin] = {
                model for model in total if closed[model] >= _CLOSING_SHARE * total[model]
            }
        return _model(metadata) in self._closing[origin]


def _model(record: Record) -> str:
    return str(record.get(names.first_filled(record, names.MODEL) or ""))


def _asked(record: Record, layout: Layout) -> int:
    return question_key(" ".join(str(names.lookup(record, name)) for name in layout.question))
