"""Rates that are corrected for a classifier's mistakes, and its precision and recall, from an audit.

This is prediction-powered inference (arXiv 2301.09633), with the classifier's two verdicts as strata. An
audited step counts by its label. The other flagged steps count by the share of true ones among the audited
flagged steps, and likewise the steps that are not flagged. So a rate cannot leave the range from 0 to 1.
A set of steps is corrected by its own audited steps alone, since a classifier may err more in one set.

An interval has three parts: the false alarms, the misses, and the choice of questions. They are joined side
by side as the root of their squares (Zou and Donner's recovery of variances), which keeps their skew.

An audit of a rare mark may meet no miss at all. Its intervals therefore allow for a miss that it did not
meet, at the mean weight of an audited step. That is too little if the misses lie mostly among the steps that
the classifier scores lowest, which are drawn least.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ssae import resampling
from ssae.resampling import LEVEL, Estimate, RateDifferences

_UNMET = 0.5
"""How many audited steps of either label an interval allows for, beyond those met. It is Jeffreys's prior."""
_RECALLS = np.linspace(0, 1, 2001)


class AuditSample(NamedTuple):
    """Audited steps. Each array has an entry per step."""

    row: np.ndarray
    """The row that the step is counted in, such as its trace or its question."""
    flagged: np.ndarray
    """What the classifier says."""
    label: np.ndarray
    inclusion: np.ndarray
    size: np.ndarray
    """What it adds to its row: 1 in a share of steps, and its tokens in a share of tokens."""

    def where(self, chosen: np.ndarray) -> "AuditSample":
        return AuditSample(*(column[chosen] for column in self))


class Correction(NamedTuple):
    """What the rows of a set would count if all their steps were labelled."""

    events: np.ndarray
    """[rows]. Only their sum is an estimate. They are spread as the steps that are known or flagged are."""
    below: float
    """How far the rate may lie below the estimate, for the classifier's mistakes alone."""
    above: float

    def margins_against(self, other: "Correction") -> tuple[float, float]:
        """`below` and `above` for this set's rate less that of an `other`."""
        return math.hypot(self.below, other.above), math.hypot(self.above, other.below)


def _true_share(sample: AuditSample, unaudited: float) -> Estimate:
    """The share of true steps among those that `sample` stands for. Without any, it is `unaudited`."""
    weights = (1 / sample.inclusion - 1) * sample.size
    if not weights.any():
        return Estimate(unaudited, 0, 1)
    true, false, usual = weights[sample.label], weights[~sample.label], weights[weights > 0].mean()
    hits, others = (side.sum() + _UNMET * usual for side in (true, false))
    of_hits, of_others = (np.square(side).sum() + _UNMET * usual**2 for side in (true, false))
    # The beta distribution that has the mean and the variance of hits / (hits + others).
    variance = (others**2 * of_hits + hits**2 * of_others) / (hits + others) ** 4
    mean = hits / (hits + others)
    trials = mean * (1 - mean) / variance
    low, high = special.betaincinv(mean * trials, (1 - mean) * trials, [LEVEL / 2, 1 - LEVEL / 2])
    share = float(true.sum() / weights.sum())
    return Estimate(share, min(float(low), share), max(float(high), share))


class _Stratum:
    """The steps that the classifier flags, or the others. `steps` has each row's number of them."""

    def __init__(self, steps: np.ndarray, sample: AuditSample, flagged: bool) -> None:
        sample = sample.where(sample.flagged == flagged)
        self.known = np.bincount(sample.row, sample.size * sample.label, len(steps))
        """[rows]: the audited steps that are true."""
        self.unaudited = (steps - np.bincount(sample.row, sample.size, len(steps))).clip(min=0)
        self.share = share = _true_share(sample, float(flagged))
        rest = float(self.unaudited.sum())
        self.true = float(self.known.sum()) + rest * share.value
        self.below, self.above = rest * (share.value - share.low), rest * (share.high - share.value)


def correction(flagged: np.ndarray, steps: np.ndarray, sample: AuditSample) -> Correction:
    """Correct the rate of one set, from each row's number of `flagged` steps and of all its `steps`."""
    hits, misses = _Stratum(flagged, sample, True), _Stratum(steps - flagged, sample, False)
    located = hits.known + misses.known + hits.unaudited * hits.share.value
    # Misses gather in the questions in which the other true steps do. One more step stands for all the rest.
    spread = located + steps / steps.sum()
    events = located + misses.unaudited.sum() * misses.share.value * spread / spread.sum()
    below, above = np.hypot([hits.below, hits.above], [misses.below, misses.above]) / steps.sum()
    return Correction(events, float(below), float(above))


