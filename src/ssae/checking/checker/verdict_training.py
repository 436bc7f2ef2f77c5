"""Training the probes of whole solutions on held-out scores of steps, and scoring their verdicts."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ssae import resampling
from ssae.checking.checker.checker import Solutions, VotesBy
from ssae.checking.checker.concerns import concerns_of
from ssae.checking.checker.first_errors import NONE
from ssae.checking.checker.regression import LEAST_FOLDS, LabelledSteps, Regression
from ssae.checking.checker.solution_probe import (
    FALSE_CALCULATION,
    LENGTH,
    SolutionProbe,
    Thresholds,
    inputs_of,
    with_steps,
)
from ssae.checking.probes.probing import VerdictScore
from ssae.traces import Trace

_LEAST_POOLS = 25
"""Questions with a right and a wrong answer. With fewer, nothing is known of how the checker votes."""
_WORTH_READING = 0.05
"""How much more often the steps' scores must prefer the right answer, for a vote to run the backbone."""


def _preferences(scores: np.ndarray, correct: np.ndarray, questions: np.ndarray) -> np.ndarray:
    """For each question with both kinds of answer, how often a right one scores as less suspect."""
    shares = []
    for question in np.intersect1d(questions[correct == 1], questions[correct == 0]):
        right, wrong = (scores[(questions == question) & (correct == kind)] for kind in (1, 0))
        shares.append((1 + np.sign(wrong - right[:, None]).mean()) / 2)
    return np.array(shares)


def _beats_chance(preferences: np.ndarray) -> bool:
    preference = resampling.jackknife(np.arange(len(preferences)), resampling.share(preferences))
    return resampling.estimate(preference).low > 0.5


def _called_wrong(inputs: np.ndarray, probe: SolutionProbe, thresholds: Thresholds) -> np.ndarray:
    levels = np.array([thresholds.level(row, probe.score(row))[0] for row in inputs])
    return (levels == "wrong") | (inputs[:, FALSE_CALCULATION] > 0)


class VerdictTraining:
    """Arrays have an entry for each of the `traces`, whose steps are those of `data`.

    Without a `regression` of the steps, the verdicts rest on the text alone.
    """

    def __init__(
        self, traces: Sequence[Trace], data: LabelledSteps, regression: Regression | None, false_alarms: float
    ) -> None:
        self._data, self._regression, self._false_alarms = data, regression, false_alarms
        self._of_text = np.array([inputs_of(trace, concerns_of(trace)) for trace in traces])
        self._correct = np.array([trace.correct for trace in traces], float)
        self._questions = data.partition.questions[data.starts]
        self._folds = data.partition.folds[data.starts]
        self._is_known, self._is_wrong = ~np.isnan(data.first_errors), data.first_errors != NONE
        self.solutions = cache(self._solutions)

    def _inputs(self, fold: int | None, is_held_out: bool = True) -> np.ndarray:
        """The steps' scores are those held out within training, or else those of the probe of `fold`."""
        if self._regression is None:
            return self._of_text
        logits = self._regression.held_out(fold) if is_held_out else self._regression.probe(fold)[1]
        return np.array(list(map(with_steps, self._of_text, np.split(logits, self._data.starts[1:]))))

    def _fitted(self, inputs: np.ndarray, is_taught: np.ndarray) -> tuple[SolutionProbe, np.ndarray]:
        """A probe, and the score of each taught trace by one that has not seen its fold."""
        scores = np.full(len(inputs), np.nan)
        for fold in np.unique(self._folds[is_taught]):
            others, rows = is_taught & (self._folds != fold), is_taught & (self._folds == fold)
            scores[rows] = SolutionProbe.fit(inputs[others], self._is_wrong[others]).score(inputs[rows])
        return SolutionProbe.fit(inputs[is_taught], self._is_wrong[is_taught]), scores

    @property
    def is_possible(self) -> bool:
        """Whether enough whole traces of both kinds are known. Labels of single steps may give none."""
        is_taught, _ = self._seen(None)
        return all(
            len(np.unique(self._folds[is_taught & (self._is_wrong == kind)])) >= LEAST_FOLDS
            for kind in (0, 1)
        )

    def _seen(self, fold: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The traces that the probes of `fold` learn from, and the right ones that set their thresholds."""
        is_seen = self._data.partition.may_train & (self._data.partition.folds != fold)
        right = self._data.for_threshold(is_seen) & ~self._is_wrong
        return is_seen[self._data.starts] & self._is_known, right

    def _solutions(self, fold: int | None) -> Solutions:
        """What sees nothing of `fold`."""
        is_taught, right = self._seen(fold)
        inputs = self._inputs(fold)
        probe, scores = self._fitted(inputs, is_taught)
        by_text = SolutionProbe.fit(self._of_text[is_taught], self._is_wrong[is_taught])
        return Solutions(probe, Thresholds.fit(inputs[right], scores[right], self._false_alarms), by_text)

    def votes_by(self) -> VotesBy | None:
        """The score that is known to prefer the right answers among a question's solutions, if one is."""
        is_taught, _ = self._seen(None)
        pooled = self._correct[is_taught], self._questions[is_taught]
        by_text, in_full = (
            _preferences(self._fitted(inputs, is_taught)[1][is_taught], *pooled)
            for inputs in (self._of_text, self._inputs(None))
        )
        if len(by_text) < _LEAST_POOLS:
            return None
        if _beats_chance(by_text) and (in_full - by_text).mean() < _WORTH_READING:
            return "concerns"
        return "solution" if _beats_chance(in_full) else None

    def _alarms(self, fold: int | None) -> dict[str, np.ndarray]:
        """Which traces are called wrong by two baselines and by the checker, none of which saw `fold`."""
        is_taught, right = self._seen(fold)
        text, lengths = self._of_text, self._of_text[:, LENGTH]
        by_text, scores = self._fitted(text, is_taught)
        for_text = Thresholds.fit(text[right], scores[right], self._false_alarms)
        alarms = {
            "length": lengths > np.quantile(lengths[right], 1 - self._false_alarms),
            "concerns": _called_wrong(text, by_text, for_text),
        }
        if self._regression:
            inputs, whole = self._inputs(fold, is_held_out=False), self.solutions(fold)
            alarms["concerns and steps' scores"] = _called_wrong(inputs, whole.probe, whole.thresholds)
        return alarms

    def scores(self) -> Iterator[VerdictScore]:
        """How often the scored traces, right and wrong, are called wrong."""
        partition, starts = self._data.partition, self._data.starts
        alarms: dict[str, np.ndarray] = {}
        for fold, is_out in partition.held_out().items():
            for name, is_alarm in self._alarms(fold).items():
                alarms[name] = np.where(is_out[starts], is_alarm, alarms.get(name, False))
        rows = partition.is_scored[starts] & self._is_known
        is_wrong = self._is_wrong[rows]
        for name, is_alarm in alarms.items() if 0 < is_wrong.sum() < len(is_wrong) else ():
            shares = (resampling.share(is_alarm[rows], among) for among in (~is_wrong, is_wrong))
            figures = (100 * resampling.jackknife(self._questions[rows], share) for share in shares)
            yield VerdictScore(name, *map(resampling.estimate, figures))
