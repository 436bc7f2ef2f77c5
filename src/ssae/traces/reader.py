"""Data to a stream of traces."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias, Unpack

from ssae import keywords
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.notebook import ResultList
from ssae.signatures import takes
from ssae.traces.answers.extraction import extract_answer
from ssae.traces.answers.runs import answering_text
from ssae.traces.assembly import Assembler
from ssae.traces.cut_off import concludes, hit_length_limit
from ssae.traces.files.data import Entry, OpenData, Origin
from ssae.traces.files.fields import Layout, recognise
from ssae.traces.files.objects import items_of
from ssae.traces.files.rows import storable
from ssae.traces.files.sources import are_texts
from ssae.traces.judging import judged
from ssae.traces.options import ReadOptions
from ssae.traces.steps.endings import thinks_aloud
from ssae.traces.steps.markup import regions
from ssae.traces.summary import Copies, ReadSummary
from ssae.traces.trace import Trace

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Trace | Iterable[Any]
"""Anything that traces are read from.

- A name, or several: of a file, a folder, a Hub data set or a bundled set, a pattern, or `-`.
- Rows, with the fields that a file would have: a DataFrame, a `datasets.Dataset`, one dict, or many.
- A chat as a list of messages, or many chats.
- A piece of reasoning as a string, or many. Each is a trace without a question.
- One `Trace`, or many, which are taken as they are.
"""

_SKIPS_SHOWN = 5


class TraceReader:
    """The traces of some data, streamed. Every pass gives what was there when the first one began.

    Args:
        source: Names of files or data sets, rows, or traces: see `Source`. Given another reader, this one
            sees the same rows as that one.
        options: How to read them.
        answers: Whether to extract final answers and compare them with the gold answers.
    """

    def __init__(self, source: Source, options: ReadOptions | None = None, *, answers: bool = True) -> None:
        self.options = options or ReadOptions()
        self.summary = ReadSummary()
        """The counts of the latest pass."""
        self._answers = answers
        self._warned: set[str] = set()
        self._source = source
        if isinstance(source, TraceReader):
            self._warned = source._warned

    @cached_property
    def _opened(self) -> OpenData | Iterable[Trace]:
        if isinstance(self._source, TraceReader):
            opened = self._source._opened
            return opened.read_with(self.options) if isinstance(opened, OpenData) else opened
        items = items_of(self._source, self.options)
        first = list(islice(items, 1))
        if not first:
            raise SSAEError("The data is empty. Give a file, a folder, a Hub data set, or at least one row.")
        if isinstance(first[0], Trace):
            return items
        if isinstance(first[0], str) and are_texts(list(items)):
            return [_trace_of("", text, str(number), self.options) for number, text in enumerate(items)]
        if isinstance(first[0], str | os.PathLike):
            return OpenData.of_names(items, self.options)
        return OpenData.of_objects(self._source, items, self.options)

    def checked(self) -> "TraceReader":
        """This reader, after a try at its first trace, so that a fault there shows before any long work."""
        next(iter(self))
        return self

    def __iter__(self) -> Iterator[Trace]:
        opened = self._opened
        return self._read(opened) if isinstance(opened, OpenData) else self._passed_on(opened)

    def _passed_on(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        self.summary = ReadSummary()
        for trace in islice(traces, self.options.limit):
            if not isinstance(trace, Trace):
                raise SSAEError(f"The data has both traces and a {type(trace).__name__}. Give one kind.")
            self.summary.add(trace, "given as traces")
            yield trace

    def _read(self, data: OpenData) -> Iterator[Trace]:
        reading = _DataPass(data, self.options, self._answers)
        self.summary = reading.summary
        with closing(reading.traces()) as traces:
            yield from islice(traces, self.options.limit)
        for origin in data.origins:
            if origin.has_changed():
                what = "files that changed while they were being read, taken as they were at the start"
                reading.summary.notice(what, origin.label)
        for warning in reading.summary.warnings():
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)


@takes(ReadOptions)
def read_traces(
    source: Source, *, answers: bool = True, **options: "Unpack[keywords.ReadKeywords]"
) -> ResultList[Trace]:
    """Read all the traces of some data.

    Args:
        source: Files, folders, patterns or Hub data sets; a DataFrame, a `datasets.Dataset`, dicts or texts.
        answers: Whether to extract final answers and compare them with the gold answers.
        options: The fields of `ReadOptions`, such as `limit` or `question_field`.
    """
    return ResultList(TraceReader(source, ReadOptions(**options), answers=answers))


def make_trace(question: str, solution: str | Sequence[str], id: str = "0") -> Trace:
    """A trace from a solution's text, which is split as a file's would be, or from its steps.

    Args:
        question: What was asked. It may be empty.
        solution: The reasoning as one text, or as a list of steps.
        id: The trace's id.
    """
    return _trace_of(question, solution, id, ReadOptions())


def _trace_of(question: str, solution: str | Sequence[str], id: str, options: ReadOptions) -> Trace:
    # A row must have a question, so an empty one has a stand-in while the solution is split.
    record = {"question": question or "?"} | (
        {"response": solution} if isinstance(solution, str) else {"steps": list(solution)}
    )
    record = storable(record, lambda what: None)
    assembler = Assembler(recognise([record], options), options, lambda what: None)
    (trace,) = assembler.traces(record, id)
    answer = None if trace.cut_off else extract_answer(answering_text(trace), question=question)
    return replace(trace, question=trace.question if question else "", answer=answer)


class _DataPass:
    """One reading of the data."""

    def __init__(self, data: OpenData, options: ReadOptions, answers: bool) -> None:
        self.summary = ReadSummary()
        self._data = data
        self._options = options
        self._answers = answers
        self._copies = Copies(self.summary)
        self._ids: dict[str, int] = {}
        self._assemblers: dict[Layout, Assembler] = {}
        # A row's notices wait here, so that those of a skipped row are not counted.
        self._pending: list[str] = []

    def traces(self) -> Generator[Trace, None, None]:
        origins = self._data.origins
        for what in self._data.notices:
            self.summary.notice(what)
        for origin in origins:
            self.summary.files += 1
            rows_before = self.summary.rows
            yield from self._traces_of(origin)
            if (
                self.summary.rows == rows_before
                and len(origins) > 1
                and not self._data.holds_requests(origin)
            ):
                self.summary.notice("files with no rows")
        self._copies.close()
        if self.summary.skipped and not self.summary.traces:
            raise SSAEError(f"Every row is malformed. The first is {self.summary.skipped[0]}")
        if not self.summary.traces:
            labels = ", ".join(origin.label for origin in origins[:3])
            raise SSAEError(f"{labels}: the data is empty. Give at least one trace.")

    def _traces_of(self, origin: Origin) -> Iterator[Trace]:
        name = storable(origin.name, self.summary.notice)
        prefix = f"{name}:" if len(self._data.origins) > 1 else ""
        unread: set[str] = set()
        for entry in self._data.entries(origin, self.summary.notice):
            self.summary.rows += 1
            self._pending.clear()
            try:
                assembler = self._assembler(entry)
                traces = assembler.traces(entry.record, entry.default_id)
            except SSAEError as error:
                self._skip(f"{entry.place}: {error}")
                continue
            layout = assembler.layout
            for field in [name for name in layout.unread if name not in unread]:
                unread.add(field)
                self._pending.append(
                    f"files with long text in {field!r}, which was not read "
                    f"({flag('thinking_field', field)} or {flag('solution_field', field)} reads it)"
                )
            description = f"{entry.tool}: {assembler.description}" if entry.tool else assembler.description
            for trace in traces:
                if (unique := self._unique(prefix + trace.id)) != trace.id:
                    trace = replace(trace, id=unique)
                trace = self._with_open_thinking(trace, origin, layout)
                if self._answers:
                    trace = judged(trace, layout, layout.options_of(entry.record), self._pending.append)
                if trace.cut_off:
                    self._pending.append(
                        "solutions cut off before their end, which have no answer and no verdict"
                    )
                if trace.loops:
                    self._pending.append("solutions that loop")
                self.summary.add(trace, description)
                self._copies.add(trace, entry.place)
                while self._pending:
                    self.summary.notice(self._pending.pop(0), entry.place)
                yield trace

    def _with_open_thinking(self, trace: Trace, origin: Origin, layout: Layout) -> Trace:
        """A trace with no tags is unfinished thinking if its model closes its thinking in other traces."""
        if (
            layout.kind in ("steps", "code")
            or layout.thinking
            or trace.is_run
            or len(regions(trace.text)) > 1
            or not trace.steps
        ):
            return trace
        if not (layout.closes_thinking or thinks_aloud(trace.text)):  # Looking ahead takes time.
            return trace
        if not trace.cut_off and (hit_length_limit(trace.metadata) is False or concludes(trace.text)):
            return trace
        if not self._data.closes_thinking(origin, trace.metadata):
            return trace
        return replace(trace, cut_off=True, steps=tuple(replace(step, thinking=True) for step in trace.steps))

    def _assembler(self, entry: Entry) -> Assembler:
        layout = entry.layout
        if layout is None:
            raise SSAEError(entry.fault)
        if self._answers and layout.solution_is_gold and self._data.is_sample(entry.record, layout):
            self._pending.append(
                "solutions read as samples with no gold answer, since questions repeat (if they are "
                f"references, add {flag('gold_field', layout.solution)})"
            )
            layout = replace(layout, kind="response", solution_is_gold=False)
        if layout not in self._assemblers:
            self._assemblers[layout] = Assembler(layout, self._options, self._pending.append)
        return self._assemblers[layout]

    def _skip(self, fault: str) -> None:
        if not self._options.skip_bad_rows:
            raise SSAEError(f"{fault} To skip such rows, add {flag('skip_bad_rows', True)}.") from None
        self.summary.skipped_rows += 1
        if len(self.summary.skipped) < _SKIPS_SHOWN:
            self.summary.skipped.append(fault)

    def _unique(self, wanted: str) -> str:
        found = wanted
        while found in self._ids:
            self._ids[wanted] += 1
            found = f"{wanted}#{self._ids[wanted]}"
        self._ids[found] = 1
        if found != wanted:
            self._pending.append("ids used before, which got a suffix such as #2")
        return found
