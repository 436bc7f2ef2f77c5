"""Data to a stream of traces."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import fields, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError
from ssae.traces import names
from ssae.traces.assembly import Assembler, ran_out
from ssae.traces.chat import is_chat
from ssae.traces.columns import is_worked
from ssae.traces.containers import file_rows
from ssae.traces.equivalence import compare_answers
from ssae.traces.extraction import extract_answer, published_answer
from ssae.traces.given_steps import is_verdict, verdict
from ssae.traces.hub import hub_rows
from ssae.traces.layout import Layout, recognise
from ssae.traces.options import ReadOptions
from ssae.traces.printed_lists import with_lists_parsed
from ssae.traces.rows import Record, Row
from ssae.traces.sources import Source, resolve
from ssae.traces.summary import ReadSummary
from ssae.traces.trace import Trace

# The layout is told from this many rows at the start of each file, or from fewer if they are large.
_SAMPLE_ROWS = 100
_SAMPLE_SIZE = 4_000_000
_SKIPS_SHOWN = 5


class TraceReader:
    """The traces of `source`, streamed. Each iteration reads it again, and leaves its counts in `summary`.

    With `answers=False`, final answers are neither extracted nor compared.
    """

    def __init__(self, source: Source, options: ReadOptions | None = None, *, answers: bool = True) -> None:
        self.source = source
        self.options = options or ReadOptions()
        self.summary = ReadSummary()
        self._answers = answers
        self._warned: set[str] = set()

    def __iter__(self) -> Iterator[Trace]:
        reading = _Pass(self.options, self._answers)
        self.summary = reading.summary
        with closing(reading.traces(self.source)) as traces:
            yield from islice(traces, self.options.limit)
        for warning in reading.summary.warnings():
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)


def read_traces(source: Source, *, answers: bool = True, **options: Any) -> list[Trace]:
    """The traces in files, folders or Hub data sets. `options` are the fields of `ReadOptions`."""
    known = [field.name for field in fields(ReadOptions)]
    if unknown := [name for name in options if name not in known]:
        raise SSAEError(f"There is no option {names.listed(unknown)}. Choose from {', '.join(known)}.")
    return list(TraceReader(source, ReadOptions(**options), answers=answers))


def make_trace(question: str, solution: str | Sequence[str], id: str = "0") -> Trace:
    """A trace from a solution's text, which is split as a file's would be, or from its steps."""
    options = ReadOptions()
    record = {"question": question} | (
        {"response": solution} if isinstance(solution, str) else {"steps": list(solution)}
    )
    assembler = Assembler(recognise([record], options), options, lambda what: None)
    (trace,) = assembler.traces(record, id)
    return replace(trace, answer=extract_answer(trace.text))


class _Pass:
    """One reading of the data."""

    def __init__(self, options: ReadOptions, answers: bool) -> None:
        self.summary = ReadSummary()
        self._options = options
        self._answers = answers
        self._ids: dict[str, int] = {}
        # A row's notices wait here, so that those of a skipped row are not counted.
        self._pending: list[str] = []

    def traces(self, source: Source) -> Generator[Trace, None, None]:
        origins = resolve(source, self.summary.notice)
        if (self._options.hub_split or self._options.hub_config) and all(
            isinstance(it, Path) for it in origins
        ):
            raise SSAEError(
                "--hub-split and --hub-config apply to Hub data sets. Name the split's own file instead."
            )
        for origin in origins:
            self.summary.files += 1
            name = origin.name if isinstance(origin, Path) else origin
            rows_before = self.summary.rows
            yield from self._traces_of(origin, f"{name}:" if len(origins) > 1 else "")
            if self.summary.rows == rows_before and len(origins) > 1:
                self.summary.notice("files with no rows")
        if self.summary.skipped and not self.summary.traces:
            raise SSAEError(f"Every row is malformed. The first is {self.summary.skipped[0]}")
        if not self.summary.traces:
            raise SSAEError(
                f"{', '.join(map(str, origins[:3]))}: the data is empty. Give at least one trace."
            )

    def _rows(self, origin: Path | str) -> Iterator[Row]:
        try:
            if isinstance(origin, Path):
                yield from map(with_lists_parsed, file_rows(origin, self._options, self.summary.notice))
            else:
                yield from map(with_lists_parsed, hub_rows(origin, self._options))
        except SSAEError as error:
            cause = str(error)
            raise SSAEError(
                f"{origin}, l{cause[1:]}" if cause.startswith("Line ") else f"{origin}: {cause}"
            ) from None

    def _sample(self, rows: Iterator[Row]) -> list[Row]:
        sample, size, good = [], 0, 0
        for row in rows:
            sample.append(row)
            size, good = size + len(str(row.record)), good + (not row.fault)
            is_fatal = row.fault and not self._options.skip_bad_rows
            if good >= _SAMPLE_ROWS or size > _SAMPLE_SIZE or is_fatal:
                break
        return sample

    def _traces_of(self, origin: Path | str, prefix: str) -> Iterator[Trace]:
        rows = self._rows(origin)
        sample = self._sample(rows)
        usual = None
        if records := [row.record for row in sample if not row.fault]:
            try:
                usual = self._assembler(records)
            except SSAEError as error:
                raise SSAEError(f"{origin}: {error}") from None
        for index, row in enumerate(chain(sample, rows)):
            self.summary.rows += 1
            self._pending.clear()
            try:
                if row.fault or usual is None:
                    raise SSAEError(row.fault)
                assembler = self._fitting(usual, row)
                traces = assembler.traces(row.record, str(index))
            except (SSAEError, RecursionError) as error:
                cause = error if isinstance(error, SSAEError) else "The row is nested too deeply. Flatten it."
                self._skip(f"{origin}, {row.place}: {cause}")
                continue
            for trace in traces:
                trace = replace(trace, id=self._unique(prefix + trace.id))
                if self._answers and assembler.layout.solution:
                    trace = self._answered(trace, assembler.layout)
                self.summary.add(trace, assembler.description)
                while self._pending:
                    self.summary.notice(self._pending.pop(0), f"{origin}, {row.place}")
                yield trace

    def _assembler(self, records: list[Record]) -> Assembler:
        return Assembler(recognise(records, self._options), self._options, self._pending.append)

    def _fitting(self, usual: Assembler, row: Row) -> Assembler:
        """`usual`, unless the row has another shape than the file's first rows."""
        missing = usual.missing_field(row.record)
        # In a file of questions, a later row may bring a solution.
        brings_solution = not usual.layout.solution and any(
            is_worked(value) or is_chat(value)
            for name, value in row.record.items()
            if name not in usual.layout.question or is_chat(value)
        )
        if missing or brings_solution:
            with suppress(SSAEError):
                if (own := self._assembler([row.record])).layout.solution:
                    self._pending.append("rows read by other fields than their file's first rows")
                    return own
        if missing:
            found = names.listed(row.record) or "no fields"
            raise SSAEError(f"The row has no {missing!r}, as other rows do; it has {found}. Add the field.")
        return usual

    def _skip(self, fault: str) -> None:
        if not self._options.skip_bad_rows:
            raise SSAEError(f"{fault} To skip such rows, add --skip-bad-rows.") from None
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

    def _answered(self, trace: Trace, layout: Layout) -> Trace:
        """`trace` with its final answer, judged by the gold answer or else by the file's own verdict."""
        answer = None if layout.kind == "code" else extract_answer(trace.text, ran_out(trace.metadata))
        flag = trace.metadata.get(names.first_filled(trace.metadata, names.CORRECT) or "")
        correct = verdict(flag) if is_verdict(flag) else None
        gold = trace.gold
        if layout.is_own_gold and correct is None and answer == published_answer(trace.text):
            gold = answer
        if gold is not None:
            correct = answer is not None and compare_answers(gold, answer)
            if correct is None:
                self._pending.append(
                    "answers counted as wrong, since comparing them with the gold took too long"
                )
                correct = False
        return replace(trace, answer=answer, gold=gold, correct=correct)
