"""Scores of samples, as logarithms: the checker's, and those of the baselines."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
from scipy import special

from ssae.checking.checker.checker import Checker, require_checker
from ssae.checking.checker.concerns import concerns_of
from ssae.checking.checker.solution_probe import SolutionProbe, inputs_of, with_steps
from ssae.checking.steps.readings import TraceReading, read_chosen
from ssae.checking.voting.ballots import Ballots
from ssae.checking.voting.vote_config import Aggregate, OfSteps
from ssae.console import progress
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS, Trace

OF_STEPS: tuple[Aggregate, ...] = get_args(OfSteps)
AGGREGATES: tuple[Aggregate, ...] = get_args(Aggregate)
SCORES = np.dtype([(name, float) for name in (*AGGREGATES, "logprob")])
"""A solution's score under each aggregate, and the backbone's mean log-probability of its tokens."""
_LEAST_WEIGHT = 0.4
"""Of a whole solution. A wrong solution often has the right answer, so no score should silence it."""


def _log_weight(probe: SolutionProbe, inputs: np.ndarray) -> float:
    return float(np.log(_LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * special.expit(1 - probe.score(inputs))))


def _of_solution(trace: Trace, checker: Checker, logits: np.ndarray | None) -> dict[str, float]:
    """There are none for a trace that is unlike those that the checker learned from."""
    solutions = checker.probe_for(trace.question).solutions
    if solutions is None or checker.unfamiliar(trace):
        return {}
    inputs = inputs_of(trace, concerns_of(trace))
    in_full = {} if logits is None else {"solution": _log_weight(solutions.probe, with_steps(inputs, logits))}
    return in_full | {"concerns": _log_weight(solutions.by_text, inputs)}


def _scores(reading: TraceReading, checker: Checker) -> dict[str, float]:
    logits = checker.probe_for(reading.trace.question).logits(reading.codes, reading.signals)
    logs, tokens = special.log_expit(logits), np.concatenate(reading.token_logprobs or [np.array([np.nan])])
    return _of_solution(reading.trace, checker, logits) | {
        "mean": np.logaddexp.reduce(logs) - np.log(len(logs)),
        "min": logs.min(),
        "last": logs[-1],
        "product": logs.sum(),
        "logprob": tokens.sum() / max(len(tokens), 1),
    }


def _table(rows: Iterable[dict[str, float]]) -> np.ndarray:
    return np.fromiter((tuple(row.get(name, np.nan) for name in SCORES.names or ()) for row in rows), SCORES)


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
        readings = read_chosen(self.inputs, traces, numbers, checker.reads_logprobs)
        scores = _table(_scores(reading, checker) for reading in readings)
        if numbers is None or not self.inputs.is_stored:
            return scores
        return scores[numbers.argsort().argsort()]

    def by_text(self, traces: Iterable[Trace], numbers: np.ndarray) -> np.ndarray:
        """Only the score `concerns`, for which the backbone reads nothing. The others are NaN."""
        checker, rows = self.checker, []
        with progress("Scoring samples", len(numbers)) as advance:
            for trace in traces:
                rows.append(_of_solution(trace, checker, None))
                advance(1)
        return _table(rows)


def where_familiar(scores: np.ndarray, ballots: Ballots) -> np.ndarray:
    """Fill the gaps that unfamiliar samples leave with their pool's mean. Where most are unfamiliar, the pool
    loses all its scores, and so is left to the majority."""
    voters, pools = ballots.can_change_a_vote, ballots.samples.pool
    counts = ballots.count(is_scored := voters & ~np.isnan(scores))
    means = np.bincount(pools[is_scored], scores[is_scored], len(ballots)) / counts.clip(1)
    is_kept = voters & (2 * counts >= ballots.count(voters))[pools]
    return np.where(is_kept, np.where(is_scored, scores, means[pools]), np.nan)


def reward_scores(ballots: Ballots, field: str) -> np.ndarray:
    """The rewards in units of their spread, because reward models differ in scale."""
    rewards = ballots.samples.reward
    if not np.isfinite(rewards).all():
        raise SSAEError(f"{flag('reward')} is {field!r}, but that field is not a number in every sample.")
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
