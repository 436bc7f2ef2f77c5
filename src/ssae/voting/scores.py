"""A score for each sample, as a logarithm [pools, samples]. NaN where no vote depends on it."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
from scipy import special

from ssae.errors import SSAEError
from ssae.model.base import SSAE
from ssae.probing.checker import Checker
from ssae.probing.readings import read_traces
from ssae.store.inputs import Inputs
from ssae.store.states import StateSource
from ssae.traces import FOLDS, Trace
from ssae.voting.ballots import ABSTAINS, Ballots
from ssae.voting.config import Aggregate

AGGREGATES: tuple[Aggregate, ...] = get_args(Aggregate)

_OF_LOGS: dict[Aggregate, Callable[[np.ndarray], Any]] = {
    "mean": lambda logs: special.logsumexp(logs) - np.log(len(logs)),
    "min": np.min,
    "last": lambda logs: logs[-1],
    "product": np.sum,
}


def to_score(ballots: Ballots) -> np.ndarray:
    """[pools, samples]: those that give an answer, in pools with several answers."""
    return (ballots.groups != ABSTAINS) & ballots.is_open[:, None]


def read_scores(
    traces: Sequence[Trace], model: SSAE, checker: Checker, states: StateSource
) -> dict[str, np.ndarray]:
    """[traces] for each aggregate, and `logprob`: the backbone's mean per token. Copies are read once."""
    keys = [(trace.question, *(step.text for step in trace.steps)) for trace in traces]
    distinct, found = dict(zip(keys, traces, strict=True)), {}
    for key, own in zip(
        distinct, read_traces(Inputs.of(model, list(distinct.values()), states)), strict=True
    ):
        logs = special.log_expit(checker.probe_for(own.trace.question).logits(own.codes, own.signals))
        tokens = max(sum(map(len, own.tokens)), 1)
        found[key] = [*(_OF_LOGS[name](logs) for name in AGGREGATES), own.logprobs.sum() / tokens]
    return dict(zip((*AGGREGATES, "logprob"), np.array([found[key] for key in keys]).T, strict=True))


def field_of(ballots: Ballots, name: str, flag: str) -> list[Any]:
    samples = [trace for pool in ballots.pools for trace in pool.samples]
    if all(trace.metadata.get(name) is None for trace in samples):
        known = ", ".join(sorted({own for trace in samples for own in trace.metadata})) or "none"
        raise SSAEError(f"{flag} is {name!r}, but no sample has that field. Their fields: {known}.")
    return [trace.metadata.get(name) for trace in samples]


def authors_of(ballots: Ballots, fields: Sequence[str]) -> np.ndarray:
    """[pools, samples]: numbered from 0, and -1 for padding."""
    names = [repr(own) for own in zip(*(field_of(ballots, name, "--author") for name in fields), strict=True)]
    return ballots.spread(np.unique(names, return_inverse=True)[1].tolist(), -1).astype(int)


def rewards_of(ballots: Ballots, name: str) -> np.ndarray:
    """In units of their spread, since reward models differ in scale. Of a list, the last counts."""
    given = [own[-1] if isinstance(own, list) and own else own for own in field_of(ballots, name, "--reward")]
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.full(len(given), np.nan)
    if not np.isfinite(values).all():
        raise SSAEError(f"--reward is {name!r}, but that field is not a number in every sample.")
    return ballots.spread(((values - values.mean()) / (values.std() or 1)).tolist())


def standardised(scores: np.ndarray, authors: np.ndarray) -> np.ndarray:
    """Each author's scores, with the mean and the spread of all."""
    known, result = ~np.isnan(scores), scores.copy()
    for author in np.unique(authors[known]):
        own = scores[rows := known & (authors == author)]
        result[rows] = (own - own.mean()) / (own.std() or 1) * scores[known].std() + scores[known].mean()
    return result


def author_scores(ballots: Ballots, authors: np.ndarray) -> np.ndarray:
    """How often a sample's author is right on the questions of the other folds."""
    scores, is_right = np.full(authors.shape, np.nan), ballots.is_right(ballots.groups)
    for fold in range(FOLDS):
        seen = ballots.present & (ballots.has_gold & (ballots.folds != fold))[:, None]
        hits, tries = (
            np.bincount(authors[own], minlength=authors.max() + 1) for own in (seen & is_right, seen)
        )
        scores[ballots.folds == fold] = np.log((hits + 1) / (tries + 2))[authors[ballots.folds == fold]]
    return scores
