"""Which features are active more often in one set of traces than in another, beyond chance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

_DRAWS, _DRAWS_AT_ONCE = 1000, 100
_LEAST_TRACES = 3


@dataclass(frozen=True)
class Difference:
    feature: int
    label: str | None
    rate_a: float
    """The share of the first set's steps in which it is active."""
    rate_b: float
    difference: float
    """`rate_a` less `rate_b`."""
    interval: tuple[float, float] | None
    """95%, from resampling questions. None if a set has one question."""
    effect_size: float
    """Cohen's h."""
    p: float
    q: float
    """The lowest false discovery rate at which it is a discovery."""
    significant: bool


@dataclass(frozen=True)
class Counts:
    """A row per trace."""

    active: sparse.csr_array
    """[traces, features]: the steps in which each is active."""
    steps: np.ndarray
    questions: np.ndarray
    """Numbered from 0."""
    in_a: np.ndarray

    def gaps(self, in_a: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """[draws, traces] of membership to [draws, features] of differences in rate; NaN for an empty set."""
        a, b = (np.asarray(own * weights, np.float32) for own in (in_a, ~in_a))
        with np.errstate(invalid="ignore"):
            return (a / (a @ self.steps)[:, None] - b / (b @ self.steps)[:, None]) @ self.active


def _relabelled(counts: Counts, random: np.random.Generator) -> np.ndarray:
    """[draws, traces]: the sets as they might have fallen if they did not differ.

    Where a question has traces in both sets, its traces swap sets. The other questions swap as wholes.
    """
    questions, in_a = counts.questions, counts.in_a
    shares = np.bincount(questions, in_a) / np.bincount(questions)
    pure = np.flatnonzero(shares % 1 == 0)
    order = questions.argsort(kind="stable")
    drawn = np.empty((_DRAWS_AT_ONCE, len(in_a)), bool)
    drawn[:, order] = in_a[(questions + random.random(drawn.shape)).argsort(1)]
    whole = np.zeros((_DRAWS_AT_ONCE, len(shares)), bool)
    whole[:, pure] = random.permuted(np.tile(shares[pure] == 1, (_DRAWS_AT_ONCE, 1)), axis=1)
    return np.where(np.isin(questions, pure), whole[:, questions], drawn)


def p_values(counts: Counts, random: np.random.Generator) -> np.ndarray:
    """A permutation test. Each feature is standardised and the draws of all are pooled, since one feature's
    thousand draws could give no p small enough to survive a correction for a thousand features."""
    drawn = [counts.gaps(_relabelled(counts, random)) for _ in range(_DRAWS // _DRAWS_AT_ONCE)]
    gaps = np.concatenate([counts.gaps(counts.in_a[None]), *drawn])
    spread = gaps.std(0)
    scores = (np.abs(gaps - gaps.mean(0)) / np.where(spread > 1e-7, spread, np.inf)).round(4)
    pooled = np.sort(scores.ravel())
    by_all = 1 - np.searchsorted(pooled, scores[0]) / len(pooled)
    # A rare feature's draws have longer tails than the pool's, and say so.
    by_itself = (scores[1:] >= scores[0]).mean(0)
    return np.maximum(by_all, by_itself)


def _intervals(counts: Counts, random: np.random.Generator) -> np.ndarray:
    """[features, 2]."""
    questions = counts.questions.max() + 1
    draws = (
        random.multinomial(questions, np.full(questions, 1 / questions), _DRAWS_AT_ONCE)
        for _ in range(_DRAWS // _DRAWS_AT_ONCE)
    )
    gaps = np.concatenate([counts.gaps(counts.in_a[None], own[:, counts.questions]) for own in draws])
    return np.quantile(gaps[~np.isnan(gaps).any(1)], (0.025, 0.975), axis=0).T


def differences(counts: Counts, fdr: float, labels: Callable[[int], str | None]) -> list[Difference]:
    tested = np.flatnonzero(np.diff(counts.active.tocsc().indptr) >= _LEAST_TRACES)
    if not len(tested):
        return []
    counts = Counts(counts.active[:, tested], counts.steps, counts.questions, counts.in_a)
    random, sets = np.random.default_rng(0), (counts.in_a, ~counts.in_a)
    p, intervals = p_values(counts, random), _intervals(counts, random).tolist()
    q = stats.false_discovery_control(p)
    several = all(len(set(counts.questions[own])) > 1 for own in sets)
    a, b = (own.astype(float) @ counts.active / counts.steps[own].sum() for own in sets)
    effects = 2 * (np.arcsin(np.sqrt(a)) - np.arcsin(np.sqrt(b)))
    found = [
        Difference(n, labels(n), a, b, a - b, (low, high) if several else None, effect, p, q, q <= fdr)
        for (n, a, b, effect, p, q), (low, high) in zip(
            zip(*(column.tolist() for column in (tested, a, b, effects, p, q)), strict=True),
            intervals,
            strict=True,
        )
    ]
    return sorted(
        found, key=lambda own: (not own.significant, 0 if own.significant else own.p, -abs(own.effect_size))
    )
