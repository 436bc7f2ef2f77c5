"""The stored vectors of some traces' steps, less what the steps of a question share.

What they share is mostly the question's subject. Without it, a feature stands for what steps do.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ssae.errors import SSAEError
from ssae.store.events import Events, StepBatch
from ssae.store.schema import vectors_in
from ssae.store.selection import Selection

_SAMPLED_STEPS = 180_000
"""Features are fitted to at most so many steps, which take 370 MB."""
_PRIOR_STEPS = 10
"""A question's mean is shrunk as if by so many steps of 0. That of a few is mostly their own content."""


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)


def one_hot(numbers: np.ndarray, count: int) -> sparse.csr_array:
    """[count, len(numbers)]. Its product with a matrix sums the rows that have each number."""
    ones = np.ones(len(numbers), np.float32)
    return sparse.csr_array((ones, (numbers, np.arange(len(numbers)))), (count, len(numbers)))


def step_rows(
    traces: Selection, columns: Sequence[str], thinking_only: bool, title: str
) -> Iterator[tuple[np.ndarray, pa.Table]]:
    """The steps that have text, some thousands at a time, after the place of each one's trace in `traces`.

    Steps that have no move count too, since what the model finds unfamiliar is of interest here.
    """
    for batch in Events(traces.store).batches(traces, columns, thinking_only, title):
        without_moves = batch.rows.select(["trace", "turn", "thinking", "text"])
        counted = StepBatch.of(without_moves, thinking_only).counted
        if len(rows := batch.rows.filter(counted)):
            yield traces.numbers.searchsorted(rows["trace"].to_numpy()), rows


def _vectors(rows: pa.Table) -> np.ndarray:
    vectors = vectors_in(rows)
    assert vectors is not None
    return vectors


class VectorSample(NamedTuple):
    vectors: np.ndarray
    """[steps, width], of unit length."""
    questions: np.ndarray


class VectorBatch(NamedTuple):
    places: np.ndarray
    """[rows]: the place of each step's trace in the selection."""
    rows: pa.Table
    stored: np.ndarray
    """[rows, width], as the model gave them."""
    centred: np.ndarray


class CentredVectors:
    """Making it reads the vectors once, for the questions' means and for a random sample of steps."""

    def __init__(self, traces: Selection, thinking_only: bool) -> None:
        self.traces, self.thinking_only = traces, thinking_only
        self.questions = np.unique(traces.hashes, return_inverse=True)[1]
        """[traces]: each one's question, numbered from 0."""
        count, random = int(self.questions.max()) + 1, np.random.default_rng(0)
        self.steps = np.zeros(len(traces.numbers), int)
        """[traces]: how many steps count. It can be none."""
        sums, self._sampled = None, []
        for places, rows in step_rows(traces, ["vector"], thinking_only, "Reading vectors"):
            vectors = _vectors(rows)
            sums = np.zeros((count, vectors.shape[1]), np.float32) if sums is None else sums
            met, question = np.unique(self.questions[places], return_inverse=True)
            sums[met] += one_hot(question, len(met)) @ vectors
            self.steps += np.bincount(places, minlength=len(self.steps))
            drawn = random.random(len(places)) < _SAMPLED_STEPS / traces.lengths.sum()
            self._sampled.append((places[drawn], vectors[drawn].astype(np.float16)))
        if sums is None:
            raise SSAEError("The traces have no step with text.")
        steps_of_question = np.bincount(self.questions, self.steps).astype(np.float32)
        self._means = sums / (steps_of_question + _PRIOR_STEPS)[:, None]

    def _centred(self, places: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors - self._means[self.questions[places]])

    def sample(self) -> VectorSample:
        """The random steps."""
        return VectorSample(
            np.concatenate([self._centred(places, vectors) for places, vectors in self._sampled]),
            np.concatenate([self.questions[places] for places, _ in self._sampled]),
        )

    def batches(
        self, title: str, columns: Sequence[str] = (), among: np.ndarray | None = None
    ) -> Iterator[VectorBatch]:
        """All the steps in order, or those of the traces where `among` [traces] is true."""
        kept = np.arange(len(self.steps)) if among is None else np.flatnonzero(among)
        for places, rows in step_rows(
            self.traces.where(kept), ["vector", *columns], self.thinking_only, title
        ):
            stored = _vectors(rows)
            yield VectorBatch(kept[places], rows, stored, self._centred(kept[places], stored))
