"""`stats`: the rates, order and timing of moves. Every figure is a ratio of two sums over questions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from scipy import sparse

from ssae import auditing, keywords, resampling
from ssae._version import __version__
from ssae.analysis.corrections import Audits, Parts, audit_notes, unfamiliar_notes
from ssae.analysis.stats_tables import (
    AnswerTiming,
    MoveRun,
    Share,
    Statistics,
    Timing,
    TraceCounts,
    Transition,
)
from ssae.analysis.tallies import COLUMNS, PARTS, TENTHS, parts_of, tally, total
from ssae.analysis.trace_table import TraceTable
from ssae.analysis.trends import LEAST_POINTS, trends_of
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.resampling import Estimate
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.filters import Where, conditions_of, selected, selected_fields
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.store.sets import fields_of, in_order, listed, number_of, values_of
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_RUNS = 10
_MOST_FIELDS, _MOST_GROUPS = 2, 100
_PLOT_KINDS = (".svg", ".pdf", ".png")

Values = Mapping[str, Sequence[str | None]]
"""For each field that divides the traces, each trace's value."""


def _share(over: np.ndarray, under: np.ndarray) -> Estimate:
    """From each question's part of two sums."""
    return resampling.estimate(resampling.ratio(over, under, is_share=True))


def _mean(over: np.ndarray, under: np.ndarray) -> Estimate:
    return resampling.estimate(resampling.ratio(over, under))


