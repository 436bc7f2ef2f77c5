"""Which kinds of event are more frequent in one set of traces than in another, beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ssae import resampling
from ssae.store.explanations.record import LabelCheck

_LEAST_TRACES = 3
"""An event of fewer traces cannot be a discovery, and testing it would only cost the others their power."""
_LEAST_MATCHED = 10
"""The questions that each set needs in a match. With fewer, a resampled interval is far too narrow."""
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
    """The share of the first set's steps in which it is active."""
    rate_b: float
    difference: float
    """`rate_a` less `rate_b`."""
    interval: tuple[float, float] | None
    """The 95% interval of the difference, from resampling questions. None if a set has one question."""
    effect_size: float
    """Cohen's h."""
    p: float
    q: float
    """The lowest false discovery rate at which it is a discovery."""
    significant: bool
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

    @property
    def shown_label(self) -> str | None:
        """The label with how well it fits here, or in place of one that fails, the words that do fit."""
        if (check := self.label_check) is None:
            return self.label
        if check.holds:
            return f"{self.label} (fits {check.step_share:.0%} of its steps)"
        return f"(label fails here; goes with {', '.join(f'“{word}”' for word in check.words) or 'no word'})"


@dataclass(frozen=True)
class Counts:
    """The traces of both sets, a row each."""

    events: sparse.csr_array
    """[traces, kinds]: how many steps have each kind of event, such as a feature being active."""
    steps: np.ndarray
    questions: np.ndarray
    in_a: np.ndarray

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
    rates = resampling.rates(counts.events[kept][:, [row.feature for row in found]], steps)
    stratum = np.unique(strata[kept], return_inverse=True)[1]
    steps_by_stratum = sparse.csr_array((steps, (np.arange(len(steps)), stratum)))

    def difference(times: np.ndarray) -> np.ndarray:
        # A trace counts by the other set's share of its stratum, so both sets get the same mix of strata.
        share_a = ((times * in_a) @ steps_by_stratum / (times @ steps_by_stratum).clip(min=1))[:, stratum]
        return rates(times * in_a * (1 - share_a)) - rates(times * ~in_a * share_a)

    gaps = map(resampling.estimate, resampling.bootstrap(questions, difference).T)
    return [
        Matched(gap.value, (gap.low, gap.high), gap.low > 0 if row.difference > 0 else gap.high < 0)
        for row, gap in zip(found, gaps, strict=True)
    ]


def _q_values(p: np.ndarray, families: np.ndarray) -> np.ndarray:
    """A discovery must be one among all tests, and also in its family, since each family is read alone."""
    q = resampling.q_values(p)
    for family in np.unique(families):
        members = families == family
        q[members] = np.maximum(q[members], resampling.q_values(p[members]))
    return q


def differences(counts: Counts, fdr: float, families: np.ndarray | None = None) -> list[Difference]:
    """Test each column of `counts.events`, whose number becomes `feature`. None has a label.

    The discoveries come first, in the order of the columns' `families` and then by effect size.
    """
    families = np.zeros(counts.events.shape[1], int) if families is None else families
    tested = np.flatnonzero(np.diff(counts.events.tocsc().indptr) >= _LEAST_TRACES)
    if not len(tested):
        return []
    rates, in_a, questions = (
        resampling.rates(counts.events[:, tested], counts.steps),
        counts.in_a,
        counts.questions,
    )
    random = np.random.default_rng(0)
    p = resampling.permutation_p_values(questions, in_a, lambda drawn: rates(drawn) - rates(~drawn), random)
    q = _q_values(p, families[tested])
    draws = resampling.bootstrap(questions, lambda times: rates(times * in_a) - rates(times * ~in_a), random)
    has_interval = len(set(questions[in_a])) > 1 and len(set(questions[~in_a])) > 1
    # Whole counts are summed before they are divided, so that no rate passes 1 by rounding.
    rates_a, rates_b = (
        side.astype(float) @ counts.events / counts.steps[side].sum() for side in (in_a, ~in_a)
    )
    effects = 2 * (np.arcsin(np.sqrt(rates_a)) - np.arcsin(np.sqrt(rates_b)))

    def difference(at: int, column: int) -> Difference:
        gap = resampling.estimate(draws[:, at])
        return Difference(
            feature=column,
            label=None,
            rate_a=float(rates_a[column]),
            rate_b=float(rates_b[column]),
            difference=float(rates_a[column] - rates_b[column]),
            interval=(gap.low, gap.high) if has_interval else None,
            effect_size=float(effects[column]),
            p=float(p[at]),
            q=float(q[at]),
            significant=bool(q[at] <= fdr),
        )

    found = [difference(at, column) for at, column in enumerate(tested.tolist())]
    discoveries = [row for row in found if row.significant]
    discoveries.sort(key=lambda row: (families[row.feature], -abs(row.effect_size)))
    by_question, by_length = (
        _within(counts, strata, discoveries) for strata in (questions, counts.length_bands)
    )
    return [
        replace(row, paired=paired, length_matched=length_matched)
        for row, paired, length_matched in zip(discoveries, by_question, by_length, strict=True)
    ] + sorted((row for row in found if not row.significant), key=lambda row: (row.p, -abs(row.effect_size)))
