"""Voting among whole solutions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ssae._version import __version__
from ssae.checking.checker.checker import Checker
from ssae.checking.voting import methods
from ssae.checking.voting.ballots import ABSTAINS, Ballots
from ssae.checking.voting.methods import TAUS, Option, Rule, tuned
from ssae.checking.voting.samples import Samples
from ssae.checking.voting.scores import (
    AGGREGATES,
    OF_STEPS,
    SCORES,
    Scorer,
    author_scores,
    reward_scores,
    standardised,
    where_familiar,
)
from ssae.checking.voting.trust import UNFAMILIAR, default_tau
from ssae.checking.voting.vote_config import USUAL_AGGREGATE, USUAL_TAU, VoteConfig
from ssae.checking.voting.votes import Vote, Voting
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.traces import Trace


def _usual(checker: Checker, config: VoteConfig, tunes: bool) -> tuple[Option, str | None]:
    """The weights that hold unless gold answers speak against them, and what the user should know of them."""
    if config.aggregate not in (None, *OF_STEPS) and checker.probe.solutions is None:
        raise SSAEError(
            f"{flag('aggregate', config.aggregate)} needs a checker of whole solutions. Run `ssae probe` "
            "again."
        )
    name = config.aggregate or checker.votes_by or USUAL_AGGREGATE
    if config.tau is not None or config.aggregate:
        return Option(name, USUAL_TAU if config.tau is None else config.tau), None
    tau, note = default_tau(checker, tunes)
    return Option(name, tau), note


def _scored(
    ballots: Ballots, samples: Samples, score: Callable[[Iterable[Trace], np.ndarray], np.ndarray]
) -> np.ndarray:
    """[samples] of `SCORES`, which are NaN where no vote depends on them. Copies are read once."""
    wanted = np.flatnonzero(ballots.can_change_a_vote)
    _, firsts, copy_of = np.unique(ballots.samples.text[wanted], return_index=True, return_inverse=True)
    read = np.sort(firsts)  # Pool after pool, so that the backbone can share each question.
    places = ballots.samples.place[wanted[read]]
    found = score(samples.traces(places), samples.numbers[places])
    scores = np.full(len(ballots.samples), np.nan, SCORES)
    scores[wanted] = found[np.searchsorted(read, firsts)[copy_of]]
    for name in set(AGGREGATES) - set(OF_STEPS):
        scores[name] = where_familiar(scores[name], ballots)
    return scores


def _checker_rules(
    ballots: Ballots, scores: np.ndarray, usual: Option, config: VoteConfig
) -> dict[str, Rule]:
    """The probe-guided vote, and the other rules that need `scores`."""
    tunes = methods.can_tune(ballots)
    taus = sorted({usual.tau, *(TAUS if tunes and config.tau is None else ())})
    others = [
        name for name in AGGREGATES if tunes and not config.aggregate and np.isfinite(scores[name]).any()
    ]
    raw = guiding = {name: scores[name] for name in (usual.name, *others)}
    if config.standardise:
        guiding = {name: standardised(raw[name], ballots.samples.author) for name in raw}
    rules = {"probe-guided": tuned(ballots, guiding, taus, usual)}
    if config.standardise:
        rules["probe-guided, raw scores"] = tuned(ballots, raw, taus, usual)
    rules["best of k"] = tuned(ballots, guiding, None)
    if np.isfinite(scores["logprob"]).any():
        rules["by log-probability"] = _baseline(ballots, {"": scores["logprob"]})
    return rules


class _Guidance(NamedTuple):
    rules: dict[str, Rule]
    notes: tuple[str, ...] = ()
    is_scored: bool = False


def _guidance(ballots: Ballots, samples: Samples, config: VoteConfig, scorer: Scorer) -> _Guidance:
    """Score the samples, as far as a vote or the table of accuracy depends on that."""
    tau, has_table = USUAL_TAU if config.tau is None else config.tau, ballots.has_gold.any()
    plain = Rule(np.zeros(len(ballots.samples)))
    # Under a tau of 0, these two settings still shape `best of k`.
    if not ((tau or config.aggregate or config.standardise) and ballots.is_contested.any()):
        log.info("No vote depends on the scores, so no model or checker is used.")
        settings = f"{config.aggregate or USUAL_AGGREGATE}, tau {tau:g}"
        return _Guidance({"probe-guided": plain._replace(settings=(settings,))})
    usual, note = _usual(scorer.checker, config, methods.can_tune(ballots))
    notes = [note] if note else []
    if not usual.tau and not has_table:
        return _Guidance({"probe-guided": plain}, tuple(notes))
    text_will_do = usual.name == "concerns" and (config.aggregate or not has_table)
    scores = _scored(ballots, samples, scorer.by_text if text_will_do else scorer)
    if count := np.count_nonzero(ballots.count(ballots.can_change_a_vote & np.isnan(scores[usual.name]))):
        notes.append(UNFAMILIAR.format(count=count))
    return _Guidance(_checker_rules(ballots, scores, usual, config), tuple(notes), True)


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
        flag("reward"): config.reward,
        f"{flag('author')} without {flag('standardise', True)}": config.author and not config.standardise,
        f"{flag('aggregate')} with {flag('tau', 0)}": config.aggregate and config.tau == 0,
        f"{flag('standardise', True)} with {flag('tau', 0)}": config.standardise and config.tau == 0,
    }
    for setting, is_given in only_for_accuracy.items():
        if is_given:
            raise SSAEError(
                f"{setting} changes no vote, only the table of accuracy, and the data has no gold answers. "
                f"Name them with {flag('gold_field')}, or leave it out."
            )


def vote_on(numbered: Iterable[tuple[int, Trace]], config: VoteConfig, scorer: Scorer) -> Voting:
    """Vote in each pool of the numbered traces. `scorer` is used only if some vote depends on the scores."""
    if config.standardise and not config.author:
        raise SSAEError(
            f"{flag('standardise', True)} needs {flag('author')}, the field that says who wrote each sample."
        )
    samples = Samples(numbered, config)
    ballots = Ballots(samples)
    if not len(ballots.samples):
        raise SSAEError(f"The data has no solutions. Write some with `ssae sample`, or give {flag('llm')}.")
    if ballots.sizes.max() == 1:
        log.warning("Every question has one solution, so there is nothing to vote on.")
    if samples.cut_off:
        log.warning("Samples that were cut off, and so abstain and count as not right: %d.", samples.cut_off)
    baselines = _baseline_rules(ballots, config)
    if not ballots.has_gold.any():
        _refuse_without_gold(config)
    guidance, majority = _guidance(ballots, samples, config, scorer), Rule(np.zeros(len(ballots.samples)))
    for note in guidance.notes:
        log.warning("%s", note)
    rules = {"majority": majority} | guidance.rules | baselines
    return Voting(
        model=scorer.checker.model if guidance.is_scored else None,
        settings=asdict(config),
        ssae_version=__version__,
        scored=int(ballots.can_change_a_vote.sum()) if guidance.is_scored else 0,
        accuracy=methods.accuracy(ballots, rules),
        votes=tuple(_votes(ballots, rules["probe-guided"], majority)),
        cut_off=samples.cut_off,
        notes=guidance.notes,
    )