class _Group:
    """The rows of the tables for some of the tallied traces."""

    def __init__(self, fields: dict[str, str | None], table: TraceTable, audits: Audits) -> None:
        self.fields, self.table, self.audits = fields, table, audits.correcting(table)
        self.name = ", ".join(_named(*field) for field in fields.items()) or "all"
        self.moves, self.names = table.events.moves, table.events.moves + table.events.marks
        self._question = question = np.unique(table.traces.keys, return_inverse=True)[1]
        self._by_question = sparse.csr_array((np.ones(len(question)), (question, np.arange(len(question)))))
        self._totals: dict[Any, np.ndarray] = {}

    def _sums(self, block: Any) -> np.ndarray:
        """[columns, questions]."""
        return (self._by_question @ self.table.sums[block]).toarray().T

    def _total(self, block: Any) -> np.ndarray:
        """[questions]."""
        if block not in self._totals:
            self._totals[block] = self._by_question @ total(self.table, block)
        return self._totals[block]

    def counts(self) -> TraceCounts:
        verdicts, finished, loops = self.table.traces.correct, self._total("finished"), self._total("loops")
        traces, cut_off = self._by_question.sum(1), self._by_question @ self.table.traces.cut_off
        judged = self._by_question @ np.array([verdict is not None for verdict in verdicts])

        def tokens(part: str) -> Estimate | None:
            return _mean(self._total((part, "all tokens")), finished) if finished.any() else None

        return TraceCounts(
            group=self.name,
            traces=len(verdicts),
            questions=len(traces),
            steps=int(self.table.steps.sum()),
            unmarked=int(self._total("unmarked").sum()),
            cut_off=int(cut_off.sum()),
            looping=int(loops.sum()),
            cut_off_share=_share(cut_off, traces),
            looping_share=_share(loops, traces),
            correct=_share(self._by_question @ verdicts.astype(bool), judged) if judged.any() else None,
            declined=_share(self._total("declined"), finished) if finished.any() else None,
            thinking_tokens=tokens("thinking"),
            write_up_tokens=tokens("write-up"),
            fields=self.fields,
            calls=_mean(calls, traces) if (calls := self._total("calls")).any() else None,
            unfamiliar=int(self._total("unfamiliar").sum()),
        )

    def _share_of(self, name: str, part: str, unit: str, correct: bool = True) -> Estimate:
        """The share of a part's "steps" or "tokens" that a move or a mark takes, corrected if it can be."""
        column = self.table.sums[part, unit][:, [self.names.index(name)]]
        flagged, whole = self._by_question @ column.toarray()[:, 0], self._total((part, unit))
        if not (correct and self._is_corrected(name, part)):
            return _share(flagged, whole)
        sample = self.audits[name].sample_in(self.table, part, tokens=unit == "tokens")
        return auditing.corrected_rate(flagged, whole, sample._replace(row=self._question[sample.row]))

    def _is_corrected(self, name: str, part: str) -> bool:
        audit = self.audits.get(name)
        return audit is not None and audit.suffices(self.table, self._total((part, "steps")).sum(), part)

    def shares(self, parts: Sequence[str]) -> Iterator[Share]:
        places = self._sums("places")
        for part in (part for part in parts if self._total((part, "steps")).any()):
            for name, steps, of_places in zip(self.names, self._sums((part, "steps")), places, strict=True):
                is_corrected = self._is_corrected(name, part)
                yield Share(
                    group=self.name,
                    part=part,
                    name=name,
                    count=int(steps.sum()),
                    steps=self._share_of(name, part, "steps"),
                    tokens=self._share_of(name, part, "tokens"),
                    place=_share(of_places, steps) if part == "thinking" and steps.any() else None,
                    uncorrected=self._share_of(name, part, "steps", correct=False) if is_corrected else None,
                )

    def timing(self) -> Iterator[Timing]:
        tenths = self._sums("tenths").reshape(TENTHS, len(self.names), -1)
        totals = tenths[:, : len(self.moves)].sum(1)
        for (at, name), tenth in product(enumerate(self.names), np.flatnonzero(totals.any(1)).tolist()):
            yield Timing(self.name, name, tenth, _share(tenths[tenth, at], totals[tenth]))

    def transitions(self) -> Iterator[Transition]:
        for move, row in zip(self.moves, np.split(self._sums("transitions"), len(self.moves)), strict=True):
            if (onward := row.sum(0)).any():
                for following, count in zip(self.moves, row, strict=True):
                    yield Transition(self.name, move, following, int(count.sum()), _share(count, onward))

    def runs(self) -> Iterator[MoveRun]:
        runs = self._by_question @ self.table.sums["runs"]
        counts = runs.sum(0)
        for run in np.argsort(-counts, kind="stable")[: min(_RUNS, np.count_nonzero(counts))]:
            moves = tuple(self.moves[at] for at in np.unravel_index(run, (len(self.moves),) * 3))
            yield MoveRun(self.name, moves, int(counts[run]), _share(runs[:, [run]].sum(1), runs.sum(1)))

    def answers(self) -> Iterator[AnswerTiming]:
        part = "after the answer"
        found, after = self._total("found"), self._total((part, "all tokens"))
        can_check = "checking" in self.names and self._total((part, "tokens")).any()
        if found.any():
            yield AnswerTiming(
                group=self.name,
                traces=int(self._total("finished").sum()),
                found=int(found.sum()),
                place=_share(self._total("answer's place"), found),
                steps_after=_mean(self._total((part, "all steps")), found),
                tokens_after=_mean(after, found),
                share_after=_share(after, after + self._total(("before the answer", "all tokens"))),
                checking_after=self._share_of("checking", part, "tokens") if can_check else None,
            )


def _named(field: str, value: str | None) -> str:
    return f"no {field}" if value is None else value


def _divided(values: Values, traces: int) -> Iterator[tuple[dict[str, str | None], np.ndarray]]:
    """Each combination of values that occurs, in order, and which traces have it."""
    columns = [np.array(of_field, object) for of_field in values.values()]
    orders = ([*in_order(value for value in column if value is not None), None] for column in columns)
    occurring = set(zip(*columns, strict=True)) or {()}
    for combination in filter(occurring.__contains__, product(*orders)):
        chosen = np.ones(traces, bool)
        for column, value in zip(columns, combination, strict=True):
            chosen &= column == value
        yield dict(zip(values, combination, strict=True)), chosen


def _require_few_groups(values: Values) -> None:
    if (count := len(set(zip(*values.values(), strict=True)))) > _MOST_GROUPS:
        largest = max(values, key=lambda field: len(set(values[field])))
        raise SSAEError(
            f"{flag('by')} {' '.join(values)} makes {count} groups, since {largest} has values such as "
            f"{listed(values[largest])}. Keep at most {_MOST_GROUPS} with {flag('where')}."
        )


