"""The course of each trace's thinking, as sums: where moves fall, their order, and when the answer comes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ssae.analysis.trace_table import Sums, Tally, TraceTable, tabulate
from ssae.store.events import Events, StepBatch
from ssae.store.first_answer import first_answer_in, is_declined
from ssae.store.schema import NESTED
from ssae.store.selection import Selection

TENTHS = 10
AROUND_CALLS = ("before a call", "after a result", "after the user")
PARTS = ("thinking", "write-up", "before the answer", "after the answer", "cut off", "looping", *AROUND_CALLS)
ALL_STEPS = "all steps"
"""One more part, which is tallied for those who ask. It holds the steps that `compare` counts."""
COLUMNS = ("step", "kind", "context", "token_ids", NESTED)
"""What the course needs of the table of steps."""

Blocks = Iterator[tuple[Any, sparse.csr_array]]


class _Ending(NamedTuple):
    """How a trace ends."""

    finished: bool
    loops: bool
    unmarked: bool
    """No step is marked as thinking."""
    declined: bool
    first_answer: int
    """The step, or -1."""


def _endings(rows: pa.Table) -> Iterator[_Ending]:
    """For each trace that has `rows`."""
    texts, thinking, moves, marks = (rows[name].to_pylist() for name in ("text", "thinking", "move", "marks"))
    traces = pa.Table.from_struct_array(rows[NESTED].combine_chunks().flatten())
    start = 0
    for trace in traces.select(["steps", "question", "answer", "cut_off", "loops"]).to_pylist():
        if not trace["steps"]:
            continue
        steps = slice(start, start + trace["steps"])
        start = steps.stop
        finished = not (trace["cut_off"] or trace["loops"])
        first, declined = None, False
        if finished:
            first = first_answer_in(
                trace["question"], trace["answer"], texts[steps], thinking[steps], moves[steps], marks[steps]
            )
            declined = is_declined(trace["answer"], texts[steps])
        unmarked = not any(thinking[steps])
        yield _Ending(finished, trace["loops"], unmarked, declined, -1 if first is None else first)


def _is_call(rows: pa.Table) -> np.ndarray:
    return pc.equal(rows["kind"], "call").fill_null(False).to_numpy()


def _around_calls(batch: StepBatch) -> dict[str, np.ndarray]:
    """[rows] for each part: the step that a call follows in its turn, and the first after others spoke."""
    context = batch.rows["context"].combine_chunks()
    roles, hearers = context.flatten().field("role"), context.value_parent_indices().to_numpy()
    rows = np.arange(len(batch.trace))
    goes_on = (batch.rows["step"].to_numpy() > 0) & ~np.isin(rows, hearers)
    before_call = np.append((_is_call(batch.rows) & goes_on)[1:], False)
    after = (np.isin(rows, hearers[np.asarray(pc.equal(roles, role))]) for role in ("tool", "user"))
    return dict(zip(AROUND_CALLS, (before_call, *after), strict=True))


class _Course:
    """The steps that count, of the traces of one batch.

    Unfamiliar steps are among them, with no move and no marks. So they add to lengths, and to no share.
    """

    def __init__(self, batch: StepBatch, events: Events) -> None:
        self.traces, self.moves = batch.traces, len(events.moves)
        self.endings = dict(zip(_Ending._fields, np.array(list(_endings(batch.rows))).T, strict=True))
        self.kept = kept = batch.counted | batch.unfamiliar
        self.trace, self.thinking = batch.trace[kept], batch.thinking[kept]
        self.named = events.named(batch.rows)[kept]
        self.tokens = pc.list_value_length(batch.rows["token_ids"]).to_numpy()[kept]

        finished, loops = (self.endings[name][self.trace] == 1 for name in ("finished", "loops"))
        first = self.endings["first_answer"][self.trace]
        answered = self.thinking & (first >= 0)
        after = batch.rows["step"].to_numpy()[kept] > first
        self.parts = {
            ALL_STEPS: np.ones_like(finished),
            "thinking": finished & self.thinking,
            "write-up": finished & ~self.thinking,
            "before the answer": answered & ~after,
            "after the answer": answered & after,
            "cut off": ~finished & ~loops,
            "looping": loops,
        }
        self.parts |= {part: rows[kept] for part, rows in _around_calls(batch).items()}
        self.calls = np.bincount(batch.trace, _is_call(batch.rows))

    def _block(self, traces: np.ndarray, columns: Any, width: int, weights: Any = 1.0) -> sparse.csr_array:
        """[traces, width]: the sum of the `weights` of some entries, each with its trace and column."""
        weights, columns = (np.broadcast_to(values, traces.shape) for values in (weights, columns))
        return sparse.csr_array((weights.astype(float), (traces, columns)), shape=(self.traces, width))

    def shares(self) -> Blocks:
        """The steps and the tokens of each move and mark, in each part."""
        width = self.named.shape[1]
        for part, in_part in self.parts.items():
            rows, names = (self.named & in_part[:, None]).nonzero()
            yield (part, "steps"), self._block(self.trace[rows], names, width)
            yield (part, "tokens"), self._block(self.trace[rows], names, width, self.tokens[rows])
            yield (part, "all steps"), self._block(self.trace, 0, 1, in_part)
            yield (part, "all tokens"), self._block(self.trace, 0, 1, in_part * self.tokens)

    def timing(self) -> Blocks:
        width, trace = self.named.shape[1], self.trace[self.parts["thinking"]]
        places = (np.arange(len(trace)) - trace.searchsorted(trace) + 0.5) / np.bincount(trace)[trace]
        rows, names = self.named[self.parts["thinking"]].nonzero()
        tenths = (places[rows] * TENTHS).astype(int)
        yield "places", self._block(trace[rows], names, width, places[rows])
        yield "tenths", self._block(trace[rows], tenths * width + names, TENTHS * width)

    def order(self) -> Blocks:
        kept, count = self.thinking & ~self.parts["looping"], self.moves
        trace, move = self.trace[kept], self.named[kept, :count].argmax(1)
        # Nothing is known to follow across an unfamiliar step, so each starts a new stretch.
        has_move = self.named[kept, :count].any(1)
        stretch = np.cumsum((np.diff(trace, prepend=-1) != 0) | ~has_move)[has_move]
        trace, move = trace[has_move], move[has_move]
        follows, pairs = stretch[:-1] == stretch[1:], move[:-1] * count + move[1:]
        yield "transitions", self._block(trace[1:][follows], pairs[follows], count**2)

        is_new = (np.diff(stretch, prepend=-1) != 0) | (np.diff(move, prepend=-1) != 0)
        trace, move, stretch = trace[is_new], move[is_new], stretch[is_new]
        whole = stretch[:-2] == stretch[2:]
        runs = np.ravel_multi_index((move[:-2], move[1:-1], move[2:]), (count,) * 3)
        yield "runs", self._block(trace[2:][whole], runs[whole], count**3)

    def whole_traces(self) -> Blocks:
        def tokens_in(steps: np.ndarray | bool) -> np.ndarray:
            return np.bincount(self.trace, self.tokens * steps, self.traces)

        before, after = tokens_in(self.parts["before the answer"]), tokens_in(self.parts["after the answer"])
        figures = self.endings | {
            "found": self.endings["first_answer"] >= 0,
            "answer's place": before / (before + after).clip(min=1),
            "calls": self.calls,
            "tokens": tokens_in(True),
            "thinking tokens": tokens_in(self.thinking),
            "thinking steps": np.bincount(self.trace, self.thinking & self.named.any(1), self.traces),
        }
        for name, values in figures.items():
            yield name, self._block(np.arange(self.traces), 0, 1, values)


def _sums(batch: StepBatch, events: Events) -> Sums:
    course = _Course(batch, events)
    return dict([*course.shares(), *course.timing(), *course.order(), *course.whole_traces()])


def parts_of(batch: StepBatch, events: Events) -> dict[str, np.ndarray]:
    """For each of `PARTS`, [rows]: whether a step is in it. It needs `COLUMNS`."""
    course = _Course(batch, events)
    rows = np.flatnonzero(course.kept)
    return {part: np.isin(np.arange(len(batch.trace)), rows[inside]) for part, inside in course.parts.items()}


def tally(traces: Selection, thinking_only: bool = False) -> TraceTable:
    """The table of traces with the course of their thinking, and without features. The store needs moves."""
    events = Events.of(traces.store, with_features=False)
    return tabulate(traces, events, thinking_only, Tally(COLUMNS, _sums))


def total(table: TraceTable, block: Any) -> np.ndarray:
    """[traces]. Each familiar step has one move, so what shares are shares of is the sum over moves."""
    return table.sums[block][:, : len(table.events.moves)].sum(1)
