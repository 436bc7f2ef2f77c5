"""`stats`: the rates, order and timing of moves. Every figure is a ratio of two sums over questions."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ssae import resampling
from ssae._version import __version__
from ssae.analysis.stats_tables import (
    TABLES,
    AnswerTiming,
    Run,
    Share,
    Statistics,
    Timing,
    TraceCounts,
    Transition,
)
from ssae.analysis.tallies import Tallies, tally
from ssae.console import log
from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.resampling import Estimate
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.filters import Where, conditions_of, selected, selected_fields
from ssae.store.move_inputs import open_moves
from ssae.store.sets import fields_of, listed, values_of
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

TENTHS = 10
_RUNS = 10
_MOST_GROUPS = 100
_FEW_QUESTIONS = 10
_PLOT_KINDS = (".svg", ".pdf", ".png")


def _ratio(over: np.ndarray, under: np.ndarray) -> Estimate:
    """From the draws of two sums. A draw that has nothing to divide by is left out."""
    return resampling.estimate(over / np.where(under > 0, under, np.nan))


class _Group:
    """The rows of the tables for some of the tallied traces."""

    def __init__(self, name: str, tallies: Tallies, chosen: np.ndarray) -> None:
        self.name, self.moves, self.names = name, tallies.moves, tallies.moves + tallies.marks
        self.traces = tallies.traces.where(chosen)
        self.facts = {key: values[chosen] for key, values in tallies.by_trace.items()}
        kept = chosen[tallies.by_step["trace"]]
        self.steps = {key: values[kept] for key, values in tallies.by_step.items()}
        self.trace = (np.cumsum(chosen) - 1)[self.steps["trace"]]
        """[steps]: the place of each step's trace in the group."""
        self.questions, self.question = np.unique(self.traces.keys, return_inverse=True)
        self.finished = ~self.traces.cut_off & ~self.facts["loops"]
        self.parts = self._parts()
        self.common_runs: list[tuple[int, ...]] = []
        blocks = dict(self._step_sums()) | dict(self._order_sums()) | dict(self._trace_sums())
        sums = sparse.hstack(list(blocks.values()), "csr").T.tocsr()
        draws = resampling.bootstrap(self.questions, lambda times: (sums @ times.T).T)
        ends = np.cumsum([block.shape[1] for block in blocks.values()])
        self.drawn = dict(zip(blocks, np.split(draws.T, ends[:-1]), strict=True))
        """For each block of sums, [columns, 1 + draws]."""

    def _parts(self) -> dict[str, np.ndarray]:
        finished, loops = self.finished[self.trace], self.facts["loops"][self.trace]
        thinking, after = self.steps["thinking"], self.steps["after"]
        return {
            "thinking": finished & thinking,
            "write-up": finished & ~thinking,
            "before the answer": thinking & self.facts["found"][self.trace] & ~after,
            "after the answer": thinking & after,
            "cut off": ~finished & ~loops,
            "looping": loops,
        }

    def _block(self, traces: np.ndarray, columns: Any, width: int, weights: Any = 1.0) -> sparse.csr_array:
        """[questions, width]: the sum of the `weights` of some entries, each with its trace and column."""
        weights, columns = (np.broadcast_to(values, traces.shape) for values in (weights, columns))
        entries = (weights.astype(float), (self.question[traces], columns))
        return sparse.csr_array(entries, shape=(len(self.questions), width))

    def _step_sums(self) -> Iterator[tuple[Any, sparse.csr_array]]:
        width = len(self.names)
        for part, in_part in self.parts.items():
            rows, names = (self.steps["named"] & in_part[:, None]).nonzero()
            yield (part, "steps"), self._block(self.trace[rows], names, width)
            yield (part, "tokens"), self._block(self.trace[rows], names, width, self.steps["tokens"][rows])
        trace = self.trace[self.parts["thinking"]]
        places = (np.arange(len(trace)) - trace.searchsorted(trace) + 0.5) / np.bincount(trace)[trace]
        rows, names = self.steps["named"][self.parts["thinking"]].nonzero()
        yield "places", self._block(trace[rows], names, width, places[rows])
        yield (
            "tenths",
            self._block(trace[rows], (places[rows] * TENTHS).astype(int) * width + names, TENTHS * width),
        )

    def _order_sums(self) -> Iterator[tuple[Any, sparse.csr_array]]:
        kept, count = self.steps["thinking"] & ~self.parts["looping"], len(self.moves)
        trace, move = self.trace[kept], self.steps["named"][kept, :count].argmax(1)
        follows = trace[:-1] == trace[1:]
        yield (
            "transitions",
            self._block(trace[1:][follows], (move[:-1] * count + move[1:])[follows], count**2),
        )
        is_new = (np.diff(trace, prepend=-1) != 0) | (np.diff(move, prepend=-1) != 0)
        trace, move = trace[is_new], move[is_new]
        whole, shape = trace[:-2] == trace[2:], (count,) * 3
        runs = np.ravel_multi_index((move[:-2], move[1:-1], move[2:]), shape)[whole]
        common = [run for run, _ in Counter(np.sort(runs).tolist()).most_common(_RUNS)]
        self.common_runs = [tuple(map(int, np.unravel_index(run, shape))) for run in common]
        column_of = np.full(count**3, len(common))  # The last column takes all other runs.
        column_of[common] = range(len(common))
        yield "runs", self._block(trace[2:][whole], column_of[runs], len(common) + 1)

    def _trace_sums(self) -> Iterator[tuple[Any, sparse.csr_array]]:
        traces = np.arange(len(self.finished))
        before, after = (
            np.bincount(self.trace, self.steps["tokens"] * self.parts[part], len(traces))
            for part in ("before the answer", "after the answer")
        )
        figures = self.facts | {
            "traces": 1,
            "finished": self.finished,
            "cut off": self.traces.cut_off,
            "judged": [verdict is not None for verdict in self.traces.correct],
            "right": self.traces.correct.astype(bool),
            "answer's place": before / (before + after).clip(min=1),
        }
        return ((name, self._block(traces, 0, 1, values)) for name, values in figures.items())

    def _total(self, block: Any) -> np.ndarray:
        """[1 + draws]. Each step has one move, so a part's total is the sum over moves, without the marks."""
        return self.drawn[block][: len(self.moves)].sum(0)

    def _mean(self, block: Any, among: str) -> Estimate | None:
        return _ratio(self._total(block), self._total(among)) if self._total(among)[0] else None

    def counts(self) -> TraceCounts:
        return TraceCounts(
            group=self.name,
            traces=len(self.finished),
            questions=len(self.questions),
            steps=len(self.trace),
            unmarked=int(self.facts["unmarked"].sum()),
            cut_off=int(self.traces.cut_off.sum()),
            looping=int(self.facts["loops"].sum()),
            cut_off_share=_ratio(self._total("cut off"), self._total("traces")),
            looping_share=_ratio(self._total("loops"), self._total("traces")),
            correct=self._mean("right", "judged"),
            declined=self._mean("declined", "finished"),
            thinking_tokens=self._mean(("thinking", "tokens"), "finished"),
            write_up_tokens=self._mean(("write-up", "tokens"), "finished"),
        )

    def shares(self) -> Iterator[Share]:
        for part, (at, name) in product(self.parts, enumerate(self.names)):
            if self.parts[part].any():
                steps, tokens = (
                    _ratio(self.drawn[part, unit][at], self._total((part, unit)))
                    for unit in ("steps", "tokens")
                )
                count = self.drawn[part, "steps"][at]
                place = _ratio(self.drawn["places"][at], count) if part == "thinking" and count[0] else None
                yield Share(self.name, part, name, int(count[0]), steps, tokens, place)

    def timing(self) -> Iterator[Timing]:
        tenths = self.drawn["tenths"].reshape(TENTHS, len(self.names), -1)
        totals = tenths[:, : len(self.moves)].sum(1)
        for (at, name), tenth in product(enumerate(self.names), np.flatnonzero(totals[:, 0]).tolist()):
            yield Timing(self.name, name, tenth, _ratio(tenths[tenth, at], totals[tenth]))

    def transitions(self) -> Iterator[Transition]:
        for move, row in zip(self.moves, np.split(self.drawn["transitions"], len(self.moves)), strict=True):
            for following, count in zip(self.moves, row, strict=True):
                if row[:, 0].any():
                    yield Transition(self.name, move, following, int(count[0]), _ratio(count, row.sum(0)))

    def runs(self) -> Iterator[Run]:
        for run, count in zip(self.common_runs, self.drawn["runs"], strict=False):
            moves = tuple(self.moves[at] for at in run)
            yield Run(self.name, moves, int(count[0]), _ratio(count, self.drawn["runs"].sum(0)))

    def answers(self) -> Iterator[AnswerTiming]:
        found, after = self._total("found"), self._total(("after the answer", "tokens"))
        if found[0]:
            yield AnswerTiming(
                group=self.name,
                traces=int(self.finished.sum()),
                found=int(found[0]),
                place=_ratio(self._total("answer's place"), found),
                steps_after=_ratio(self._total(("after the answer", "steps")), found),
                tokens_after=_ratio(after, found),
                share_after=_ratio(after, after + self._total(("before the answer", "tokens"))),
            )


