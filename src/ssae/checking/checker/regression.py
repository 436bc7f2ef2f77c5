"""The checker's logistic regression. Its penalty, calibration and threshold are chosen on held-out folds."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import optimize, sparse

from ssae.checking.checker.checker import Linear
from ssae.checking.checker.evidence import Evidence
from ssae.checking.checker.first_errors import (
    NONE,
    SOMEWHERE,
    Suspect,
    best_threshold,
    labelled_error,
    suspect,
)
from ssae.checking.probes.splits import Partition
from ssae.traces import FOLDS

LEAST_FOLDS = 3
"""With right examples, and with wrong ones: one fold is scored, one is held out, and one is left to fit."""
_PENALTIES = (30.0, 6.0, 1.2, 0.25, 0.05)
"""The L2 penalties to try on the wide input, whose rows have a mean square of 1."""
_SIGNAL_PENALTY, _BIAS_PENALTY = 3.0, 0.01
_LEAST_SPREAD = 0.1
"""A signal that hardly ever varies is scaled as if it had this spread, so that it is not blown up."""
_LEAST_FOR_THRESHOLD = 20
"""Right traces, and wrong ones."""


@dataclass(frozen=True)
class LabelledSteps:
    """What is known of each step, and the traces that the steps make up."""

    evidence: Evidence
    partition: Partition
    starts: np.ndarray
    """[traces]: the row of each trace's first step."""

    @cached_property
    def first_errors(self) -> np.ndarray:
        """[traces]: the first wrong step, NONE, SOMEWHERE, or NaN if it is unknown."""
        errors = np.array(list(map(labelled_error, np.split(self.evidence.labels, self.starts[1:]))), float)
        errors[np.logical_or.reduceat(self.evidence.is_suspect, self.starts)] = SOMEWHERE
        return errors

    def suspects(self, logits: np.ndarray, traces: np.ndarray) -> list[Suspect]:
        by_trace = np.split(logits, self.starts[1:])
        return [suspect(by_trace[trace]) for trace in np.flatnonzero(traces)]

    def for_threshold(self, is_seen: np.ndarray) -> np.ndarray:
        """[traces]: the seen traces of DATA, or all seen traces if those are too few.

        Traces that are only learned from may have another style, and a threshold from that would fit badly.
        """
        traces = is_seen[self.starts] & ~np.isnan(self.first_errors)
        of_data = traces & self.partition.is_scored[self.starts]
        is_right = self.first_errors[of_data] == NONE
        return of_data if min(is_right.sum(), (~is_right).sum()) >= _LEAST_FOR_THRESHOLD else traces

    def threshold(self, logits: np.ndarray, is_seen: np.ndarray) -> float:
        traces = self.for_threshold(is_seen)
        return best_threshold(self.suspects(logits, traces), self.first_errors[traces])


def _calibration(logits: np.ndarray, evidence: Evidence) -> tuple[float, float]:
    """The slope and the shift of Platt's scaling, with a prior that leaves the log-odds as they are."""

    def loss(line: np.ndarray) -> float:
        slope, shift = line
        return evidence.loss(slope * logits + shift)[0] + 10 * (slope - 1) ** 2 + shift**2

    return optimize.minimize(loss, [1.0, 0.0], bounds=[(0.1, 3), (None, None)]).x


def _logits(wide: np.ndarray | sparse.csr_array, narrow: np.ndarray, weights: np.ndarray) -> np.ndarray:
    width = wide.shape[1]
    return wide @ weights[:width].astype(np.float32) + narrow @ weights[width:]


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    """Six digits keep the saved checker small."""
    return tuple(float(f"{value:.6g}") for value in values)


