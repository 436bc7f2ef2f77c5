"""Where each feature is active in a store: in how many steps, how strongly, and in which.

It reads the steps that `find` and `compare` read, so a feature's page agrees with both.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssae.store.events import Events
from ssae.store.selection import Selection

_STRONGEST, _TYPICAL = 3, 5
_BINS, _BANDS = 10, 3
_FIRING = np.dtype(
    [
        ("feature", "i4"),
        ("activation", "f4"),
        ("trace", "i8"),
        ("step", "i4"),
        ("question", "i4"),
        ("luck", "f4"),
    ]
)


def rounded(activations: np.ndarray) -> list[float]:
    """Activations as every page shows them. An active feature is never at 0."""
    return activations.astype(float).round(2).clip(min=0.01).tolist()


class Firing(NamedTuple):
    trace: int
    step: int
    activation: float


@dataclass
class Occurrences:
    steps: int
    rate: float
    maximum: float
    histogram: list[int]
    """How many steps lie in each tenth of the range from 0 to `maximum`."""
    strongest: list[Firing]
    typical_steps: list[Firing]
    """The strongest step of each of some more questions."""
    random: list[Firing]
    """A random step from each third of the range."""


def _firings(traces: Selection, events: Events) -> Iterator[tuple[int, np.ndarray]]:
    """For each batch, how many of its steps count, and a record for each feature that is active in one."""
    random = np.random.default_rng(0)
    questions = np.unique(traces.keys, return_inverse=True)[1]
    for batch in events.batches(traces, ["step"], False, "Finding the features' steps"):
        counted = np.flatnonzero(batch.counted)
        active = events.strengths(batch.rows)[counted][:, : events.features].tocoo()
        numbers, steps = (batch.rows[name].to_numpy()[counted] for name in ("trace", "step"))
        of_steps = numbers, steps, questions[traces.numbers.searchsorted(numbers)]
        columns = active.col, active.data, *(column[active.row] for column in of_steps)
        yield len(counted), np.rec.fromarrays([*columns, random.random(active.nnz)], dtype=_FIRING)


def _heads(groups: np.ndarray, most: int) -> np.ndarray:
    """The places of the first `most` entries of each group, in their order."""
    order = np.argsort(groups, kind="stable")
    ranks = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return np.sort(order[ranks < most])


def _strongest_first(firings: np.ndarray) -> np.ndarray:
    return firings[np.argsort(-firings["activation"], kind="stable")]


def _leading(firings: np.ndarray) -> np.ndarray:
    """Each feature's strongest, and its strongest in each of its best questions. The strongest come first."""
    firings = _strongest_first(firings)
    of_questions = _heads(firings["feature"].astype(np.int64) << 32 | firings["question"], 1)
    typical = of_questions[_heads(firings["feature"][of_questions], _STRONGEST + _TYPICAL)]
    return firings[np.union1d(_heads(firings["feature"], _STRONGEST), typical)]


def _cells(firings: np.ndarray, maxima: np.ndarray, parts: int) -> np.ndarray:
    """A number for each pair of a feature and one of `parts` equal parts of its range."""
    shares = firings["activation"] / maxima[firings["feature"]].clip(min=1e-12)
    return firings["feature"] * parts + (shares * parts).astype(int).clip(0, parts - 1)


def _by_feature(firings: np.ndarray) -> dict[int, list[tuple[int, Firing]]]:
    """Each feature's firings, after the number of their question."""
    found = defaultdict(list)
    places = firings[["feature", "question", "trace", "step"]].tolist()
    for (feature, question, *place), activation in zip(places, rounded(firings["activation"]), strict=True):
        found[feature].append((question, Firing(place[0], place[1], activation)))
    return found


def occurrences(traces: Selection, events: Events) -> list[Occurrences]:
    """One for each feature. The store is read twice, since a histogram needs the largest activation."""
    features, counted, leading = events.features, 0, np.empty(0, _FIRING)
    for steps, firings in _firings(traces, events):
        counted += steps
        leading = _leading(np.concatenate([leading, firings]))
    maxima = np.zeros(features, np.float32)
    np.maximum.at(maxima, leading["feature"], leading["activation"])

    histograms, drawn = np.zeros(features * _BINS, int), np.zeros(features * _BANDS, _FIRING)
    for _, firings in _firings(traces, events):
        histograms += np.bincount(_cells(firings, maxima, _BINS), minlength=len(histograms))
        bands, best_luck = _cells(firings, maxima, _BANDS), drawn["luck"].copy()
        np.maximum.at(best_luck, bands, firings["luck"])
        wins = firings["luck"] == best_luck[bands]
        drawn[bands[wins]] = firings[wins]

    strong, at_random = _by_feature(leading), _by_feature(_strongest_first(drawn[drawn["activation"] > 0]))
    found = []
    for feature, histogram in enumerate(histograms.reshape(features, _BINS).tolist()):
        strongest = [firing for _, firing in strong[feature][:_STRONGEST]]
        asked = {question for question, _ in strong[feature][:_STRONGEST]}
        typical = [firing for question, firing in strong[feature] if question not in asked][:_TYPICAL]
        others = [firing for _, firing in at_random[feature] if firing not in (*strongest, *typical)]
        steps, maximum = sum(histogram), strong[feature][0][1].activation if strongest else 0.0
        rate = steps / max(counted, 1)
        found.append(Occurrences(steps, rate, maximum, histogram, strongest, typical, others))
    return found
