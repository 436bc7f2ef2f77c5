"""Scores of samples, as logarithms: the checker's, and those of the baselines."""

from collections.abc import Iterable
from typing import NamedTuple, get_args

import numpy as np
from scipy import special

from ssae.errors import SSAEError
from ssae.model.base import SSAE
from ssae.probing.checker import Checker
from ssae.probing.readings import Reading, read_traces
from ssae.store.inputs import Inputs
from ssae.store.states import StateSource
from ssae.traces import FOLDS, Trace
from ssae.voting.ballots import Ballots
from ssae.voting.config import Aggregate

AGGREGATES: tuple[Aggregate, ...] = get_args(Aggregate)
SCORES = np.dtype([(name, float) for name in (*AGGREGATES, "logprob")])
"""A solution's score under each aggregate, and the backbone's mean log-probability of its tokens."""


def _scores(reading: Reading, checker: Checker) -> tuple[float, ...]:
    logs = special.log_expit(checker.probe_for(reading.trace.question).logits(reading.codes, reading.signals))
    scores = {
        "mean": np.logaddexp.reduce(logs) - np.log(len(logs)),
        "min": logs.min(),
        "last": logs[-1],
        "product": logs.sum(),
    }
    tokens = max(sum(map(len, reading.tokens)), 1)
    return *(scores[name] for name in AGGREGATES), reading.logprobs.sum() / tokens


class Scorer(NamedTuple):
    """Reads traces with the model, and gives their `SCORES`."""

    model: SSAE
    checker: Checker
    states: StateSource

    def __call__(self, traces: Iterable[Trace]) -> np.ndarray:
        readings = read_traces(Inputs.read_by(self.states, traces))
        return np.fromiter((_scores(reading, self.checker) for reading in readings), SCORES)


def reward_scores(ballots: Ballots, field: str) -> np.ndarray:
    """The rewards in units of their spread, because reward models differ in scale."""
    rewards = ballots.samples.reward
    if not np.isfinite(rewards).all():
        raise SSAEError(f"--reward is {field!r}, but that field is not a number in every sample.")
    return (rewards - rewards.mean()) / (rewards.std() or 1)


def standardised(scores: np.ndarray, authors: np.ndarray) -> np.ndarray:
    """Give each author's scores the mean and the spread of all scores. NaN stays NaN."""
    known, result = ~np.isnan(scores), scores.copy()
    for author in np.unique(authors[known]):
        rows = known & (authors == author)
        deviations = (scores[rows] - scores[rows].mean()) / (scores[rows].std() or 1)
        result[rows] = deviations * scores[known].std() + scores[known].mean()
    return result


def author_scores(ballots: Ballots) -> np.ndarray:
    """How often each sample's author is right on the questions of the other folds, by Laplace's rule."""
    authors, pools = ballots.samples.author, ballots.samples.pool
    scores, is_right = np.empty(len(authors)), ballots.is_right(ballots.samples.answer)
    for fold in range(FOLDS):
        in_fold = (ballots.folds == fold)[pools]
        seen = ballots.has_gold[pools] & ~in_fold
        hits, tries = np.bincount(authors, seen & is_right), np.bincount(authors, seen)
        scores[in_fold] = np.log((hits + 1) / (tries + 2))[authors[in_fold]]
    return scores
