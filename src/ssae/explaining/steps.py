"""The steps of a store, in memory and in the form that explaining needs."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ssae.explaining.patterns import TokenIndex
from ssae.store.tables import CodeStore
from ssae.traces import question_hash

_COLUMNS = "trace trace_id step question text features values triggers tokens norm step_metadata".split()  # noqa: SIM905


def question_hashes(table: pa.Table) -> np.ndarray:
    """[rows], uint64."""
    questions = table["question"].combine_chunks().dictionary_encode()
    hashes = np.array([question_hash(text) for text in questions.dictionary.to_pylist()], np.uint64)
    return hashes[questions.indices.to_numpy()]


def sample_traces(store: CodeStore, most_steps: int, among: np.ndarray | None = None) -> np.ndarray:
    """The numbers of the traces of some random questions, with about `most_steps` steps in all."""
    table = store.table(["trace", "question"])
    table = table if among is None else table.filter(np.isin(table["trace"], among))
    questions, question_of_row, steps = np.unique(
        question_hashes(table), return_inverse=True, return_counts=True
    )
    order = np.random.default_rng(0).permutation(len(questions))
    kept = order[: max(int(np.searchsorted(np.cumsum(steps[order]), most_steps, "right")), 2)]
    return np.unique(table["trace"].to_numpy()[np.isin(question_of_row, kept)])


class Firings(NamedTuple):
    """The steps in which one feature is active."""

    rows: np.ndarray
    activations: np.ndarray
    triggers: np.ndarray
    """The token of the step that set it off; -1 where the recipe does not say."""


class Steps:
    """The steps of those traces of `store` whose numbers are in `traces`."""

    def __init__(self, store: CodeStore, traces: np.ndarray) -> None:
        tables = (part.filter(np.isin(part["trace"], traces)) for part in store.tables(_COLUMNS))
        self.table = table = pa.concat_tables(tables)
        self.features = store.info.features
        self.traces = table["trace"].to_numpy()
        self.numbers = table["step"].to_numpy()
        self.questions = question_hashes(table)
        self.index = TokenIndex(tokens for chunk in table["tokens"].chunks for tokens in chunk.to_pylist())

        codes = store.codes_of(table)
        norms = np.repeat(table["norm"].to_numpy(), np.diff(codes.indptr))
        triggers = np.array(table["triggers"].combine_chunks().flatten())
        triggers = triggers if len(triggers) == codes.nnz else np.full(codes.nnz, -1)
        entries = sparse.csr_array((np.arange(codes.nnz), codes.indices, codes.indptr), codes.shape).tocsc()
        self.activations = sparse.csc_array(
            ((codes.data * norms)[entries.data], entries.indices, entries.indptr), codes.shape
        )
        """[steps, features], before codes are scaled to unit norm, which depends on the rest of the step."""
        self.norms = table["norm"].to_numpy()
        self._triggers = triggers[entries.data]

    def __len__(self) -> int:
        return len(self.table)

    def firings(self, feature: int) -> Firings:
        own = slice(*self.activations.indptr[feature : feature + 2])
        return Firings(self.activations.indices[own], self.activations.data[own], self._triggers[own])

    def dense(self, feature: int) -> np.ndarray:
        """[steps]: one feature's activations."""
        rows, activations, _ = self.firings(feature)
        dense = np.zeros(len(self), np.float32)
        dense[rows] = activations
        return dense

    @cached_property
    def maxima(self) -> np.ndarray:
        return np.array([self.firings(own).activations.max(initial=0) for own in range(self.features)])

    def above(self, bounds: np.ndarray) -> sparse.csc_array:
        """[steps, features]: 1 where a feature's activation is above its bound."""
        on = self.activations.copy()
        on.data = (on.data > np.repeat(bounds, np.diff(on.indptr))).astype(np.float32)
        on.eliminate_zeros()
        return on

    def cell(self, column: str, row: int) -> Any:
        return self.table[column][int(row)].as_py()

    def trace_at(self, row: int) -> tuple[str, list[str]]:
        """The question of the step at `row`, and the steps of its trace up to and with it."""
        number = int(self.numbers[row])
        return self.cell("question", row), self.table["text"][row - number : row + 1].to_pylist()

    def metadata(self) -> list[dict[str, Any]]:
        return [json.loads(text or "{}") for text in self.table["step_metadata"].to_pylist()]
