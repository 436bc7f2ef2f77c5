"""`stats`: the rates, order and timing of moves. Every figure is a ratio of two sums over questions."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from scipy import sparse

from ssae import keywords, resampling
from ssae._version import __version__
from ssae.analysis.stats_tables import (
    AnswerTiming,
    Run,
    Share,
    Statistics,
    Timing,
    TraceCounts,
    Transition,
)
from ssae.analysis.tallies import PARTS, TENTHS, tally, total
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

    def __init__(self, fields: dict[str, str | None], table: TraceTable) -> None:
        self.fields, self.table = fields, table
        self.name = ", ".join(_named(*field) for field in fields.items()) or "all"
        self.moves, self.names = table.events.moves, table.events.moves + table.events.marks
        question = np.unique(table.traces.keys, return_inverse=True)[1]
        self._by_question = sparse.csr_array((np.ones(len(question)), (question, np.arange(len(question)))))

    def _sums(self, block: Any) -> np.ndarray:
        """[columns, questions]."""
        return (self._by_question @ self.table.sums[block]).toarray().T

    def _total(self, block: Any) -> np.ndarray:
        """[questions]."""
        return self._by_question @ total(self.table, block)

    def counts(self) -> TraceCounts:
        verdicts, finished, loops = self.table.traces.correct, self._total("finished"), self._total("loops")
        traces, cut_off = self._by_question.sum(1), self._by_question @ self.table.traces.cut_off
        judged = self._by_question @ np.array([verdict is not None for verdict in verdicts])

        def tokens(part: str) -> Estimate | None:
            return _mean(self._total((part, "tokens")), finished) if finished.any() else None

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
        )

    def shares(self) -> Iterator[Share]:
        places = self._sums("places")
        for part in PARTS:
            all_steps, all_tokens = self._total((part, "steps")), self._total((part, "tokens"))
            if not all_steps.any():
                continue
            steps, tokens = self._sums((part, "steps")), self._sums((part, "tokens"))
            for at, name in enumerate(self.names):
                count = int(steps[at].sum())
                place = _share(places[at], steps[at]) if part == "thinking" and count else None
                shares = _share(steps[at], all_steps), _share(tokens[at], all_tokens)
                yield Share(self.name, part, name, count, *shares, place)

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

    def runs(self) -> Iterator[Run]:
        runs = self._by_question @ self.table.sums["runs"]
        counts = runs.sum(0)
        for run in np.argsort(-counts, kind="stable")[: min(_RUNS, np.count_nonzero(counts))]:
            moves = tuple(self.moves[at] for at in np.unravel_index(run, (len(self.moves),) * 3))
            yield Run(self.name, moves, int(counts[run]), _share(runs[:, [run]].sum(1), runs.sum(1)))

    def answers(self) -> Iterator[AnswerTiming]:
        found, after = self._total("found"), self._total(("after the answer", "tokens"))
        if found.any():
            yield AnswerTiming(
                group=self.name,
                traces=int(self._total("finished").sum()),
                found=int(found.sum()),
                place=_share(self._total("answer's place"), found),
                steps_after=_mean(self._total(("after the answer", "steps")), found),
                tokens_after=_mean(after, found),
                share_after=_share(after, after + self._total(("before the answer", "tokens"))),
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


def statistics_of(table: TraceTable, by: str | Sequence[str] | None = None) -> Statistics:
    """The tables for what `tally` gave: for all traces, or for each value of one or two fields."""
    values = {field: values_of(selected_fields(table.traces, field), field) for field in _fields_of(by)}
    _require_few_groups(values)
    groups = [_Group(fields, table.where(chosen)) for fields, chosen in _divided(values, len(table.steps))]
    return Statistics(
        by=", ".join(values) or None,
        moves=table.events.moves,
        marks=table.events.marks,
        traces=tuple(group.counts() for group in groups),
        shares=tuple(row for group in groups for row in group.shares()),
        timing=tuple(row for group in groups for row in group.timing()),
        transitions=tuple(row for group in groups for row in group.transitions()),
        runs=tuple(row for group in groups for row in group.runs()),
        answers=tuple(row for group in groups for row in group.answers()),
        model=table.traces.store.info.model,
        ssae_version=__version__,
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
