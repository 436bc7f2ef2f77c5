"""What can be counted in the steps of a store: features, moves and marks; and which steps count.

Every analysis reads steps through `Events.batches`, and learns what they have from `Events.strengths`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ssae.console import progress
from ssae.store.audits import fingerprint
from ssae.store.explanations.record import Explanation
from ssae.store.marked import marks_of
from ssae.store.selection import Selection
from ssae.store.tables import CodeStore

_BATCH_STEPS = 8192
"""Enough that the fixed cost of a batch is small, in a few MB."""


class Kind(NamedTuple):
    """One kind of event. A feature has a number, and a move or a mark a label."""

    group: str | None
    feature: int | None = None
    label: str | None = None


class StepBatch(NamedTuple):
    """The steps of some whole traces. Each array has an entry per row."""

    rows: pa.Table
    trace: np.ndarray
    """The place of the step's trace in the batch."""
    thinking: np.ndarray
    """Where no step of a turn is marked as thinking, all of them are. Most traces are one turn."""
    counted: np.ndarray
    """A step counts if it has text and, where moves are read, a move. With `thinking_only` it must think."""
    unfamiliar: np.ndarray
    """The steps that would count if the head had not found them too strange to give them a move."""

    @staticmethod
    def of(rows: pa.Table, thinking_only: bool) -> "StepBatch":
        trace = np.unique(rows["trace"].to_numpy(), return_inverse=True)[1]
        marked = rows["thinking"].to_numpy()
        turn = np.cumsum(
            (np.diff(trace, prepend=-1) != 0) | (np.diff(rows["turn"].fill_null(0), prepend=0) != 0)
        )
        thinking = marked | ~np.isin(turn, turn[marked])
        counted = pc.binary_length(pc.utf8_trim_whitespace(rows["text"])).to_numpy() > 0
        counted &= thinking | (not thinking_only)
        unfamiliar = np.zeros_like(counted)
        if "move" in rows.column_names:
            unfamiliar = counted & rows["unfamiliar"].fill_null(False).to_numpy()
            counted &= rows["move"].is_valid().to_numpy()
        return StepBatch(rows, trace, thinking, counted, unfamiliar)

    @property
    def traces(self) -> int:
        return int(self.trace[-1]) + 1

    @property
    def fingerprints(self) -> np.ndarray:
        """[traces]: the names that audits know them by. They need the column `question`."""
        starts, texts = self.trace.searchsorted(range(self.traces + 1)), self.rows["text"].to_pylist()
        questions = self.rows["question"].take(starts[:-1]).to_pylist()
        steps = (texts[start:end] for start, end in pairwise(starts))
        return np.fromiter(map(fingerprint, questions, steps), np.int64)

    def sum_by_trace(self, values: np.ndarray | sparse.csr_array) -> sparse.csr_array:
        """From counts, [rows, n], to [traces, n], over the steps that count."""
        entries = (self.counted.astype(np.float32), (self.trace, np.arange(len(self.trace))))
        sums = sparse.csr_array(entries) @ sparse.csr_array(values)
        # The sums of all traces are kept, and half the bytes hold them exactly.
        indices, starts = sums.indices.astype(np.int32), sums.indptr.astype(np.int32)
        return sparse.csr_array((sums.data.astype(np.float32), indices, starts), sums.shape)


def probabilities(table: pa.Table) -> np.ndarray:
    """[rows, moves + marks]. A step without text has zeros."""
    structs = [name for name in ("move_probabilities", "mark_probabilities") if name in table.column_names]
    return np.column_stack([column.fill_null(0) for name in structs for column in table[name].flatten()])


@dataclass(frozen=True)
class Events:
    """The events of one store, which are numbered in this order: features, moves, marks."""

    store: CodeStore
    moves: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    features: int = 0
    levels: np.ndarray | None = field(default=None, compare=False)
    """[features]: the activation from which a step has each. Without them, any counts."""

    @staticmethod
    def of(store: CodeStore, with_moves: bool = True, with_features: bool = True) -> "Events":
        features = store.info.features if with_features else 0
        return Events(store, *store.names, features) if with_moves else Events(store, features=features)

    def as_named_by(self, explanation: Explanation | None) -> "Events":
        """The same, but a step has a concept only where it is strong, since its name speaks of no other."""
        return replace(self, levels=explanation.levels) if explanation and explanation.concepts else self

    @property
    def is_audited(self) -> bool:
        return any(mark.draws for mark in marks_of(self.store).values())

    @property
    def kinds(self) -> list[Kind]:
        group_of = {number: name for name, ends in self.store.info.groups.items() for number in range(*ends)}
        return [
            *(Kind(group_of.get(number), number) for number in range(self.features)),
            *(Kind("move", label=name) for name in self.moves),
            *(Kind("mark", label=name) for name in self.marks),
        ]

    def batches(
        self, traces: Selection, columns: Sequence[str], thinking_only: bool, title: str
    ) -> Iterator[StepBatch]:
        """The steps of `traces` in order, with what `strengths` needs and more `columns`."""
        needed = ["trace", "turn", "thinking", "text", *columns]
        if self.features:
            needed += ["features", "values", "norm"]
        if self.moves:
            needed += ["move", "marks", "move_probabilities", "mark_probabilities", "unfamiliar"]
        if self.is_audited:
            needed.append("question")
        waiting, size, left = list[pa.Table](), 0, int(traces.lengths.sum())
        with progress(title, left) as advance:
            for table in self.store.tables(list(dict.fromkeys(needed)), traces.numbers):
                numbers = table["trace"].to_numpy()
                nearest = traces.numbers.take(traces.numbers.searchsorted(numbers), mode="clip")
                waiting.append(table if (nearest == numbers).all() else table.filter(nearest == numbers))
                size += len(waiting[-1])
                if size and size >= min(_BATCH_STEPS, left):
                    yield StepBatch.of(pa.concat_tables(waiting), thinking_only)
                    advance(size)
                    waiting, size, left = [], 0, left - size

    def named(self, table: pa.Table) -> np.ndarray:
        """[rows, moves + marks]: whether each step has each."""
        marks = table["marks"].combine_chunks()
        has = np.zeros((len(table), len(self.moves) + len(self.marks)), bool)
        move = pc.index_in(table["move"], pa.array(self.moves)).fill_null(-1).to_numpy()
        has[move >= 0, move[move >= 0]] = True
        mark = pc.index_in(marks.flatten(), pa.array(self.marks, pa.string())).to_numpy()
        has[marks.value_parent_indices().to_numpy(), len(self.moves) + mark] = True
        return has

    def strengths(self, table: pa.Table) -> sparse.csr_array:
        """[rows, events]: a feature's activation, or the probability of a move or mark that the step has."""
        blocks = []
        if self.features:
            activations = self.store.codes_of(table)
            activations.data *= np.repeat(table["norm"].to_numpy(), np.diff(activations.indptr))
            if self.levels is not None:
                activations.data *= activations.data >= self.levels[activations.indices]
                activations.eliminate_zeros()
            blocks.append(activations)
        if self.moves:
            blocks.append(sparse.csr_array(self.named(table) * probabilities(table)))
        return sparse.hstack(blocks, "csr")
