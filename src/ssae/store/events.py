"""What can be counted in the steps of a store: features, moves and marks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ssae.store.tables import CodeStore


class Kind(NamedTuple):
    """One kind of event. A feature has a number, and a move or a mark a label."""

    group: str | None
    feature: int | None = None
    label: str | None = None


def in_thinking(table: pa.Table) -> np.ndarray:
    """[rows]: whether each step is thinking. Where no step of a trace is marked so, all of them count."""
    numbers, thinking = table["trace"].to_numpy(), table["thinking"].to_numpy()
    return thinking | ~np.isin(numbers, numbers[thinking])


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

    @staticmethod
    def of(store: CodeStore, with_moves: bool = True) -> "Events":
        if not (with_moves and store.info.head):
            return Events(store)
        structs = next(store.tables(["move_probabilities", "mark_probabilities"])).columns
        return Events(store, *(tuple(field.name for field in struct.type) for struct in structs))

    @property
    def kinds(self) -> list[Kind]:
        info = self.store.info
        group_of = {number: name for name, ends in info.groups.items() for number in range(*ends)}
        return [
            *(Kind(group_of.get(number), number) for number in range(info.features)),
            *(Kind("move", label=name) for name in self.moves),
            *(Kind("mark", label=name) for name in self.marks),
        ]

    @property
    def columns(self) -> list[str]:
        """The columns of the table of steps that `strengths` and `in_thinking` need."""
        of_head = ["move", "marks", "move_probabilities", "mark_probabilities"] if self.moves else []
        return ["trace", "thinking", "features", "values", "norm", *of_head]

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
        activations = self.store.codes_of(table)
        activations.data *= np.repeat(table["norm"].to_numpy(), np.diff(activations.indptr))
        if not self.moves:
            return activations
        return sparse.hstack([activations, sparse.csr_array(self.named(table) * probabilities(table))], "csr")
