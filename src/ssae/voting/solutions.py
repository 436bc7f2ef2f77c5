"""Voting among whole solutions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict

import numpy as np

from ssae._version import __version__
from ssae.console import log
from ssae.errors import SSAEError
from ssae.traces import Trace
from ssae.voting import methods
from ssae.voting.ballots import ABSTAINS, Ballots
from ssae.voting.config import USUAL_AGGREGATE, USUAL_TAU, VoteConfig
from ssae.voting.methods import TAUS, Rule, tuned
from ssae.voting.results import Vote, Voting
from ssae.voting.samples import Samples
from ssae.voting.scores import AGGREGATES, SCORES, Scorer, author_scores, reward_scores, standardised


def _scored(ballots: Ballots, samples: Samples, scorer: Scorer) -> np.ndarray:
    """[samples] of `SCORES`, which are NaN where no vote depends on them. Copies are read once."""
    wanted = np.flatnonzero(ballots.can_change_a_vote)
    _, firsts, copy_of = np.unique(ballots.samples.text[wanted], return_index=True, return_inverse=True)
    read = np.sort(firsts)  # Pool after pool, so that the backbone can share each question.
    places = ballots.samples.place[wanted[read]]
    found = scorer(samples.traces(places), samples.numbers[places])
    scores = np.full(len(ballots.samples), np.nan, SCORES)
    scores[wanted] = found[np.searchsorted(read, firsts)[copy_of]]
    return scores


def _checker_rules(ballots: Ballots, scores: np.ndarray | None, config: VoteConfig) -> dict[str, Rule]:
    """The probe-guided vote, and the other rules that need `scores`."""
    tunes, is_scored = methods.can_tune(ballots), scores is not None
    taus = (config.tau,) if config.tau is not None else TAUS if tunes else (USUAL_TAU,)
    names = (config.aggregate,) if config.aggregate else AGGREGATES if tunes else (USUAL_AGGREGATE,)
    if scores is None:
        scores = np.broadcast_to(np.zeros(1, SCORES), len(ballots.samples))
    raw = guiding = {str(name): scores[name] for name in names}
    if config.standardise:
        guiding = {name: standardised(raw[name], ballots.samples.author) for name in raw}
    rules = {"probe-guided": tuned(ballots, guiding, taus)}
    if is_scored:
        if config.standardise:
            rules["probe-guided, raw scores"] = tuned(ballots, raw, taus)
        rules["best of k"] = tuned(ballots, guiding, None)
        rules["by log-probability"] = _baseline(ballots, {"": scores["logprob"]})
    return rules


def _baseline(ballots: Ballots, log_scores: Mapping[str, np.ndarray]) -> Rule:
    return tuned(ballots, log_scores, TAUS if methods.can_tune(ballots) else [1.0])


def _baseline_rules(ballots: Ballots, config: VoteConfig) -> dict[str, Rule]:
    """The rules that need no model."""
    log_lengths = np.log1p(ballots.samples.characters)
    by_length = {"shorter": -log_lengths} | ({"longer": log_lengths} if methods.can_tune(ballots) else {})
    rules = {"by length": _baseline(ballots, by_length)}
    if config.author:
        rules["by author"] = _baseline(ballots, {"": author_scores(ballots)})
    if config.reward:
        rewards = reward_scores(ballots, config.reward)
        rules["by reward"] = _baseline(ballots, {"": rewards})
        rules["best of k by reward"] = Rule(rewards, takes_best=True)
    return rules


def _votes(ballots: Ballots, guided: Rule, majority: Rule) -> Iterator[Vote]:
    chosen = np.stack([guided.answers(ballots), majority.answers(ballots)], 1)
    for question, gold, places in zip(ballots.questions, ballots.golds, chosen, strict=True):
        answer, majority_answer = (None if place == ABSTAINS else ballots.answers[place] for place in places)
        correct, majority_correct = (None, None) if gold is None else ballots.is_right(places).tolist()
        yield Vote(question, answer, majority_answer, gold, correct, majority_correct)


def _refuse_without_gold(config: VoteConfig) -> None:
    """Refuse the settings that would show only in the table of accuracy, which needs gold answers."""
    only_for_accuracy = {
        "--reward": config.reward,
        "--author without --standardise": config.author and not config.standardise,
        "--aggregate with --tau 0": config.aggregate and config.tau == 0,
        "--standardise with --tau 0": config.standardise and config.tau == 0,
    }
    for setting, is_given in only_for_accuracy.items():
        if is_given:
            raise SSAEError(
                f"{setting} changes no vote, only the table of accuracy, and the data has no gold answers. "
                "Name them with --gold-field, or leave it out."
            )


def vote_on(numbered: Iterable[tuple[int, Trace]], config: VoteConfig, scorer: Scorer) -> Voting:
    """Vote in each pool of the numbered traces. `scorer` is used only if some vote depends on the scores."""
    if config.standardise and not config.author:
        raise SSAEError("--standardise needs --author, the field that says who wrote each sample.")
    samples = Samples(numbered, config)
    ballots = Ballots(samples)
    if not len(ballots.samples):
        raise SSAEError("The data has no solutions. Write some with `ssae sample`, or give --llm.")
    if ballots.sizes.max() == 1:
        log.warning("Every question has one solution, so there is nothing to vote on.")
    if samples.cut_off:
        log.warning("Samples that were cut off, and so abstain and count as not right: %d.", samples.cut_off)
    baselines = _baseline_rules(ballots, config)
    if not ballots.has_gold.any():
        _refuse_without_gold(config)
    # Under a tau of 0, these two settings still shape `best of k`.
    uses_scores = config.tau != 0 or config.aggregate or config.standardise
    if not (needs_scores := uses_scores and ballots.is_contested.any()):
        log.info("No vote depends on the scores, so no model or checker is used.")
    scores = _scored(ballots, samples, scorer) if needs_scores else None
    majority = Rule(np.zeros(len(ballots.samples)))
    rules = {"majority": majority} | _checker_rules(ballots, scores, config) | baselines
    return Voting(
        model=scorer.checker.model if needs_scores else None,
        settings=asdict(config),
        ssae_version=__version__,
        scored=int(ballots.can_change_a_vote.sum()) if needs_scores else 0,
        accuracy=methods.accuracy(ballots, rules),
        votes=tuple(_votes(ballots, rules["probe-guided"], majority)),
        cut_off=samples.cut_off,
    )
