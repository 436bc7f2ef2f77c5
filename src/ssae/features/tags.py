"""Which features track what a step does, as a column of the data tells it; beside words and a token SAE."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssae.errors import SSAEError, flag
from ssae.features.scoring import f1_of
from ssae.store.explanations.record import Detection, Naming, TagScore
from ssae.store.explanations.steps import Steps
from ssae.traces import Step

_LEAST_STEPS = 5
_MOST_TAGS = 100


class Columns(NamedTuple):
    """Something to tell tags by: [steps, n] on the fitted steps and on the held-out ones."""

    fitted: sparse.csc_array
    held_out: sparse.csc_array
    names: Sequence[str]


def read_tags(steps: Sequence[Step], column: str) -> list[set[str] | None]:
    """Each step's tags: one value or a list. None where the step has no such column."""
    values = [step.metadata.get(column) for step in steps]
    if all(value is None for value in values):
        known = ", ".join(sorted({name for step in steps for name in step.metadata})) or "none"
        raise SSAEError(
            f"{flag('tags')} is {column!r}, but no step has that column. The steps' columns: {known}."
        )
    return [
        None if value is None else set(map(str, value if isinstance(value, list) else [value]))
        for value in values
    ]


def word_columns(fitted: Steps, held_out: Steps) -> Columns:
    (words, matrix), (others, theirs) = fitted.index.words, held_out.index.words
    _, here, there = np.intersect1d(words, others, return_indices=True)
    renamed = sparse.csr_array((np.ones(len(here), np.float32), (there, here)), (len(others), len(words)))
    return Columns(matrix.tocsc(), (theirs @ renamed).tocsc(), words)


class _Rules:
    """Every rule "this column is above that bound", of one `Columns`."""

    def __init__(self, columns: Columns, fitted: np.ndarray, held_out: np.ndarray) -> None:
        entries = columns.fitted[fitted].tocoo()
        order = np.lexsort((-entries.data, entries.col))
        self._rows, self._columns, values = entries.row[order], entries.col[order], entries.data[order]
        self._firsts = np.searchsorted(self._columns, self._columns)
        goes_on = np.append(self._columns[1:] == self._columns[:-1], False)[: len(values)]
        lower = np.roll(values, -1) * goes_on
        self._cuts, self._bounds = lower < values, np.where(goes_on, (values + lower) / 2, 0)
        self._held_out, self._names = columns.held_out[held_out].tocsc(), columns.names

    def _running(self, flags: np.ndarray) -> np.ndarray:
        """For each rule, how many of the steps that it picks have the flag."""
        sums = np.concatenate([[0], np.cumsum(flags[self._rows])])
        return sums[1:] - sums[self._firsts]

    def detect(self, fitted: np.ndarray, held_out: np.ndarray, count: int) -> Detection:
        """Choose up to `count` rules, each time the one that raises F1 on the fitted steps most."""
        picked, said, chosen = np.zeros_like(fitted), np.zeros_like(held_out), list[str]()
        while len(chosen) < count and len(self._rows):
            hits = (picked & fitted).sum() + self._running(fitted & ~picked)
            f1 = self._cuts * 2 * hits / (picked.sum() + self._running(~picked) + fitted.sum())
            if f1[best := f1.argmax()] <= f1_of((picked & fitted).sum(), picked.sum(), fitted.sum()):
                break
            picked[self._rows[self._firsts[best] : best + 1]] = True
            said |= self._held_out[:, [self._columns[best]]].toarray()[:, 0] > self._bounds[best]
            chosen.append(self._names[self._columns[best]])
        right, predicted = int((said & held_out).sum()), int(said.sum())
        return Detection(tuple(chosen), right, predicted, f1_of(right, predicted, held_out.sum()))


def _having(tag: str, steps: Sequence[set[str] | None]) -> np.ndarray:
    return np.array([tag in tags for tags in steps if tags is not None], bool)


def score_tags(
    fitted: Sequence[set[str] | None],
    held_out: Sequence[set[str] | None],
    features: Columns,
    words: Columns,
    token_features: Columns,
) -> tuple[TagScore, ...]:
    rows = [np.flatnonzero([tags is not None for tags in side]) for side in (fitted, held_out)]
    by_feature, by_word, by_token = (_Rules(columns, *rows) for columns in (features, words, token_features))
    scores = []
    for tag, count in Counter(tag for tags in fitted for tag in sorted(tags or ())).most_common(_MOST_TAGS):
        here, there = _having(tag, fitted), _having(tag, held_out)
        if count >= _LEAST_STEPS:
            detections = [rules.detect(here, there, 5) for rules in (by_feature, by_word, by_token)]
            always_on = f1_of(there.sum(), len(there), there.sum())
            scores.append(
                TagScore(tag, int(there.sum()), always_on, by_feature.detect(here, there, 1), *detections)
            )
    return tuple(scores)


def score_naming(
    fitted: Sequence[set[str] | None],
    held_out: Sequence[set[str] | None],
    behaviours: tuple[np.ndarray, np.ndarray],
    token_features: Columns,
) -> Naming | None:
    """`behaviours` hold the strongest behaviour of each fitted step, and of each held-out one."""
    tested = [(row, tags) for row, tags in enumerate(held_out) if tags]
    overall = Counter(tag for tags in fitted for tag in sorted(tags or ()))
    if not tested or not overall:
        return None

    def accuracy(of_fitted: np.ndarray, of_held_out: np.ndarray) -> float:
        counts = defaultdict[int, Counter[str]](Counter)
        for feature, tags in zip(of_fitted, fitted, strict=True):
            counts[feature].update(sorted(tags or ()))
        named = {feature: (counts[feature] or overall).most_common(1)[0][0] for feature in set(of_held_out)}
        return float(np.mean([named[of_held_out[row]] in tags for row, tags in tested]))

    return Naming(
        steps=len(tested),
        strongest_behaviour=accuracy(*behaviours),
        strongest_token_feature=accuracy(token_features.fitted.argmax(1), token_features.held_out.argmax(1)),
        commonest_tag=accuracy(np.zeros(len(fitted)), np.zeros(len(held_out))),
    )