class Regression:
    """Regressions on a `wide` input, such as the code, and on a few `signals`. Both are [steps, n]."""

    def __init__(self, wide: np.ndarray | sparse.csr_array, signals: np.ndarray, data: LabelledSteps) -> None:
        self._data, self._folds = data, data.partition.folds
        self._is_taught = data.evidence.is_known & data.partition.may_train
        rows = np.flatnonzero(data.partition.may_train)  # Labelled or not, so no label reaches the scales.
        if isinstance(wide, np.ndarray):
            wide = wide.astype(np.float32) - wide[rows].mean(0, np.float32)
        self._scale = 1 / (np.sqrt((wide[rows] ** 2).sum() / len(rows)) or 1)
        self._wide = wide * np.float32(self._scale)
        self._means, self._spreads = signals[rows].mean(0), signals[rows].std(0).clip(_LEAST_SPREAD)
        self._narrow = np.column_stack([(signals - self._means) / self._spreads, np.ones(len(signals))])
        self._fitted: dict[tuple[frozenset[int], float], np.ndarray] = {}
        self._fit = cache(self._fit_once)

    def _weights(self, without: frozenset[int], penalty: float) -> np.ndarray:
        """Fit `without` some folds. scikit-learn has neither this loss nor a penalty for each weight."""
        if (without, penalty) in self._fitted:
            return self._fitted[without, penalty]
        rows = np.flatnonzero(self._is_taught & ~np.isin(self._folds, list(without)))
        wide, narrow, evidence = self._wide[rows], self._narrow[rows], self._data.evidence[rows]
        penalties = np.repeat([penalty, _SIGNAL_PENALTY, _BIAS_PENALTY], [wide.shape[1], len(self._means), 1])

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            value, errors = evidence.loss(_logits(wide, narrow, weights))
            gradient = np.append(errors.astype(np.float32) @ wide, errors @ narrow)
            return value + penalties @ weights**2 / 2, gradient + penalties * weights

        place = _PENALTIES.index(penalty)
        start = self._weights(without, _PENALTIES[place - 1]) if place else np.zeros(len(penalties))
        options = {"maxiter": 300, "ftol": 1e-6}
        weights = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        self._fitted[without, penalty] = weights
        return weights

    def _cross_validated(self, without: frozenset[int], rows: np.ndarray) -> tuple[float, np.ndarray]:
        """Weaken the penalty while that lowers the held-out loss of `rows`. Return it, and its log-odds."""
        lowest = np.inf
        for penalty in _PENALTIES if self._wide.shape[1] else _PENALTIES[:1]:
            logits = np.zeros(len(self._folds))
            for fold in set(range(FOLDS)) - without:
                weights, in_fold = self._weights(without | {fold}, penalty), self._folds == fold
                logits[in_fold] = _logits(self._wide, self._narrow, weights)[in_fold]
            if (loss := self._data.evidence[rows].loss(logits[rows])[0]) >= lowest:
                break
            lowest, best = loss, (penalty, logits)
        return best

    def probe(self, fold: int | None = None) -> tuple[Linear, np.ndarray]:
        """The probe that sees nothing of `fold`, and its log-odds for all steps."""
        return self._fit(fold)[:2]

    def held_out(self, fold: int | None = None) -> np.ndarray:
        """The log-odds of the steps outside `fold`, each by a probe that saw neither `fold` nor its own."""
        return self._fit(fold)[2]

    def _fit_once(self, fold: int | None) -> tuple[Linear, np.ndarray, np.ndarray]:
        without = frozenset(() if fold is None else [fold])
        is_seen = self._data.partition.may_train & (self._folds != fold)
        rows = self._is_taught & is_seen
        penalty, held_out = self._cross_validated(without, rows)
        slope, shift = _calibration(held_out[rows], self._data.evidence[rows])
        weights, width = slope * self._weights(without, penalty), self._wide.shape[1]
        weights[-1] += shift
        probe = Linear(
            feature_weights=_rounded(weights[:width] * self._scale),
            signal_weights=_rounded(weights[width:-1] / self._spreads),
            signal_means=_rounded(self._means),
            bias=float(weights[-1]),
            threshold=self._data.threshold(slope * held_out + shift, is_seen),
        )
        return probe, _logits(self._wide, self._narrow, weights), slope * held_out + shift
