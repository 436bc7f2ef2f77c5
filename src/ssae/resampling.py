"""Intervals, permutation tests and false-discovery control.

Steps and traces of one question are not independent, so it is questions that are resampled. A row is whatever
the caller counts: a step, a trace or a question. Draws are made a few at a time and are not kept, so memory
does not grow with draws times rows. For very many steps, sum them by trace or by question first.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse, stats

DRAWS = 1000
_MOST_DRAWS_AT_ONCE = 100
_MOST_CELLS_AT_ONCE = 2**17
"""Draws times rows in one batch, which keeps each of its arrays within 1 MB."""
_LEAST_SPREAD = 1e-7
"""A statistic that varies less than this between draws is a constant with float32 rounding errors."""

Metric = Callable[[np.ndarray], np.ndarray]
"""Takes how often each row counts, [draws, rows], and gives figures: [draws] or [draws, n]."""
Seed = int | np.random.Generator
Name = TypeVar("Name")


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, from resampling questions."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def _batch_sizes(rows: int) -> Iterator[int]:
    size = min(max(_MOST_CELLS_AT_ONCE // rows, 1), _MOST_DRAWS_AT_ONCE)
    return (min(size, DRAWS - first) for first in range(0, DRAWS, size))


def _row_counts(questions: np.ndarray, seed: Seed) -> Iterator[np.ndarray]:
    """Yield batches of [draws, rows]. The first is the data itself, in which each row counts once."""
    distinct, question_of_row = np.unique(questions, return_inverse=True)
    random, probabilities = np.random.default_rng(seed), np.full(len(distinct), 1 / len(distinct))
    yield np.ones((1, len(questions)), np.float32)
    for size in _batch_sizes(len(questions)):
        yield random.multinomial(len(distinct), probabilities, size).astype(np.float32)[:, question_of_row]


def bootstrap_each(
    questions: np.ndarray, metrics: Mapping[Name, Metric], seed: Seed = 0
) -> dict[Name, np.ndarray]:
    """Compute each metric on the data, and then on `DRAWS` resamplings of its questions.

    All metrics see the same draws, so the difference between two results is paired.

    Args:
        questions: Each row's question, as a number or a hash.
        metrics: The metrics, by any names.
        seed: The seed of the draws.

    Returns:
        For each name, [1 + DRAWS] or [1 + DRAWS, n]. A draw that lacks a class or a set gives NaN.
    """
    batches: dict[Name, list[np.ndarray]] = {name: [] for name in metrics}
    with np.errstate(invalid="ignore", divide="ignore"):
        for counts in _row_counts(questions, seed):
            for name, metric in metrics.items():
                batches[name].append(metric(counts))
    return {name: np.concatenate(figures) for name, figures in batches.items()}


def bootstrap(questions: np.ndarray, metric: Metric, seed: Seed = 0) -> np.ndarray:
    """Do as `bootstrap_each` does, for one metric."""
    return bootstrap_each(questions, {"": metric}, seed)[""]


def estimate(draws: np.ndarray) -> Estimate:
    """Turn the [1 + DRAWS] figures of `bootstrap` into the figure and its interval."""
    return Estimate(float(draws[0]), *np.nanpercentile(draws, [2.5, 97.5]).tolist())


def mean(values: np.ndarray, among: np.ndarray | None = None) -> Metric:
    """The mean of `values` over all rows, or over those where `among` is true."""
    counted = np.ones(len(values)) if among is None else among.astype(float)
    return lambda counts: counts @ (values * counted) / (counts @ counted)


def rates(events: np.ndarray | sparse.csr_array, steps: np.ndarray) -> Metric:
    """Events per step, from each row's count of n kinds of event, [rows, n], and of steps, [rows]."""
    return lambda counts: (counts / (counts @ steps)[:, None]) @ events


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """The mean over classes of the share of their rows that are predicted rightly."""
    classes = (truth[:, None] == np.unique(truth)).astype(float)
    hits = classes * (truth == predicted)[:, None]
    return lambda counts: np.nanmean(counts @ hits / (counts @ classes), 1)


def auroc(truth: np.ndarray, scores: np.ndarray) -> Metric:
    """How often a row whose truth is 1 scores above one whose truth is 0. Equal scores count half."""
    order = np.argsort(scores, kind="stable")
    tie_starts = np.unique(scores[order], return_index=True)[1]
    is_positive = truth[order] == 1

    def metric(counts: np.ndarray) -> np.ndarray:
        counts = counts[:, order].astype(float)
        positives = np.add.reduceat(counts * is_positive, tie_starts, 1)
        negatives = np.add.reduceat(counts * ~is_positive, tie_starts, 1)
        negatives_below = negatives.cumsum(1) - negatives / 2
        return (positives * negatives_below).sum(1) / (positives.sum(1) * negatives.sum(1))

    return metric


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between the probabilities and the share of true labels, in ten bins of equal size."""
    bins = np.array_split(np.argsort(probabilities, kind="stable"), min(10, len(labels)))
    return float(np.mean([abs(probabilities[rows].mean() - labels[rows].mean()) for rows in bins]))


def _relabellings(questions: np.ndarray, in_first: np.ndarray, seed: Seed) -> Iterator[np.ndarray]:
    """Yield batches of [draws, rows]: which rows might have been in the first set, if the sets were alike.

    A question with rows in both sets shuffles its rows between them. The other questions move as wholes.
    """
    random = np.random.default_rng(seed)
    questions = np.unique(questions, return_inverse=True)[1]
    share_in_first = np.bincount(questions, in_first) / np.bincount(questions)
    in_one_set = share_in_first % 1 == 0
    by_question = questions.argsort(kind="stable")
    for size in _batch_sizes(len(questions)):
        shuffled = np.empty((size, len(questions)), bool)
        shuffled[:, by_question] = in_first[(questions + random.random(shuffled.shape)).argsort(1)]
        moved = np.tile(share_in_first == 1, (size, 1))
        moved[:, in_one_set] = random.permuted(moved[:, in_one_set], axis=1)
        yield np.where(in_one_set[questions], moved[:, questions], shuffled)


def permutation_p_values(
    questions: np.ndarray,
    in_first: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    seed: Seed = 0,
) -> np.ndarray:
    """Test whether two sets of rows differ in each of n statistics, and return the [n] two-sided p-values.

    Each statistic is standardised and the draws of all are pooled, because one statistic's thousand draws
    could give no p-value small enough to survive a correction for a thousand tests.

    Args:
        questions: Each row's question, as a number or a hash.
        in_first: Whether each row is in the first set. The others are in the second.
        statistic: Takes such memberships, [draws, rows], and gives the sets' differences, [draws, n].
        seed: The seed of the draws.
    """
    drawn = map(statistic, _relabellings(questions, in_first, seed))
    differences = np.concatenate([statistic(in_first[None]), *drawn])
    spread = differences.std(0)
    scores = np.abs(differences - differences.mean(0)) / np.where(spread > _LEAST_SPREAD, spread, np.inf)
    scores = scores.round(4)  # Draws that are equal but for rounding must tie.
    pooled = np.sort(scores.ravel())
    by_all = 1 - np.searchsorted(pooled, scores[0]) / len(pooled)
    # The draws of a rare event have longer tails than the pool has, and then they decide.
    by_itself = (scores[1:] >= scores[0]).mean(0)
    return np.maximum(by_all, by_itself)


def q_values(p_values: np.ndarray) -> np.ndarray:
    """The lowest false discovery rate at which each test is a discovery, by Benjamini and Hochberg."""
    return stats.false_discovery_control(p_values)
