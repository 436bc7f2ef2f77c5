"""The few thousand steps whose texts are needed, to name features and to show them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ssae.analysis.differences import ExampleStep
from ssae.analysis.discovery.step_vectors import CentredVectors, step_rows
from ssae.analysis.discovery.strange import words_in
from ssae.store.explanations.claims import Claims

_RANDOM_STEPS = 8000
"""These show what is usual."""
_USUAL_QUESTIONS = 2
_COLUMNS = ["trace", "trace_id", "step", "text", "features", "values", "norm", "move", "marks", "unfamiliar"]


class Excerpts:
    """The `wanted` steps and some random ones. Steps are numbered as `CentredVectors` gives them."""

    def __init__(self, vectors: CentredVectors, wanted: Iterable[int]) -> None:
        self._store = vectors.traces.store
        self._random = np.random.default_rng(0).permutation(vectors.steps.sum())[:_RANDOM_STEPS]
        self._steps = np.union1d(self._random, np.fromiter(wanted, int))
        tables, places, start = [], [], 0
        for of_rows, rows in step_rows(vectors.traces, _COLUMNS, vectors.thinking_only, "Reading examples"):
            kept = self._steps[slice(*self._steps.searchsorted([start, start + len(rows)]))] - start
            tables.append(rows.take(kept))
            places.append(of_rows[kept])
            start += len(rows)
        self._table = pa.concat_tables(tables).combine_chunks()
        self.questions = vectors.questions[np.concatenate(places)]
        """[rows]."""

    def rows(self, steps: np.ndarray) -> np.ndarray:
        return self._steps.searchsorted(steps)

    def examples(self, steps: Iterable[int]) -> list[ExampleStep]:
        rows = self._table.select(_COLUMNS[:4]).take(self.rows(np.fromiter(steps, int)))
        return [ExampleStep(**row) for row in rows.to_pylist()]

    def activations(self, steps: np.ndarray, feature: int) -> np.ndarray:
        """[steps]: those of one of the model's features."""
        rows = self._table.take(self.rows(steps))
        return self._store.codes_of(rows)[:, [feature]].toarray()[:, 0] * rows["norm"].to_numpy()

    @cached_property
    def claims(self) -> Claims:
        """Of all the rows."""
        texts = self._table["text"].to_pylist()
        if "move" not in self._table.column_names:
            return Claims(texts, [None] * len(texts), [()] * len(texts))
        marks = [found or () for found in self._table["marks"].to_pylist()]
        return Claims(texts, self._table["move"].to_pylist(), marks)

    def usual_share(self, claims: Sequence[str]) -> float:
        """The share of the random steps that bear out some claims."""
        fits = self.claims.bearing_out(claims)
        return 1.0 if fits is None else float(fits[self.rows(self._random)].mean())

    @cached_property
    def usual_words(self) -> set[str]:
        """The words that the random steps of several questions have."""
        rows = self.rows(self._random)
        texts = zip(self.questions[rows].tolist(), self._table["text"].take(rows).to_pylist(), strict=True)
        uses = {(question, word) for question, text in texts for word in words_in(text)}
        questions = Counter(word for _, word in uses)
        return {word for word, count in questions.items() if count >= _USUAL_QUESTIONS}
