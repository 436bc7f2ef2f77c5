"""The files of one source as rows, each with the layout that it is read by."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ssae.errors import SSAEError
from ssae.traces import names
from ssae.traces.chat import is_chat
from ssae.traces.columns import is_worked
from ssae.traces.containers import file_rows
from ssae.traces.hub import hub_rows
from ssae.traces.layout import Layout, recognise
from ssae.traces.options import ReadOptions
from ssae.traces.printed_lists import with_lists_parsed
from ssae.traces.questions import question_key
from ssae.traces.rows import Notice, Record, Row, storable
from ssae.traces.snapshots import File, hold
from ssae.traces.sources import Source, resolve

Origin = File | str
"""A file, or the name of a Hub data set."""

# The layout is told from this many rows at the start of each file, or from fewer if they are large.
_SAMPLE_ROWS = 100
_SAMPLE_SIZE = 4_000_000
# Under a small --limit, a look ahead still covers this many rows, so that the limit changes no verdict.
_LOOK_AHEAD_ROWS = 2_000


class Entry(NamedTuple):
    """A row with its layout, which is None if the row has a fault."""

    place: str
    default_id: str
    record: Record
    layout: Layout | None
    fault: str | None = None


def label(origin: Origin) -> str:
    return origin if isinstance(origin, str) else str(origin.path)


def _ignore(what: str) -> None:
    """Looking ahead counts nothing."""


@dataclass(frozen=True)
class Data:
    """Files as they were at one moment, and what can be known only by looking ahead in them."""

    origins: list[Origin]
    notices: list[str]
    """What was left out when the files were gathered."""
    _options: ReadOptions

    @staticmethod
    def of(source: Source, options: ReadOptions) -> "Data":
        notices: list[str] = []
        found = resolve(source, notices.append)
        paths = [path for path in found if isinstance(path, Path)]
        if (options.hub_split or options.hub_config) and paths == found:
            raise SSAEError(
                "--hub-split and --hub-config apply to Hub data sets. Name the split's own file instead."
            )
        files = iter(hold(paths))
        return Data([name if isinstance(name, str) else next(files) for name in found], notices, options)

    def read_with(self, options: ReadOptions) -> "Data":
        return self if options == self._options else Data(self.origins, self.notices, options)

    def entries(self, origin: Origin, notice: Notice) -> Iterator[Entry]:
        """The rows of one file. A fault of the whole file raises an error that names it."""
        try:
            rows = self._rows(origin, notice)
            sample = self._sample(rows)
            records = [row.record for row in sample if not row.fault]
            usual = recognise(records, self._options) if records else None
            for index, row in enumerate(chain(sample, rows)):
                layout, fault = None, row.fault
                if usual and not fault:
                    layout, fault = self._fitting(usual, row.record, notice)
                yield Entry(f"{label(origin)}, {row.place}", str(index), row.record, layout, fault)
        except SSAEError as error:
            cause = str(error)
            place = f", l{cause[1:]}" if cause.startswith("Line ") else f": {cause}"
            raise SSAEError(label(origin) + place) from None

    def _rows(self, origin: Origin, notice: Notice) -> Iterator[Row]:
        options = self._options
        for row in (
            hub_rows(origin, options) if isinstance(origin, str) else file_rows(origin, options, notice)
        ):
            row = with_lists_parsed(row)
            try:
                row = row._replace(record=storable(row.record, notice))
            except SSAEError as error:
                row = Row(row.place, {}, str(error))
            yield row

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


def _asked(record: Record, layout: Layout) -> int:
    return question_key(" ".join(str(names.lookup(record, name)) for name in layout.question))