def _trends(table: TraceTable, values: Values) -> dict[str, Any]:
    """The fields of `Statistics` for trends, if some field holds numbers."""
    for field, of_field in values.items():
        distinct = {value for value in of_field if value is not None}
        if len(distinct) >= LEAST_POINTS and None not in map(number_of, distinct):
            others = {other: values[other] for other in values if other != field}
            series = {
                ", ".join(_named(*each) for each in fields.items()) or "all": chosen
                for fields, chosen in _divided(others, len(of_field))
            }
            along = np.array([np.nan if value is None else float(value) for value in of_field])
            curves, trends = trends_of(table, along, series)
            return {"along": field, "curves": curves, "trends": trends}
    return {}


def _fields_of(by: str | Sequence[str] | None) -> list[str]:
    fields = list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    if len(fields) > _MOST_FIELDS:
        raise SSAEError(f"{flag('by')} takes one field or two, and was given {', '.join(fields)}.")
    return fields


def statistics_of(
    table: TraceTable, by: str | Sequence[str] | None = None, parts: Sequence[str] = PARTS
) -> Statistics:
    """The tables for what `tally` gave: for all traces, or for each value of one or two fields."""
    values = {field: values_of(selected_fields(table.traces, field), field) for field in _fields_of(by)}
    _require_few_groups(values)
    audits, division = Audits(table, parts=Parts(COLUMNS, parts_of)), _divided(values, len(table.steps))
    groups = [_Group(fields, table.where(chosen), audits) for fields, chosen in division]
    results = tuple(one.result(group.name, group.table) for group in groups for one in group.audits.values())
    notes = list(unfamiliar_notes({group.name: group.table for group in groups}))
    if table.steps.any():
        obstacles = (each for group in groups for each in audits.obstacles(group.name, group.table))
        notes += audit_notes((result.name for result in results), obstacles)
    return Statistics(
        by=", ".join(values) or None,
        moves=table.events.moves,
        marks=table.events.marks,
        traces=tuple(group.counts() for group in groups),
        shares=tuple(row for group in groups for row in group.shares(parts)),
        timing=tuple(row for group in groups for row in group.timing()),
        transitions=tuple(row for group in groups for row in group.transitions()),
        runs=tuple(row for group in groups for row in group.runs()),
        answers=tuple(row for group in groups for row in group.answers()),
        model=table.traces.store.info.model,
        ssae_version=__version__,
        audits=results,
        notes=tuple(notes),
        **_trends(table, values),
    )


@takes(Use)
def stats(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    by: str | Sequence[str] | None = None,
    where: Where = (),
    plot: PathLike | None = None,
    marks: Marks = (),
    **settings: "Unpack[keywords.UseKeywords]",
) -> Statistics:
    """Count each move and mark, where it falls and what follows it, and the thinking after the answer.

    Args:
        data: Files, traces, a store or a run.
        model: A model with a head for moves. A store that has moves needs none. Files get `think-small`.
        by: A field, or two. Each value gets rows of its own, and a field of numbers also gives trends.
        where: Conditions that the traces must meet, such as "domain=gsm8k".
        plot: A file to draw the tables in: SVG, PDF or PNG.
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        settings: The other flags of `ssae stats`, with underscores.
    """
    (use,) = typed(settings, Use)
    fields = _fields_of(by)
    if plot is not None:
        from ssae.figures import require_figure_file

        if Path(plot).suffix.lower() not in _PLOT_KINDS:
            raise SSAEError(f"{flag('plot')} is {plot}. Its name must end in {', '.join(_PLOT_KINDS)}.")
        require_figure_file(Path(plot).expanduser())
    conditions, inputs = conditions_of(where), open_moves(data, model, use, marks=marks)
    for field in () if inputs.is_stored else fields:
        values_of(fields_of(inputs.traces), field)  # A misspelt field must not cost the time of encoding.
    statistics = statistics_of(tally(selected(inputs, conditions)), fields)
    if plot is not None:
        from ssae.analysis.stats_plot import statistics_figure
        from ssae.analysis.trends_plot import trends_figure
        from ssae.figures import save_figure

        draw = trends_figure if statistics.curves else statistics_figure
        save_figure(draw(statistics), Path(plot).expanduser())
    return statistics
