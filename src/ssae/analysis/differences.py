"""Which kinds of event are more frequent in one set of traces than in another, beyond chance."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ssae import auditing, resampling
from ssae.resampling import RateDifferences
from ssae.store.explanations.record import LabelCheck

_LEAST_TRACES = 3
"""An event of fewer traces cannot be a discovery, and testing it would only cost the others their power."""
_LEAST_MATCHED = 10
"""The questions that each set needs in a match. With fewer, hardly any difference could survive."""
_LENGTH_BAND = 1.25
"""Traces are matched in bands of length. Each band starts at this many times the steps of the one before."""


@dataclass(frozen=True)
class Matched:
    """A difference between traces that are alike in one respect, such as their length."""

    difference: float
    interval: tuple[float, float]
    survives: bool
    """Whether the whole interval has the sign of the plain difference."""


@dataclass(frozen=True)
class ExampleStep:
    trace: int
    """The trace's number in its store."""
    trace_id: str
    step: int
    text: str


@dataclass(frozen=True)
class Difference:
    """How often one feature, move or mark occurs in each of two sets of traces."""

    feature: int | None
    """None for a move or a mark, whose name is its `label`."""
    label: str | None
    rate_a: float
    """The share of the first set's steps in which it is active, or for a concept with a level, strong."""
    rate_b: float
    difference: float
    """`rate_a` less `rate_b`."""
    interval: tuple[float, float] | None
    """The 95% interval of the difference, over questions. None if a set has one question."""
    effect_size: float
    """Cohen's h."""
    p: float
    q: float
    """The lowest false discovery rate at which it is a discovery."""
    significant: bool
    """Whether it is a discovery: `q` is within the rate that was asked for, and its interval leaves out 0."""
    label_check: LabelCheck | None = None
    """If the label was found on other traces, how it fares in the set where the feature is more frequent.
    Where it fails, `label` is None."""
    group: str | None = None
    """The feature's group, or else `move` or `mark`. None in a store of version 1, which does not know."""
    paired: Matched | None = None
    """For a discovery, the difference between traces of the same question. None if few are shared."""
    length_matched: Matched | None = None
    """For a discovery, the difference between traces of like length. None if few lengths are shared."""
    examples_a: tuple[ExampleStep, ...] = ()
    """The step that shows it best in each of a few random traces of the first set."""
    examples_b: tuple[ExampleStep, ...] = ()
    uncorrected: tuple[float, float] | None = None
    """If an audit corrects the figures above, the classifier's own rates in the two sets. Else None."""

    same_as: int | None = None
    """For a concept that differs: an earlier one that is strong in the same steps. They are one finding."""

    @property
    def shown_label(self) -> str | None:
        """The label with how well it fits here, or in place of one that fails, the words that do fit."""
        if (check := self.label_check) is None:
            return self.label
        if check.holds and self.group == "concept":  # Its share may be that of the words that check the name.
            return self.label
        if check.holds:
            return f"{self.label} (fits {check.step_share:.0%} of its steps)"
        return f"(label fails here; goes with {', '.join(f'“{word}”' for word in check.words) or 'no word'})"


@dataclass(frozen=True)
class Counts:
    """The traces of both sets, a row each."""

    events: sparse.csc_array
    """[traces, kinds]: how many steps have each kind of event, such as a feature being active."""
    steps: np.ndarray
    questions: np.ndarray
    in_a: np.ndarray
    margins: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """For each kind that an audit corrected: how far the classifier's mistakes may put the difference of its
    rates below the estimate, and how far above."""

    def widened(self, gaps: RateDifferences, kinds: Iterable[int]) -> RateDifferences:
        """The differences of some `kinds`, with intervals and tests that allow for their `margins`."""
        if not self.margins:
            return gaps
        return auditing.widened(gaps, *np.array([self.margins.get(kind, (0, 0)) for kind in kinds]).T)

    @property
    def length_bands(self) -> np.ndarray:
        return (np.log(self.steps) / np.log(_LENGTH_BAND)).astype(int)

    def matched(self, strata: np.ndarray) -> np.ndarray:
        """[traces]: whether each shares its stratum with a trace of the other set."""
        return np.isin(strata, strata[self.in_a]) & np.isin(strata, strata[~self.in_a])


def _within(counts: Counts, strata: np.ndarray, found: Sequence[Difference]) -> Sequence[Matched | None]:
    """Each difference again, within strata. It is Mantel and Haenszel's difference of rates."""
    kept = counts.matched(strata)
    in_a, steps, questions = counts.in_a[kept], counts.steps[kept], counts.questions[kept]
    if not found or min(len(set(questions[in_a])), len(set(questions[~in_a]))) < _LEAST_MATCHED:
        return [None] * len(found)
    stratum = np.unique(strata[kept], return_inverse=True)[1]
    # A trace counts by the other set's share of its stratum, so both sets get the same mix of strata.
    share_a = (np.bincount(stratum, steps * in_a) / np.bincount(stratum, steps))[stratum]
    kinds = [row.feature or 0 for row in found]
    events = counts.events[:, kinds][np.flatnonzero(kept)]
    gaps = resampling.rate_differences(questions, events, steps, in_a * (1 - share_a), ~in_a * share_a)
    gaps = counts.widened(gaps, kinds)
    rows = zip(found, (gaps.first - gaps.second).tolist(), gaps.low.tolist(), gaps.high.tolist(), strict=True)
    return [
        Matched(gap, (low, high), low > 0 if row.difference > 0 else high < 0) for row, gap, low, high in rows
    ]


def differences(counts: Counts, fdr: float, families: np.ndarray | None = None) -> list[Difference]:
    """Test each column of `counts.events`, whose number becomes `feature`. None has a label.

    The discoveries come first, in the order of the columns' `families` and then by effect size.
    """
    families = np.zeros(counts.events.shape[1], int) if families is None else families
    tested = np.flatnonzero(np.diff(counts.events.tocsc().indptr) >= _LEAST_TRACES)
    if not len(tested):
        return []
    questions = counts.questions
    gaps = resampling.rate_differences(questions, counts.events, counts.steps, counts.in_a, ~counts.in_a)
    gaps = counts.widened(gaps, range(len(families)))
    q_values = resampling.family_q_values(gaps.p[tested], families[tested])
    effects = 2 * (np.arcsin(np.sqrt(gaps.first)) - np.arcsin(np.sqrt(gaps.second)))

    def difference(column: int, q: float) -> Difference:
        rate_a, rate_b, low, high, p = (float(values[column]) for values in gaps)
        return Difference(
            feature=column,
            label=None,
            rate_a=rate_a,
            rate_b=rate_b,
            difference=rate_a - rate_b,
            interval=None if np.isnan(low) else (low, high),
            effect_size=float(effects[column]),
            p=p,
            q=q,
            significant=q <= fdr and (low > 0 or high < 0),
        )

    found = list(map(difference, tested.tolist(), q_values.tolist()))
    discoveries = [row for row in found if row.significant]
    discoveries.sort(key=lambda row: (families[row.feature], -abs(row.effect_size)))
    by_question, by_length = (
        _within(counts, strata, discoveries) for strata in (questions, counts.length_bands)
    )
    return [
        replace(row, paired=paired, length_matched=length_matched)
        for row, paired, length_matched in zip(discoveries, by_question, by_length, strict=True)
    ] + sorted((row for row in found if not row.significant), key=lambda row: (row.p, -abs(row.effect_size)))
