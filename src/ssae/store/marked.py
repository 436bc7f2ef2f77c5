"""Taught marks, applied to a store's steps as they are read. No file changes, and no model is loaded.

A taught mark joins the head's in the columns `marks` and `mark_probabilities`, so whatever reads those treats
it like any other. One that has the name of a move or a mark of the head takes its place.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssae.store.marks import HEAD_COLUMNS, MarkRecord, shown_by_head
from ssae.store.schema import list_column, struct_column, with_columns
from ssae.store.tables import CodeStore

_CHANGED = (*HEAD_COLUMNS, "drivers")


def _by_name(table: pa.Table, column: str) -> dict[str, np.ndarray]:
    """The fields of a column of probabilities. A step without a move has zeros."""
    if column not in table.column_names:
        return {}
    fields = (field.fill_null(0).to_numpy() for field in table[column].flatten())
    return dict(zip(table[column].type.names, fields, strict=True))


def _mark_columns(table: pa.Table, marks: Sequence[MarkRecord]) -> dict[str, pa.Array]:
    probabilities = _by_name(table, "mark_probabilities")
    shown = {name: shown_by_head(table, name) for name in probabilities}
    for mark in marks:
        probabilities[mark.name] = mark.probabilities(table)
        shown[mark.name] = mark.shown(table, probabilities[mark.name])
    has_move = table["move"].is_valid().to_numpy()
    names, carried = list(shown), np.column_stack(list(shown.values())) & has_move[:, None]
    return {
        "marks": list_column(pa.array(names).take(carried.nonzero()[1]), carried.sum(1)),
        "mark_probabilities": struct_column(names, np.column_stack(list(probabilities.values())), ~has_move),
    }


def _move_columns(table: pa.Table, corrections: Sequence[MarkRecord]) -> dict[str, pa.Array]:
    """A step has a corrected move if its correction says so, and else the likeliest of the other moves."""
    of_head = _by_name(table, "move_probabilities")
    names, has_move = list(of_head), table["move"].is_valid().to_numpy()
    probabilities = np.column_stack(list(of_head.values())).astype(float).clip(min=1e-12)
    verdicts = np.zeros_like(probabilities)
    corrected = np.isin(names, [mark.name for mark in corrections])
    for mark in corrections:
        place, found = names.index(mark.name), np.nan_to_num(mark.probabilities(table))
        probabilities[:, place], verdicts[:, place] = found, np.where(mark.shown(table, found), 1, -1)
    left = (1 - probabilities[:, corrected].sum(1, keepdims=True)).clip(min=0)
    probabilities[:, ~corrected] *= left / probabilities[:, ~corrected].sum(1, keepdims=True).clip(min=1e-12)
    probabilities /= probabilities.sum(1, keepdims=True).clip(min=1e-12)
    moves = pa.array(names).take(pa.array((probabilities + verdicts).argmax(1), mask=~has_move))
    columns = {"move": moves, "move_probabilities": struct_column(names, probabilities, ~has_move)}
    if "drivers" in table.column_names:  # They speak for the head's move.
        is_kept = pc.equal(moves, table["move"]).fill_null(True)
        columns["drivers"] = pc.if_else(is_kept, table["drivers"], pa.scalar([], table["drivers"].type))
    return columns


def marked_rows(table: pa.Table, marks: Mapping[str, MarkRecord]) -> pa.Table:
    """Some rows of the table of steps, with the verdicts of `marks` beside the head's or in their place."""
    if not (fitted := [mark for mark in marks.values() if mark.weights]):
        return table
    moves = table["move_probabilities"].type.names
    corrections = [mark for mark in fitted if mark.name in moves]
    others = [mark for mark in fitted if mark.name not in moves]
    of_moves = _move_columns(table, corrections) if corrections else {}
    return with_columns(table, of_moves | (_mark_columns(table, others) if others else {}))


class MarkedStore(CodeStore):
    """A `store` that has moves, whose steps are read with some `marks`."""

    def __init__(self, store: CodeStore, marks: Mapping[str, MarkRecord]) -> None:
        for mark in marks.values():
            mark.require_fit(store)
        vars(self).update(vars(store))  # Its files have been checked.
        self._plain, self.marks = store, marks

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self._plain.columns, "mark_probabilities"]))

    def tables(
        self, columns: Sequence[str] | None = None, numbers: Collection[int] | None = None
    ) -> Iterator[pa.Table]:
        if columns and not set(columns) & set(_CHANGED):
            yield from self._plain.tables(columns, numbers)
            return
        needed = [*HEAD_COLUMNS, *(name for mark in self.marks.values() for name in mark.columns)]
        for table in self._plain.tables(columns and list(dict.fromkeys([*columns, *needed])), numbers):
            table = marked_rows(table, self.marks)
            yield table.select([name for name in columns if name in table.column_names]) if columns else table


def marks_of(store: CodeStore) -> Mapping[str, MarkRecord]:
    """The taught marks that a store is read with."""
    return store.marks if isinstance(store, MarkedStore) else {}
