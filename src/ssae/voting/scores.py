"""Scores of samples, as logarithms: the checker's, and those of the baselines."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from scipy import special

from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.probing.checker import Checker, require_checker
from ssae.probing.readings import Reading, read_chosen
from ssae.store.inputs import Inputs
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
    tokens = np.concatenate(reading.token_logprobs)
    return *(scores[name] for name in AGGREGATES), tokens.sum() / max(len(tokens), 1)


@dataclass
class Scorer:
    """Gives traces `SCORES`, by the checker in `folder` or beside the model. It loads on first use."""

    inputs: Inputs
    folder: PathLike | None = None

    @cached_property
    def checker(self) -> Checker:
        return require_checker(self.inputs, self.folder)

    def __call__(self, traces: Iterable[Trace], numbers: np.ndarray | None = None) -> np.ndarray:
        """Traces that come with their `numbers` in the inputs are looked up, if the inputs are a store."""
        checker = self.checker  # If there is none, say so before the costly reading.
        scores = np.fromiter((_scores(r, checker) for r in read_chosen(self.inputs, traces, numbers)), SCORES)
        if numbers is None or not self.inputs.is_stored:
            return scores
        return scores[numbers.argsort().argsort()]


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
