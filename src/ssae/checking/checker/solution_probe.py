"""The score of a whole solution, and its thresholds for a stated rate of false alarms."""

import math
from bisect import bisect
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import optimize, special

from ssae.checking.checker.concerns import KINDS
from ssae.traces import Trace

Level = Literal["wrong", "suspect", "passed"]

INPUTS = ("length", "equations", "steps' scores", *KINDS)
LENGTH, STEPS, FALSE_CALCULATION = map(INPUTS.index, ("length", "steps' scores", "false calculation"))
_PRIOR = np.array([0, 0, 0, *(2.0 if kind == "false calculation" else 0.5 for kind in KINDS)])
"""Weights are drawn towards these, so that a concern counts even if the data has few cases of it."""
_PENALTY = 2.0
_MOST = {"number left out": 0.6, "number not calculated with": 0.6}
"""Some sets of questions give needless numbers on purpose, so an unused one must not be enough by itself."""
_STRONG = 0.85
"""No lower score is called wrong, whatever the rate allows. It more than doubles the odds."""
_SUSPECT = 3
"""`suspect` has so many times the false alarms of `wrong`."""
_LONG = 1500
"""In characters."""
_MOST_BANDS = 8
_ALARMS_PER_BAND = 10
"""Lengths are split into bands only if each has enough right solutions to expect so many false alarms."""


def inputs_of(trace: Trace, concerns: Collection[str]) -> np.ndarray:
    """[INPUTS], from the text alone. `with_steps` adds the steps' scores."""
    text = "\n".join(step.text for step in trace.steps)
    counts = math.log1p(len(text)), math.log1p(text.count("="))
    # A long text has more chances to show a concern, so each counts for less.
    strength = min(1.0, math.sqrt(_LONG / max(len(text), 1)))
    inputs = np.array([*counts, 0, *(strength * (kind in concerns) for kind in KINDS)])
    inputs[FALSE_CALCULATION] = "false calculation" in concerns
    return inputs


def with_steps(inputs: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Add the logarithm of the surprise that all steps are right, from each one's log-odds."""
    return np.where(np.arange(len(INPUTS)) == STEPS, np.log(np.logaddexp(0, -logits).sum() + 1e-3), inputs)


@dataclass(frozen=True)
class SolutionProbe:
    """A logistic regression on `INPUTS`. Its score is the log-odds that a solution is wrong, less what is
    usual for right solutions of that length."""

    weights: tuple[float, ...]
    bias: float

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """[...], from [..., INPUTS]."""
        return inputs @ self.weights + self.bias

    @staticmethod
    def fit(inputs: np.ndarray, is_wrong: np.ndarray) -> "SolutionProbe":
        """A concern or a low score of the steps may only count against a solution."""
        centred = inputs - inputs.mean(0)

        def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
            logits, drift = centred @ line[:-1] + line[-1], line - [*_PRIOR, 0]
            errors = special.expit(logits) - is_wrong
            value = (np.logaddexp(0, logits) - logits * is_wrong).sum() + _PENALTY * drift @ drift / 2
            return value, np.append(errors @ centred, errors.sum()) + _PENALTY * drift

        bounds = [(None if n < STEPS else 0, _MOST.get(name)) for n, name in enumerate(INPUTS)] + [
            (None, None)
        ]
        weights = optimize.minimize(loss, np.append(_PRIOR, 0), jac=True, bounds=bounds).x[:-1]
        right = inputs[~is_wrong]
        lengths = right[:, LENGTH] - right[:, LENGTH].mean()
        weights[LENGTH] -= lengths @ (right @ weights) / (lengths @ lengths + 1e-9)
        return SolutionProbe(tuple(weights.round(6).tolist()), -float((right @ weights).mean()))


def _bound(scores: np.ndarray, rate: float, least: float) -> float | None:
    """The score that a new right solution passes at `rate` at most, as in split conformal prediction."""
    above = math.floor(rate * (len(scores) + 1))
    finite = np.sort(scores[np.isfinite(scores)])
    # Right solutions with a false calculation are alarms already, and use up part of the rate.
    above -= len(scores) - len(finite)
    return max(float(finite[-above]), least) if above > 0 else None


@dataclass(frozen=True)
class Thresholds:
    """For each band of lengths, the scores above which a solution is wrong or suspect.

    A threshold is None if too few right solutions were seen to keep the rate.
    """

    false_alarms: float
    edges: tuple[float, ...]
    wrong: tuple[float | None, ...]
    suspect: tuple[float | None, ...]

    @staticmethod
    def fit(inputs: np.ndarray, scores: np.ndarray, false_alarms: float) -> "Thresholds":
        """From the `inputs` of right solutions, and their `scores` by probes that had not seen them."""
        count = int(np.clip(len(scores) * false_alarms // _ALARMS_PER_BAND, 1, _MOST_BANDS))
        edges = np.quantile(inputs[:, LENGTH], np.arange(1, count) / count)
        scores = np.where(inputs[:, FALSE_CALCULATION] > 0, np.inf, scores)
        bands = [scores[np.digitize(inputs[:, LENGTH], edges) == band] for band in range(count)]
        wrong = tuple(_bound(band, false_alarms, _STRONG) for band in bands)
        suspect = tuple(_bound(band, _SUSPECT * false_alarms, 0.0) for band in bands)
        return Thresholds(false_alarms, tuple(edges.tolist()), wrong, suspect)

    def level(self, inputs: np.ndarray, score: np.ndarray) -> tuple[Level, float | None]:
        """The level of one solution, and the share of right solutions that reach it."""
        band = bisect(self.edges, inputs[LENGTH])
        if (bound := self.wrong[band]) is not None and score > bound:
            return "wrong", self.false_alarms
        if (bound := self.suspect[band]) is not None and score > bound:
            return "suspect", _SUSPECT * self.false_alarms
        return "passed", None
