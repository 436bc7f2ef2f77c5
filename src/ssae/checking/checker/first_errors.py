"""From the scores of a trace's steps to its first wrong step, and how often that is the labelled one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ssae import resampling
from ssae.checking.probes.probing import FirstErrors

NONE = -1
SOMEWHERE = np.inf
"""The first wrong step of a trace that is known to be wrong, and no more."""


class Suspect(NamedTuple):
    """The likeliest first wrong step."""

    step: int
    odds: float
    """The log-odds of that against there being none."""
    share: float
    """Its probability of being the first wrong step, if there is one."""


def suspect(logits: np.ndarray) -> Suspect:
    """Find the likeliest first wrong step, from each step's log-odds of being right.

    A step is the first wrong one if all before it are right and it is not.
    """
    right, wrong = -np.logaddexp(0, -logits), -np.logaddexp(0, logits)
    odds = wrong - np.cumsum(right[::-1])[::-1]
    return Suspect(int(odds.argmax()), float(odds.max()), float(1 / np.exp(odds - odds.max()).sum()))


def labelled_error(labels: np.ndarray) -> float:
    """The first step labelled 0; NONE if all are labelled 1; else NaN, for unknown."""
    return int(np.argmax(labels == 0)) if (labels == 0).any() else NONE if (labels == 1).all() else np.nan


def _f1(wrong_accuracy: np.ndarray, right_accuracy: np.ndarray) -> np.ndarray:
    """ProcessBench's F1: the harmonic mean of two accuracies, not of precision and recall."""
    return 2 * wrong_accuracy * right_accuracy / np.maximum(wrong_accuracy + right_accuracy, 1e-12)


def best_threshold(suspects: Sequence[Suspect], truths: np.ndarray) -> float:
    """The odds above which naming the suspect gives the best F1. The curve is smoothed, since it is noisy."""
    steps, odds, shares = np.array(suspects, float).reshape(-1, 3).T
    is_wrong, is_right = truths >= 0, truths == NONE
    if not is_wrong.any() or not is_right.any():
        return 0.0
    known = odds[is_wrong | is_right]
    bounds = np.quantile(known, np.linspace(0, 1, 201))
    # [bounds, traces]: a soft step, a tenth of the spread wide, in place of odds > bound.
    named = (1 + np.tanh((odds - bounds[:, None]) / (0.1 * known.std() + 1e-9))) / 2
    hits = np.where(truths == SOMEWHERE, shares, steps == truths)
    f1 = _f1((named * hits)[:, is_wrong].mean(1), 1 - named[:, is_right].mean(1))
    return float(bounds[f1.argmax()])


def score_errors(named: np.ndarray, truths: np.ndarray, questions: np.ndarray) -> FirstErrors | None:
    """Score the step that is `named` in each trace, if some traces are known to be wrong and some right."""
    known = np.isfinite(truths)
    hits, is_wrong = (named == truths)[known], truths[known] >= 0
    if is_wrong.all() or not is_wrong.any():
        return None
    on_wrong, on_right = resampling.mean(hits, is_wrong), resampling.mean(hits, ~is_wrong)
    f1 = resampling.of_classes(lambda counts: _f1(on_wrong.of(counts), on_right.of(counts)), is_wrong)
    return FirstErrors(
        f1=resampling.estimate(100 * resampling.jackknife(questions[known], f1)),
        wrong_accuracy=float(100 * hits[is_wrong].mean()),
        right_accuracy=float(100 * hits[~is_wrong].mean()),
        wrong=int(is_wrong.sum()),
        right=int((~is_wrong).sum()),
    )
