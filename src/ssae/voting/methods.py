"""Ways to choose an answer, each tuned on other questions than those it answers, and their accuracy."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ssae import resampling
from ssae.traces import FOLDS
from ssae.voting.ballots import Ballots
from ssae.voting.results import Accuracy, Method

TAUS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
LEAST_TO_TUNE = 25
"""Questions with a gold answer and a choice of answers."""
_DRAWS = 16
_MOST_KS = 16

Outcome = Callable[[np.ndarray], np.ndarray]
"""From the samples that take part [pools, samples] to how right each pool's answer is."""


class Rule(NamedTuple):
    """A vote or a best-of-k, with its settings."""

    scores: np.ndarray
    """[pools, samples], as logarithms."""
    taus: np.ndarray | None
    """[pools]. None takes the best sample."""
    settings: tuple[str, ...] = ()

    def answers(self, ballots: Ballots, among: np.ndarray | bool = True) -> np.ndarray:
        if self.taus is None:
            return ballots.best(self.scores, among)
        return ballots.tally(self.taus[:, None] * self.scores, among)


def can_tune(ballots: Ballots) -> bool:
    return bool((ballots.has_gold & ballots.is_open).sum() >= LEAST_TO_TUNE)


def tuned(ballots: Ballots, scores: Mapping[str, np.ndarray], taus: Sequence[float] | None) -> Rule:
    """For each fold, the scores and tau that do best on the other folds. A tie goes to the lower tau."""
    powers: Sequence[float | None] = taus or [None]
    options = [(name, tau) for tau in powers for name in scores]
    rules = [
        Rule(scores[name], None if tau is None else np.full(len(ballots.pools), tau)) for name, tau in options
    ]
    hits = np.array([ballots.is_right(rule.answers(ballots)) for rule in rules])
    best = [int(hits[:, ballots.folds != fold].sum(1).argmax()) for fold in range(FOLDS)]
    chosen = [options[best[fold]] for fold in ballots.folds]
    named = [
        ", ".join(filter(None, [name, None if tau is None else f"tau {tau:g}"]))
        for name, tau in (options[n] for n in best)
    ]
    return Rule(
        np.array([scores[name][row] for row, (name, _) in enumerate(chosen)]),
        np.array([tau for _, tau in chosen]) if taus else None,
        tuple(filter(None, named if len(set(named)) > 1 else named[:1])),
    )


def _subsets(ballots: Ballots, k: int) -> list[np.ndarray]:
    if k == ballots.present.shape[1]:
        return [ballots.present]
    # Seeded by the question, so that the order of the questions does not matter either.
    shape = (_DRAWS, ballots.present.shape[1])
    places = np.stack([np.random.default_rng(int(own)).random(shape) for own in ballots.questions], 1)
    return list(((places + ~ballots.present).argsort(2).argsort(2) < k) & ballots.present)


def compared(
    outcomes: Mapping[str, np.ndarray],
    questions: np.ndarray,
    settings: Mapping[str, tuple[str, ...]],
    curves: Mapping[str, Sequence[float]],
) -> tuple[Method, ...]:
    """`outcomes` say how right each question's answer is. One of them is `majority`."""
    percentages = {name: resampling.mean(100.0 * hits) for name, hits in outcomes.items()}
    found = resampling.bootstrap_each(questions, percentages)
    return tuple(
        Method(
            name,
            resampling.estimate(own),
            resampling.estimate(own - found["majority"]),
            settings.get(name, ()),
            tuple(curves.get(name, [float(own[0])])),
        )
        for name, own in found.items()
    )


def accuracy(ballots: Ballots, rules: Mapping[str, Rule]) -> Accuracy | None:
    """Of `rules`, between one sample's and the ceiling. None without gold answers."""
    if not (known := ballots.has_gold).any():
        return None
    is_right, largest = ballots.is_right(ballots.groups), ballots.present.shape[1]

    def outcome_of(rule: Rule) -> Outcome:
        return lambda among: ballots.is_right(rule.answers(ballots, among))

    outcomes: dict[str, Outcome] = {"average": lambda among: (is_right & among).sum(1) / among.sum(1).clip(1)}
    outcomes |= {name: outcome_of(rule) for name, rule in rules.items()}
    outcomes["any correct"] = lambda among: (is_right & among).any(1)
    spaced = np.geomspace(1, largest, _MOST_KS).round().astype(int).tolist()
    ks = range(1, largest + 1) if largest <= _MOST_KS else sorted(set(spaced))
    curves: dict[str, list[float]] = {name: [] for name in outcomes}
    for k in ks:
        subsets = _subsets(ballots, k)
        for name, outcome in outcomes.items():
            curves[name].append(100 * float(np.mean([outcome(among)[known] for among in subsets])))
    whole = {name: outcome(ballots.present)[known] for name, outcome in outcomes.items()}
    settings = {name: rule.settings for name, rule in rules.items()}
    return Accuracy(int(known.sum()), tuple(ks), compared(whole, ballots.questions[known], settings, curves))
