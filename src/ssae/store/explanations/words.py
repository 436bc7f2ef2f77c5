"""The words that go with some steps."""

from typing import NamedTuple

import numpy as np

from ssae.store.explanations.steps import Steps


class Words(NamedTuple):
    best: str | None
    """The word that predicts a feature best."""
    f1: float
    typical: list[str]
    """The words that correlate with it most."""


def words_of(steps: Steps, on: np.ndarray) -> Words:
    """The words that go with the steps where `on` [steps] is true."""
    words, matrix = steps.index.words
    hits = np.bincount(matrix[np.flatnonzero(on)].indices, minlength=len(words))
    counts, named = steps.index.word_counts, steps.index.is_word
    if not (hits * named).any():
        return Words(None, 0.0, [])
    f1 = 2 * hits * named / (counts + on.sum())
    correlation = named * (hits - counts * on.mean()) / np.sqrt(counts * (len(on) - counts) + 1)
    typical = [words[at] for at in np.argsort(-correlation, kind="stable")[:3] if correlation[at] > 0]
    return Words(words[f1.argmax()], float(f1.max()), typical or [words[f1.argmax()]])


def typical_words(steps: Steps, rows: np.ndarray) -> list[str]:
    """The words that correlate most with being one of the steps in `rows`."""
    return words_of(steps, np.bincount(rows, minlength=len(steps)) > 0).typical
