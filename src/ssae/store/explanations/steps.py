"""Some traces of a store, in memory and in the form that explaining needs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ssae.store.explanations.acts import MARK_NAMES
from ssae.store.explanations.claims import Claims
from ssae.store.explanations.patterns import TokenIndex
from ssae.store.explanations.record import BEHAVIOUR, CONCEPT
from ssae.store.schema import StoredTrace, codes_in
from ssae.store.selection import Selection
from ssae.traces import Step, Trace

_COLUMNS = ["trace", "step", "features", "values", "triggers", "tokens", "norm", "move", "marks"]


class Firings(NamedTuple):
    """The steps in which one feature is active."""

    rows: np.ndarray
    activations: np.ndarray
    triggers: np.ndarray
    """The token of the step that set it off; -1 where the recipe does not say."""


class Steps:
    """The steps of a selection of traces, a row each."""

    def __init__(self, selection: Selection) -> None:
        self.selection, store = selection, selection.store
        table = pa.concat_tables(
            part.filter(np.isin(part["trace"], selection.numbers)) for part in store.tables(_COLUMNS)
        )
        groups = {name: range(*ends) for name, ends in store.info.groups.items()}
        self._read(table, store.info.features, groups)

    def _read(self, table: pa.Table, features: int, groups: Mapping[str, range]) -> None:
        self.features = features
        self.behaviours = groups.get(BEHAVIOUR, range(0))
        """The numbers of the behaviour features."""
        self.concepts = groups.get(CONCEPT, range(0))
        self._moves = table.select(["move", "marks"]) if "move" in table.column_names else None
        self.traces = table["trace"].to_numpy()
        """The number of each row's trace."""
        self.numbers = table["step"].to_numpy()
        """Each row's place in its trace."""
        self.index = TokenIndex(tokens for chunk in table["tokens"].chunks for tokens in chunk.to_pylist())

        codes = codes_in(table, features)
        activations = codes.data * np.repeat(table["norm"].to_numpy(), np.diff(codes.indptr))
        triggers = np.array(table["triggers"].combine_chunks().flatten())
        triggers = triggers if len(triggers) == codes.nnz else np.full(codes.nnz, -1)
        # Sorting the entries' places by feature brings activations and triggers into the same order.
        places = sparse.csr_array((np.arange(codes.nnz), codes.indices, codes.indptr), codes.shape).tocsc()
        self.activations = sparse.csc_array(
            (activations[places.data], places.indices, places.indptr), codes.shape
        )
        """[steps, features], before codes are scaled to unit norm, which depends on the rest of the step."""
        self._triggers = triggers[places.data]

    def __len__(self) -> int:
        return len(self.traces)

    def firings(self, feature: int) -> Firings:
        span = slice(*self.activations.indptr[feature : feature + 2])
        return Firings(self.activations.indices[span], self.activations.data[span], self._triggers[span])

    def dense(self, feature: int) -> np.ndarray:
        """[steps]: one feature's activations."""
        rows, activations, _ = self.firings(feature)
        dense = np.zeros(len(self), np.float32)
        dense[rows] = activations
        return dense

    def strong_rows(self, feature: int, level: float) -> np.ndarray:
        """The steps in which a feature reaches `level`, the strongest first."""
        rows, activations, _ = self.firings(feature)
        return rows[np.argsort(-activations, kind="stable")[: np.count_nonzero(activations >= level)]]

    @cached_property
    def maxima(self) -> np.ndarray:
        """[features]: each one's largest activation, which is 0 for a dead one."""
        return np.array([self.firings(number).activations.max(initial=0) for number in range(self.features)])

    @cached_property
    def totals(self) -> np.ndarray:
        """[features]: each one's summed activation."""
        return self.activations.sum(0, dtype=np.float64)

    @cached_property
    def strongest_behaviours(self) -> np.ndarray:
        """[steps]: the number of each one's strongest behaviour feature, or -1 if none is active."""
        values = self.activations[:, self.behaviours.start : self.behaviours.stop].toarray()
        return np.where(values.any(1), values.argmax(1) + self.behaviours.start, -1)

    @cached_property
    def questions(self) -> np.ndarray:
        """[steps]: each one's `question_key`."""
        return self.selection.keys.repeat(self.selection.lengths)

    @cached_property
    def claims(self) -> Claims:
        """The steps' wording, moves and marks. A step's columns in the data go before the model's head."""
        stored = [{}] * len(self) if self._moves is None else self._moves.to_pylist()
        moves, marks = [], []
        for step, of_head in zip(self.rows, stored, strict=True):
            given, marked = step.metadata, dict.fromkeys(of_head.get("marks") or (), True)
            moves.append(given["move"] if isinstance(given.get("move"), str) else of_head.get("move"))
            marked |= {mark: given[mark] == 1 for mark in MARK_NAMES if given.get(mark) is not None}
            marks.append([mark for mark, is_set in marked.items() if is_set])
        return Claims([step.text for step in self.rows], moves, marks)

    @cached_property
    def format_shares(self) -> np.ndarray:
        """The share of steps that have each format."""
        return self.claims.formats.mean(0)

    def above(self, bounds: np.ndarray) -> sparse.csc_array:
        """[steps, features]: 1 where a feature's activation is above its bound."""
        on = self.activations.copy()
        on.data = (on.data > np.repeat(bounds, np.diff(on.indptr))).astype(np.float32)
        on.eliminate_zeros()
        return on

    @cached_property
    def _by_number(self) -> dict[int, Trace]:
        return dict(self.selection.store.traces(self.selection.numbers.tolist()))

    def trace_at(self, row: int) -> Trace:
        return self._by_number[self.traces[row]]

    @cached_property
    def rows(self) -> list[Step]:
        """Each row as a step, with its text and its columns in the data."""
        return [step for trace in self._by_number.values() for step in trace.steps]


class StepsOfTraces(Steps):
    """The steps of traces that are in memory. They have no `selection`, and so no `questions`."""

    def __init__(self, traces: Sequence[StoredTrace], groups: Mapping[str, range]) -> None:
        columns = [name for name in _COLUMNS if name in traces[0].rows.column_names]
        table = pa.concat_tables(stored.rows.select(columns) for stored in traces)
        self._read(table, traces[0].codes.shape[1], groups)
        self.traces = np.arange(len(traces)).repeat([len(stored.rows) for stored in traces])
        self._by_number = dict(enumerate(stored.trace for stored in traces))
