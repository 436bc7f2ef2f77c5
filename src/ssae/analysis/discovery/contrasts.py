"""Which features go with a target: chosen on half of the questions, and tested on the other half.

The halves then change places (cross-screening: Zhao, Small and Rosenbaum, 2018). A half tests only the few
features that the other chose, each in the direction seen there, and gives most of its level to those that
looked strongest. The features themselves were fitted without the target, so they may have seen both halves.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssae import resampling
from ssae.analysis.differences import Counts, differences
from ssae.analysis.discovery.directions import distinct
from ssae.analysis.discovery.record import Contrast
from ssae.analysis.discovery.sides import TwoSides, dealt

ALIKE = 0.5
"""Findings whose directions have a higher cosine say much the same, so only the stronger is given."""
_PROMISING = 0.05
_MOST_CHOSEN = 24
_CONVINCING = 1e-3
"""A chosen feature's weight is the inverse of its p-value, down to this."""


class _Test(NamedTuple):
    division: int
    feature: int
    is_more_in_first: bool
    p: float
    """On the half that did not choose it, divided by its share of that half's level."""


class _Confirmed(NamedTuple):
    contrast: Contrast
    p: float
    """On all questions."""
    may_be_length: bool
    """What each trace does once takes a larger share of short traces. Such findings come last."""


def _counts(counts: sparse.csr_array, steps: np.ndarray, questions: np.ndarray, sides: TwoSides) -> Counts:
    kept = np.flatnonzero((sides.side >= 0) & (steps > 0))
    return Counts(counts[kept].tocsc(), steps[kept], questions[kept], sides.side[kept] == 0)


def _tests(counts: Counts, directions: np.ndarray, division: int) -> list[_Test]:
    half = dealt(counts.questions, counts.in_a, 2)
    sets = [(counts.in_a & (half == number), ~counts.in_a & (half == number)) for number in (0, 1)]
    if not all(side.any() for both in sets for side in both):
        return []
    gaps = [
        resampling.rate_differences(counts.questions, counts.events, counts.steps, *both) for both in sets
    ]
    tests = []
    for choosing, testing in (gaps, gaps[::-1]):
        order = np.argsort(choosing.p, kind="stable")
        chosen = distinct(order[choosing.p[order] < _PROMISING], directions, ALIKE, _MOST_CHOSEN)
        weights = 1 / choosing.p[chosen].clip(min=_CONVINCING)
        for feature, weight in zip(chosen, weights / weights.sum(), strict=True):
            is_more = bool(choosing.first[feature] > choosing.second[feature])
            agrees = is_more == (testing.first[feature] > testing.second[feature])
            one_sided = testing.p[feature] / 2 if agrees else np.inf
            tests.append(_Test(division, feature, is_more, one_sided / weight))
    return tests


def _contrast(counts: Counts, names: tuple[str, str], test: _Test, q: float) -> _Confirmed | None:
    """The rates on all questions. None if together they do not bear the test out."""
    in_side = counts.in_a if test.is_more_in_first else ~counts.in_a
    side, other = names if test.is_more_in_first else names[::-1]
    events = counts.events[:, [test.feature]]
    found = differences(replace(counts, events=events, in_a=in_side), resampling.LEVEL)
    if not found or not (row := found[0]).significant or row.difference < 0:
        return None
    has = events.toarray()[:, 0] > 0
    of_traces = float(has[in_side].mean()), float(has[~in_side].mean())
    contrast = Contrast(side, other, row.rate_a, row.rate_b, *of_traces, q, row.length_matched, row.paired)
    return _Confirmed(contrast, row.p, row.length_matched is not None and not row.length_matched.survives)


def find_contrasts(
    counts: sparse.csr_array,
    steps: np.ndarray,
    questions: np.ndarray,
    divisions: Sequence[TwoSides],
    directions: np.ndarray,
    most: int,
) -> dict[int, Contrast]:
    """The confirmed features that are distinct, the surest first. `counts` is [traces, features]."""
    tables = [_counts(counts, steps, questions, sides) for sides in divisions] if len(directions) else []
    tests = [test for division, table in enumerate(tables) for test in _tests(table, directions, division)]
    if not tests:
        return {}
    # Benjamini and Hochberg's weighted procedure, in which each half of each division has an equal share.
    weighted = np.array([test.p for test in tests]) * 2 * len(divisions) / len(tests)
    confirmed: dict[tuple[int, int], _Confirmed | None] = {}
    for q, test in sorted(zip(resampling.q_values(weighted.clip(max=1)).tolist(), tests, strict=True)):
        if q <= resampling.LEVEL and (key := (test.division, test.feature)) not in confirmed:
            confirmed[key] = _contrast(tables[test.division], divisions[test.division].names, test, q)
    ranked = [(feature, found) for (_, feature), found in confirmed.items() if found]
    best: dict[int, Contrast] = {}
    for feature, found in sorted(ranked, key=lambda pair: (pair[1].may_be_length, pair[1].p)):
        best.setdefault(feature, found.contrast)
    return {feature: best[feature] for feature in distinct(best, directions, ALIKE, most)}