def _joined(share: Estimate, below: float, above: float) -> Estimate:
    """A share whose interval allows for one more source of error."""
    low = share.value - np.hypot(share.value - share.low, below)
    high = share.value + np.hypot(share.high - share.value, above)
    return Estimate(*np.clip([share.value, low, high], 0, 1).tolist())


def corrected_rate(flagged: np.ndarray, steps: np.ndarray, sample: AuditSample) -> Estimate:
    """The true share of steps, with its 95% interval. The rows are questions."""
    corrected = correction(flagged, steps, sample)
    rate = resampling.estimate(resampling.ratio(corrected.events, steps, is_share=True))
    return _joined(rate, corrected.below, corrected.above)


def widened(gaps: RateDifferences, below: np.ndarray, above: np.ndarray) -> RateDifferences:
    """Differences of corrected rates, with how far each may be off for the classifier's mistakes alone."""
    gap, is_audited = gaps.first - gaps.second, below + above > 0
    below, above = np.hypot(gap - gaps.low, below), np.hypot(gaps.high - gap, above)
    reach_to_zero = np.where(gap > 0, below, above).clip(min=1e-300)
    p = 2 * special.ndtr(special.ndtri(LEVEL / 2) * np.abs(gap) / reach_to_zero)
    return gaps._replace(
        low=np.where(is_audited, (gap - below).clip(min=-1), gaps.low),
        high=np.where(is_audited, (gap + above).clip(max=1), gaps.high),
        p=np.where(is_audited, np.fmax(p, gaps.p), gaps.p),
    )


def _recall(hits: _Stratum, misses: _Stratum) -> Estimate:
    """Fieller's interval: each recall r for which (1 - r) * hits - r * misses may be 0."""
    recall, rest = hits.true / (hits.true + misses.true), 1 - _RECALLS
    gap = rest * hits.true - _RECALLS * misses.true
    below = np.hypot(rest * hits.below, _RECALLS * misses.above)
    above = np.hypot(rest * hits.above, _RECALLS * misses.below)
    possible = np.append(_RECALLS[(gap - below <= 0) & (gap + above >= 0)], recall)
    return Estimate(recall, float(possible.min()), float(possible.max()))


def _on_like_steps(share: Estimate, steps: float) -> Estimate:
    """Even if all the `steps` of a share were labelled, it would come out otherwise on others like them."""
    true = share.value * steps
    low, high = special.betaincinv(true + _UNMET, steps - true + _UNMET, [LEVEL / 2, 1 - LEVEL / 2])
    return _joined(share, max(share.value - low, 0), max(high - share.value, 0))


def accuracy(
    flagged: np.ndarray, rows: np.ndarray, labels: np.ndarray, inclusion: np.ndarray
) -> tuple[Estimate | None, Estimate | None]:
    """A classifier's precision and recall on steps like those that an audit was drawn from.

    Each has a 95% interval. Precision is None if no flagged step was audited, and recall if none was true.

    Args:
        flagged: [steps]: what the classifier says of each step that could have been drawn.
        rows: [audited]: the places of the audited ones in `flagged`.
        labels: [audited].
        inclusion: [audited]: the probability that each had to be audited.
    """
    labels = np.asarray(labels, bool)
    sample = AuditSample(np.zeros(len(rows), int), flagged[rows], labels, inclusion, np.ones(len(rows)))
    return accuracy_of(int(flagged.sum()), len(flagged), sample)


def accuracy_of(flagged: float, steps: float, sample: AuditSample) -> tuple[Estimate | None, Estimate | None]:
    """As `accuracy`, from the number of `flagged` steps and of all `steps`."""
    sample = sample._replace(row=np.zeros_like(sample.row))
    hits = _Stratum(np.array([flagged]), sample, True)
    misses = _Stratum(np.array([steps - flagged]), sample, False)
    precision = recall = None
    if sample.flagged.any():
        ends = ((hits.true + reach) / flagged for reach in (0, -hits.below, hits.above))
        precision = _on_like_steps(Estimate(*ends), flagged)
    if sample.label.any():
        recall = _on_like_steps(_recall(hits, misses), hits.true + misses.true)
    return precision, recall
