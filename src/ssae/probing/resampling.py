"""Figures with intervals. Steps of one question are not independent, so questions are what is resampled."""

from collections.abc import Callable

import numpy as np

from ssae.probing.results import Estimate

_DRAWS, _DRAWS_AT_ONCE = 1000, 50

Metric = Callable[[np.ndarray], np.ndarray]
"""From how often each row counts [draws, rows] to a figure for each draw."""


class Resampling:
    """The same draws for every metric, so that differences between metrics are paired."""

    def __init__(self, questions: np.ndarray) -> None:
        distinct, self._question = np.unique(questions, return_inverse=True)
        self.questions = count = len(distinct)
        drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
        self._counts = np.vstack([np.ones(count), drawn]).astype(np.float32)

    def draws(self, metric: Metric) -> np.ndarray:
        """The figure itself, then that of each draw. A draw that lacks a class gives NaN."""
        firsts = range(0, len(self._counts), _DRAWS_AT_ONCE)
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.concatenate(
                [metric(self._counts[n : n + _DRAWS_AT_ONCE, self._question]) for n in firsts]
            )


def estimate(draws: np.ndarray) -> Estimate:
    return Estimate(float(draws[0]), *np.nanpercentile(draws, [2.5, 97.5]).tolist())


def mean(values: np.ndarray, among: np.ndarray | None = None) -> Metric:
    counted = np.ones(len(values)) if among is None else among.astype(float)
    return lambda counts: counts @ (values * counted) / (counts @ counted)


def balanced_accuracy(truth: np.ndarray, said: np.ndarray) -> Metric:
    classes = (truth[:, None] == np.unique(truth)).astype(float)
    hits = classes * (truth == said)[:, None]
    return lambda counts: np.nanmean(counts @ hits / (counts @ classes), 1)


def auroc(truth: np.ndarray, scores: np.ndarray) -> Metric:
    """Equal scores count half."""
    order = np.argsort(scores, kind="stable")
    starts = np.unique(scores[order], return_index=True)[1]
    is_positive = truth[order] == 1

    def metric(counts: np.ndarray) -> np.ndarray:
        counts = counts[:, order].astype(float)
        positives, negatives = (
            np.add.reduceat(counts * own, starts, 1) for own in (is_positive, ~is_positive)
        )
        below = negatives.cumsum(1) - negatives / 2
        return (positives * below).sum(1) / (positives.sum(1) * negatives.sum(1))

    return metric
