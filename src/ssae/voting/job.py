"""`vote` on whole solutions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ssae._version import __version__
from ssae.console import log
from ssae.errors import SSAEError
from ssae.model.base import SSAE
from ssae.probing.checker import Checker
from ssae.store.states import StateSource
from ssae.traces import Trace
from ssae.voting import methods, scores
from ssae.voting.ballots import ABSTAINS, Ballots, pools_of
from ssae.voting.config import USUAL_AGGREGATE, USUAL_TAU, VoteConfig
from ssae.voting.methods import Rule
from ssae.voting.results import Vote, Voting


class Scorer(NamedTuple):
    model: SSAE
    checker: Checker
    states: StateSource

    def __call__(self, traces: Sequence[Trace]) -> dict[str, np.ndarray]:
        return scores.read_scores(traces, *self)


def _votes(ballots: Ballots, guided: Rule, majority: Rule) -> tuple[Vote, ...]:
    chosen = np.stack([rule.answers(ballots) for rule in (guided, majority)], 1)
    votes = []
    for pool, groups, are_right in zip(ballots.pools, chosen, ballots.is_right(chosen).tolist(), strict=True):
        answer, usual = (None if group == ABSTAINS else pool.answers[group] for group in groups)
        correct, usual_correct = (None, None) if pool.gold is None else are_right
        votes.append(Vote(pool.question, answer, usual, pool.gold, correct, usual_correct))
    return tuple(votes)


def _read(ballots: Ballots, wanted: np.ndarray, scorer: Scorer | None) -> dict[str, np.ndarray]:
    found = {name: np.full(wanted.shape, np.nan) for name in (*scores.AGGREGATES, "logprob")}
    if scorer:
        samples = [ballots.pools[pool].samples[sample] for pool, sample in np.argwhere(wanted)]
        for name, values in scorer(samples).items():
            found[name][wanted] = values
    return found


def vote_on(traces: Iterable[Trace], config: VoteConfig, open_scorer: Callable[[], Scorer]) -> Voting:
    """`open_scorer` is called only if some vote depends on the scores."""
    if config.standardise and not config.author:
        raise SSAEError("--standardise needs --author, the field that says who wrote each sample.")
    ballots = Ballots(pools_of(traces))
    if not ballots.present.any():
        raise SSAEError("The data has no solutions. Write some with `ssae sample`, or give --llm.")
    if ballots.present.shape[1] == 1:
        log.warning("Every question has one solution, so there is nothing to vote on.")
    authors = scores.authors_of(ballots, config.author) if config.author else None
    rewards = scores.rewards_of(ballots, config.reward) if config.reward else None
    wanted = scores.to_score(ballots) & (config.tau != 0)
    scorer = open_scorer() if wanted.any() else None
    found = _read(ballots, wanted, scorer)

    tunes = methods.can_tune(ballots)
    taus = (config.tau,) if config.tau is not None else methods.TAUS if tunes else (USUAL_TAU,)
    names = (config.aggregate,) if config.aggregate else scores.AGGREGATES if tunes else (USUAL_AGGREGATE,)
    raw = guiding = {str(name): found[name] for name in names}
    if authors is not None and config.standardise:
        guiding = {name: scores.standardised(own, authors) for name, own in raw.items()}
    rules = {"majority": Rule(np.zeros(wanted.shape), np.zeros(len(wanted)))}
    rules["probe-guided"] = methods.tuned(ballots, guiding, taus)
    baselines = {}
    if scorer:
        if config.standardise:
            rules["probe-guided, raw scores"] = methods.tuned(ballots, raw, taus)
        rules["best of k"] = methods.tuned(ballots, guiding, None)
        baselines["by log-probability"] = {"": found["logprob"]}
    lengths = [
        sum(len(step.text) for step in trace.steps) for pool in ballots.pools for trace in pool.samples
    ]
    logs = np.log1p(ballots.spread(lengths))
    baselines["by length"] = {"shorter": -logs} | ({"longer": logs} if tunes else {})
    if authors is not None:
        baselines["by author"] = {"": scores.author_scores(ballots, authors)}
    if rewards is not None:
        baselines["by reward"] = {"": rewards}
    rules |= {
        name: methods.tuned(ballots, own, methods.TAUS if tunes else [1.0]) for name, own in baselines.items()
    }
    if rewards is not None:
        rules["best of k by reward"] = Rule(rewards, None)
    return Voting(
        model=scorer.checker.model if scorer else None,
        settings=asdict(config),
        ssae_version=__version__,
        scored=int(wanted.sum()),
        accuracy=methods.accuracy(ballots, rules),
        votes=_votes(ballots, rules["probe-guided"], rules["majority"]),
    )