def _groups(values: list[str | None], by: str) -> np.ndarray:
    """[traces]: the name of each one's group."""
    if (count := len(set(values))) > _MOST_GROUPS:
        raise SSAEError(
            f"{by} has {count} values, such as {listed(values)}. Keep at most {_MOST_GROUPS} with --where."
        )
    return np.array([f"no {by}" if value is None else value for value in values], object)


def _in_order(names: np.ndarray) -> list[str]:
    """Checkpoint 500 stands before checkpoint 1000."""
    return sorted(set(names), key=lambda name: re.sub(r"(?<![\d.])\d+", lambda n: n[0].zfill(20), name))


def statistics_of(tallies: Tallies, by: str | None = None) -> Statistics:
    """The tables for tallied traces: for all of them, or for each value of the field `by`."""
    traces = tallies.traces
    names = (
        _groups(values_of(selected_fields(traces, by), by), by)
        if by
        else np.full(len(traces.keys), "all", object)
    )
    groups = (_Group(name, tallies, names == name) for name in _in_order(names))
    rows = [
        ([g.counts()], [*g.shares()], [*g.timing()], [*g.transitions()], [*g.runs()], [*g.answers()])
        for g in groups
    ]
    tables: list[Any] = [tuple(chain.from_iterable(table)) for table in zip(*rows, strict=True)]
    return Statistics(
        by,
        tallies.moves,
        tallies.marks,
        **dict(zip(TABLES, tables, strict=True)),
        model=traces.store.info.model,
        ssae_version=__version__,
    )


