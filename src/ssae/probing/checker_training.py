"""Fitting the checker, and the same probe to its baselines. Penalty, calibration and threshold are all chosen
on held-out folds of the training questions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import optimize, sparse, special

from ssae import resampling
from ssae.console import log, progress
from ssae.probing.checker import SIGNALS, Checker, Linear
from ssae.probing.evidence import Evidence
from ssae.probing.first_errors import (
    NONE,
    SOMEWHERE,
    Suspect,
    best_threshold,
    labelled_error,
    score_errors,
    suspect,
)
from ssae.probing.readings import Steps
from ssae.probing.results import CheckerScore
from ssae.probing.signals import POSITION
from ssae.probing.splits import Sides
from ssae.probing.views import Matrix, Views
from ssae.traces import FOLDS

_PENALTIES = (30.0, 6.0, 1.2, 0.25, 0.05)
"""On the wide input, whose rows have a mean square of 1. From the strongest."""
_SIGNAL_PENALTY = 3.0
_LEAST_OF_EACH = 3
_LEAST_FOR_THRESHOLD = 20
_ALL, _NO = slice(None), slice(0)
_VARIANTS = {
    "naive": (None, _NO),
    "position": (None, slice(len(POSITION))),
    "words": ("words", _NO),
    "dense": ("dense", _NO),
    "code": ("code", _NO),
    "signals": (None, _ALL),
    "dense and signals": ("dense", _ALL),
    "code and signals": ("code", _ALL),
}


def _logistic(
    wide: Matrix, narrow: np.ndarray, evidence: Evidence, penalties: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Weights on `wide`, then on `narrow`. scikit-learn has no penalty for each weight."""
    split = wide.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, errors = evidence.loss(wide @ weights[:split].astype(np.float32) + narrow @ weights[split:])
        value += penalties @ weights**2 / 2
        return value, np.append(errors.astype(np.float32) @ wide, errors @ narrow) + penalties * weights

    options = {"maxiter": 300, "ftol": 1e-6}
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x


