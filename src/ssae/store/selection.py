"""Some of a store's traces, with what analyses need to know of each."""

from typing import NamedTuple

import numpy as np

from ssae.store.tables import CodeStore
from ssae.traces import question_hash, question_key


class Selection(NamedTuple):
    """Some of a store's traces that have steps. Each array has an entry per trace, in the store's order."""

    store: CodeStore
    numbers: np.ndarray
    places: np.ndarray
    """Where each stands among all the store's traces that have steps."""
    ids: np.ndarray
    lengths: np.ndarray
    correct: np.ndarray
    cut_off: np.ndarray
    hashes: np.ndarray
    """The `question_hash`, by which questions are sampled and held out."""
    keys: np.ndarray
    """The `question_key`, by which traces are paired."""

    @staticmethod
    def of(store: CodeStore) -> "Selection":
        table = store.trace_table(["trace", "trace_id", "question", "steps", "correct", "cut_off"])
        table = table.filter(table["steps"].to_numpy() > 0)
        questions = table["question"].to_pylist()
        return Selection(
            store,
            numbers=table["trace"].to_numpy(),
            places=np.arange(len(table)),
            ids=table["trace_id"].to_numpy(),
            lengths=table["steps"].to_numpy(),
            correct=table["correct"].to_numpy(),
            cut_off=table["cut_off"].fill_null(False).to_numpy(),
            hashes=np.fromiter(map(question_hash, questions), np.uint64),
            keys=np.fromiter(map(question_key, questions), np.uint64),
        )

    def where(self, chosen: np.ndarray) -> "Selection":
        return Selection(self.store, *(column[chosen] for column in self[1:]))

    def union(self, other: "Selection") -> "Selection":
        """The traces of both, which are of one store."""
        columns = [np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True)]
        both = Selection(self.store, *columns)
        return both.where(np.unique(both.numbers, return_index=True)[1])

    def sample(self, most_steps: int) -> "Selection":
        """The traces of at least two random questions, and of as many more as fit in `most_steps` steps."""
        question_of_trace = np.unique(self.hashes, return_inverse=True)[1]
        steps = np.bincount(question_of_trace, self.lengths)
        order = np.random.default_rng(0).permutation(len(steps))
        count = max(int(np.searchsorted(np.cumsum(steps[order]), most_steps, "right")), 2)
        return self.where(np.isin(question_of_trace, order[:count]))