def stats(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    by: str | None = None,
    where: Where = (),
    plot: PathLike | None = None,
    **settings: Any,
) -> Statistics:
    """Count each move and mark, where it falls and what follows it, and the thinking after the answer.

    Args:
        data: Files, traces, a store or a run.
        model: A model with a head for moves. A store that has moves needs none. Files get `think-small`.
        by: A field. Each of its values gets rows of its own.
        where: Conditions that the traces must meet, such as "domain=gsm8k".
        plot: A file to draw the tables in: SVG, PDF or PNG.
        settings: The other flags of `ssae stats`, with underscores.
    """
    (use,) = typed(settings, Use)
    if plot is not None and Path(plot).suffix.lower() not in _PLOT_KINDS:
        raise SSAEError(f"--plot is {plot}. Its name must end in {', '.join(_PLOT_KINDS)}.")
    if plot is not None:
        from ssae.figures import require_figure_file

        require_figure_file(Path(plot).expanduser())
    conditions, inputs = conditions_of(where), open_moves(data, model, use)
    if by and not inputs.is_stored:
        values_of(fields_of(inputs.traces), by)  # A misspelt field must not cost the time of encoding.
    statistics = statistics_of(tally(selected(inputs, conditions)), by)
    if few := [row.group for row in statistics.traces if row.questions < _FEW_QUESTIONS]:
        log.warning("With under %d questions, intervals are too narrow: %s.", _FEW_QUESTIONS, ", ".join(few))
    if plot is not None:
        from ssae.analysis.stats_plot import statistics_figure
        from ssae.figures import save_figure

        save_figure(statistics_figure(statistics), Path(plot).expanduser())
    return statistics
