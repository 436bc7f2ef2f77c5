"""Ways to choose an answer, each tuned on other questions than those it answers, and their accuracy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ssae import resampling
from ssae.checking.voting.ballots import Ballots
from ssae.checking.voting.votes import Accuracy, Method
from ssae.traces import FOLDS

TAUS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_LEAST_TO_TUNE = 25
"""Questions with a gold answer and a choice of answers. With fewer, tuning would fit noise."""
_LEAD_OF_MAJORITY, _LEAD_OF_OTHERS = 1.0, 2.0
"""In standard errors."""
_SUBSETS = 16
"""The accuracy with k samples is the mean over this many random choices of them."""
_MOST_KS = 16


class Option(NamedTuple):
    """The name of some scores, and their power."""

    name: str
    tau: float


class Rule(NamedTuple):
    """A weighted vote, or else the choice of the best sample."""

    log_weights: np.ndarray
    """[samples]."""
    takes_best: bool = False
    settings: tuple[str, ...] = ()

    def answers(self, ballots: Ballots, among: np.ndarray | bool = True) -> np.ndarray:
        return (ballots.best if self.takes_best else ballots.tally)(self.log_weights, among)


def can_tune(ballots: Ballots) -> bool:
    return bool((ballots.has_gold & ballots.is_contested).sum() >= _LEAST_TO_TUNE)


def _lead(hits: np.ndarray, rival: np.ndarray) -> float:
    """By how many standard errors `hits` beat `rival` on the same questions, as in McNemar's test."""
    return float((hits.sum() - rival.sum()) / np.sqrt(max((hits != rival).sum(), 1)))


def _cautious_choice(hits: np.ndarray, options: Sequence[Option], usual: Option) -> int:
    """Keep the `usual` option unless the majority looks better, or another option is clearly better."""
    kept, best = options.index(usual), int(hits.sum(1).argmax())
    if options[0].tau == 0 and _lead(hits[0], hits[kept]) >= _LEAD_OF_MAJORITY:
        kept = 0
    return best if _lead(hits[best], hits[kept]) >= _LEAD_OF_OTHERS else kept


def tuned(
    ballots: Ballots,
    log_scores: Mapping[str, np.ndarray],
    taus: Sequence[float] | None,
    usual: Option | None = None,
) -> Rule:
    """For each fold, take the scores and tau that do best on the other folds. A tie goes to the lower tau.

    Without `taus`, the rule chooses the best sample. A `usual` option gives way only to evidence, since the
    best of many options on few questions is often best by luck.
    """
    options = [Option(name, tau) for tau in taus or [1.0] for name in log_scores]
    rules = (Rule(tau * log_scores[name], not taus) for name, tau in options)
    hits = np.array([ballots.is_right(rule.answers(ballots)) for rule in rules])
    log_weights, settings = np.empty(len(ballots.samples)), []
    for fold in range(FOLDS):
        seen = hits[:, ballots.folds != fold]
        name, tau = options[_cautious_choice(seen, options, usual) if usual else seen.sum(1).argmax()]
        in_fold = (ballots.folds == fold)[ballots.samples.pool]
        log_weights[in_fold] = tau * log_scores[name][in_fold]
        settings.append(", ".join(filter(None, [name, f"tau {tau:g}" if taus else ""])))
    settings = settings if len(set(settings)) > 1 else settings[:1]
    return Rule(log_weights, not taus, tuple(filter(None, settings)))


def _random_ranks(ballots: Ballots) -> np.ndarray:
    """[subsets, samples]: random orders of each pool. The question seeds them, so its place has no say."""
    largest, ends = ballots.sizes.max(), np.cumsum(ballots.sizes)
    ranks = np.empty((_SUBSETS, len(ballots.samples)), np.min_scalar_type(largest))
    for seed, size, end in zip(ballots.hashes.tolist(), ballots.sizes, ends, strict=True):
        drawn = np.random.default_rng(seed).random((_SUBSETS, largest))[:, :size]
        ranks[:, end - size : end] = drawn.argsort(1).argsort(1)
    return ranks


def _outcomes(ballots: Ballots, rules: Mapping[str, Rule], among: np.ndarray) -> Iterator[np.ndarray]:
    """Yield how right each pool's answer is: that of an average sample, of each rule, and of the ceiling."""
    right = ballots.count(ballots.is_right(ballots.samples.answer) & among)
    yield right / ballots.count(among).clip(1)
    yield from (ballots.is_right(rule.answers(ballots, among)) for rule in rules.values())
    yield right > 0


def compared(
    outcomes: Mapping[str, np.ndarray],
    questions: np.ndarray,
    settings: Mapping[str, tuple[str, ...]],
    curves: Mapping[str, Sequence[float]],
) -> tuple[Method, ...]:
    """Compare each method with `majority`. `outcomes` say how right its answer to each question is."""
    right = {
        name: 100 * resampling.jackknife(questions, resampling.share(hits)) for name, hits in outcomes.items()
    }
    return tuple(
        Method(
            name,
            accuracy=resampling.estimate(right[name]),
            gain=resampling.estimate(right[name] - right["majority"]),
            settings=settings.get(name, ()),
            by_k=tuple(curves.get(name, [right[name].value])),
        )
        for name in right
    )


def accuracy(ballots: Ballots, rules: Mapping[str, Rule]) -> Accuracy | None:
    """The accuracy of `rules`, between one sample's and the ceiling. It is None without gold answers."""
    if not (known := ballots.has_gold).any():
        return None
    names, largest, ranks = ["average", *rules, "any correct"], ballots.sizes.max(), _random_ranks(ballots)
    spaced = np.geomspace(1, largest, _MOST_KS).round().astype(int).tolist()
    ks = range(1, largest + 1) if largest <= _MOST_KS else sorted(set(spaced))

    def percentages(k: int) -> np.ndarray:
        subsets = (order < k for order in ranks[: 1 if k == largest else None])
        shares = [[hits[known].mean() for hits in _outcomes(ballots, rules, among)] for among in subsets]
        return 100 * np.mean(shares, 0)

    curves = dict(zip(names, np.transpose([percentages(k) for k in ks]).tolist(), strict=True))
    of_all = _outcomes(ballots, rules, np.ones(len(ballots.samples), bool))
    outcomes = {name: hits[known] for name, hits in zip(names, of_all, strict=True)}
    settings = {name: rule.settings for name, rule in rules.items()}
    return Accuracy(int(known.sum()), tuple(ks), compared(outcomes, ballots.hashes[known], settings, curves))