@dataclass(frozen=True)
class _Labelled:
    """Steps, and their traces."""

    evidence: Evidence
    sides: Sides
    starts: np.ndarray
    truths: np.ndarray

    def suspects(self, logits: np.ndarray, traces: np.ndarray) -> list[Suspect]:
        ends = np.append(self.starts[1:], len(logits))
        return [suspect(logits[self.starts[trace] : ends[trace]]) for trace in np.flatnonzero(traces)]

    def for_threshold(self, seen: np.ndarray) -> np.ndarray:
        """Of the traces whose steps are `seen`, those of the scored data if they are enough, else all.

        A threshold suits one style of solution, and traces that are only learned from may have another.
        """
        traces = seen[self.starts] & ~np.isnan(self.truths)
        own = traces & self.sides.is_scored[self.starts]
        is_right = self.truths[own] == NONE
        return own if min(is_right.sum(), (~is_right).sum()) >= _LEAST_FOR_THRESHOLD else traces

    @property
    def is_by_trace(self) -> bool:
        """Where no wrong step is known, whole traces are scored, by the product of their steps' chances."""
        return not (self.evidence.labels[self.sides.is_scored] == 0).any()

    def scored(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their labels. A whole trace goes by its first row."""
        if self.is_by_trace:
            traces = self.sides.is_scored[self.starts] & ~np.isnan(self.truths)
            return self.starts[traces], (self.truths[traces] == NONE).astype(float)
        rows = np.flatnonzero(self.sides.is_scored & ~np.isnan(self.evidence.labels))
        return rows, self.evidence.labels[rows]


class _Fits:
    """Logistic regressions on one input, each without some of the folds."""

    def __init__(self, wide: Matrix, signals: np.ndarray, data: _Labelled) -> None:
        self._data, self._rows = data, data.evidence.is_known & data.sides.may_train
        rows = np.flatnonzero(data.sides.may_train)  # Labelled or not, so that the scales owe labels nothing.
        if isinstance(wide, np.ndarray):
            wide = wide.astype(np.float32) - wide[rows].mean(0, np.float32)
        self._scale = 1 / (np.sqrt((wide[rows] ** 2).sum() / len(rows)) or 1)
        self._wide, self._signals = wide * np.float32(self._scale), signals
        self._means, self._spreads = signals[rows].mean(0), signals[rows].std(0).clip(0.1)
        self._narrow = np.column_stack([(signals - self._means) / self._spreads, np.ones(len(signals))])
        self._penalties = _PENALTIES if wide.shape[1] else _PENALTIES[:1]
        self._weights: dict[tuple[frozenset[int], float], np.ndarray] = {}

    def _fitted(self, without: frozenset[int], penalty: float) -> np.ndarray:
        if (without, penalty) not in self._weights:
            rows = np.flatnonzero(self._rows & ~np.isin(self._data.sides.folds, list(without)))
            sizes = [self._wide.shape[1], self._signals.shape[1], 1]
            penalties = np.repeat([penalty, _SIGNAL_PENALTY, 0.01], sizes)
            place = _PENALTIES.index(penalty)
            start = self._fitted(without, _PENALTIES[place - 1]) if place else np.zeros(sum(sizes))
            found = _logistic(
                self._wide[rows], self._narrow[rows], self._data.evidence[rows], penalties, start
            )
            self._weights[without, penalty] = found
        return self._weights[without, penalty]

    def _logits(self, weights: np.ndarray) -> np.ndarray:
        split = self._wide.shape[1]
        return self._wide @ weights[:split].astype(np.float32) + self._narrow @ weights[split:]

    def _held_out(self, without: frozenset[int], penalty: float) -> np.ndarray:
        folds, logits = self._data.sides.folds, np.zeros(len(self._narrow))
        for fold in set(range(FOLDS)) - without:
            logits[folds == fold] = self._logits(self._fitted(without | {fold}, penalty))[folds == fold]
        return logits

    def probe(self, *folds: int) -> tuple[Linear, np.ndarray]:
        """The probe that has seen nothing of `folds`, and its log-odds for all steps."""
        data, without = self._data, frozenset(folds)
        seen = data.sides.may_train & ~np.isin(data.sides.folds, folds)
        rows, lowest = self._rows & seen, np.inf
        evidence = data.evidence[rows]
        for candidate in self._penalties:
            own = self._held_out(without, candidate)
            if (loss := evidence.loss(own[rows])[0]) >= lowest:
                break
            lowest, penalty, logits = loss, candidate, own

        # Platt's scaling, drawn toward leaving the log-odds as they are.
        def platt(line: np.ndarray) -> float:
            return evidence.loss(line[0] * logits[rows] + line[1])[0] + 10 * (line[0] - 1) ** 2 + line[1] ** 2

        slope, shift = optimize.minimize(platt, [1.0, 0.0], bounds=[(0.1, 3), (None, None)]).x
        traces = data.for_threshold(seen)
        threshold = best_threshold(data.suspects(slope * logits + shift, traces), data.truths[traces])
        weights, split = slope * self._fitted(without, penalty), self._wide.shape[1]
        weights[-1] += shift
        wide, narrow, means = (
            tuple(float(f"{value:.6g}") for value in own)
            for own in (weights[:split] * self._scale, weights[split:-1] / self._spreads, self._means)
        )
        probe = Linear(wide, narrow, means, float(weights[-1]), threshold)
        return probe, self._logits(weights)


def _calibration_error(chances: np.ndarray, labels: np.ndarray) -> float:
    bins = np.array_split(np.argsort(chances, kind="stable"), min(10, len(chances)))
    return float(np.mean([abs(chances[own].mean() - labels[own].mean()) for own in bins]))


def _score(name: str, fits: _Fits, data: _Labelled) -> CheckerScore:
    sides = data.sides
    logits, thresholds = np.zeros(len(sides.questions)), np.zeros(len(sides.questions))
    for folds in combinations(range(FOLDS), sides.is_cross_fitted):
        probe, own = fits.probe(*folds)
        rows = np.isin(sides.folds, folds) if folds else sides.is_scored
        logits[rows], thresholds[rows] = own[rows], probe.threshold
    traces = sides.is_scored[data.starts]
    steps, odds, _ = np.array(data.suspects(logits, traces)).T
    named = np.where(odds > thresholds[data.starts][traces], steps, NONE)
    rows, labels = data.scored()
    if data.is_by_trace:
        chances = np.exp(np.add.reduceat(special.log_expit(logits), data.starts))[
            np.searchsorted(data.starts, rows)
        ]
    else:
        chances = special.expit(logits[rows])
    # A constant differs between folds, which would rank the naive baseline below chance.
    ranked = np.zeros(len(labels)) if name == "naive" else chances
    return CheckerScore(
        name,
        resampling.estimate(resampling.bootstrap(sides.questions[rows], resampling.auroc(labels, ranked))),
        float(np.mean((chances - labels) ** 2)),
        _calibration_error(chances, labels),
        score_errors(named, data.truths[traces], sides.questions[data.starts][traces]),
    )


def _variants(inputs: tuple[str, ...]) -> Iterator[str]:
    """Those with a costly input that the user left out of the table are left out here too."""
    return (name for name, (wide, _) in _VARIANTS.items() if wide in (None, "code", *inputs))


def train_checker(
    model: str,
    evidence: Evidence,
    source: str,
    steps: Steps,
    sides: Sides,
    views: Views,
    inputs: tuple[str, ...],
) -> tuple[Checker | None, tuple[CheckerScore, ...]]:
    """`model` is the model's identity, and `source` names the labels. Too few of them give a warning."""
    labels, starts = evidence.labels, np.cumsum(steps.counts) - steps.counts
    kinds = (labels == 1, (labels == 0) | evidence.is_suspect)
    if min(len(np.unique(sides.folds[sides.may_train & own])) for own in kinds) < _LEAST_OF_EACH:
        log.warning("No checker is trained: too few questions have right steps and wrong ones (%s).", source)
        return None, ()
    truths = np.array([labelled_error(own) for own in np.split(labels, starts[1:])], float)
    truths[np.logical_or.reduceat(evidence.is_suspect, starts)] = SOMEWHERE
    data, signals, scores = _Labelled(evidence, sides, starts, truths), steps.column("signals"), []
    names = list(_variants(inputs))
    with progress("Training the checker", len(names)) as advance:
        for name in names:
            wide, columns = _VARIANTS[name]
            matrix = views[wide] if wide else sparse.csr_array((len(steps), 0), dtype=np.float32)
            fits = _Fits(matrix, signals[:, columns], data)
            if len(np.unique(data.scored()[1])) == 2:
                scores.append(_score(name, fits, data))
            advance(1, name)
    probe, *by_fold = (fits.probe(*folds)[0] for folds in [(), *combinations(range(FOLDS), 1)])
    seen = tuple(f"{own:016x}" for own in np.unique(sides.questions[sides.may_train]).tolist())
    return Checker(model, source, SIGNALS, probe, tuple(by_fold), seen), tuple(scores)
