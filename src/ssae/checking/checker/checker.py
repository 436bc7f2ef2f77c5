"""The saved probe of correctness: linear in a step's code and signals, so that its reasons can be read.

A checker has four parts: that probe of steps, a probe of whole solutions with thresholds for its verdicts,
what its training traces look like, and whether it helps a vote. A question that it learned from is scored by
the weights and thresholds of the other folds.

The ranking of steps carries over to other styles of solution better than the thresholds do.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from ssae.checking.checker.concerns import concerns_of
from ssae.checking.checker.familiarity import Familiarity
from ssae.checking.checker.first_errors import suspect
from ssae.checking.checker.solution_probe import (
    INPUTS,
    Level,
    SolutionProbe,
    Thresholds,
    inputs_of,
    with_steps,
)
from ssae.checking.probes.probing import FOLDER
from ssae.checking.steps.readings import TraceReading
from ssae.checking.steps.signals import LOGPROBS, SIGNALS
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.records import CHECKER_FORMAT, StoredRecord
from ssae.sae.folders import find_record
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS, Trace, question_hash

RECORD = "checker.json"
TRAIN_ONE = (
    "To train a checker on right and wrong traces of this kind, run "
    "`ssae probe DATA -m MODEL -o FOLDER --targets correctness`, and give that folder as the probe."
)
_CONCERNS = 3

VotesBy = Literal["concerns", "solution"]


@dataclass(frozen=True)
class Opinion:
    """What a checker makes of a whole trace."""

    level: Level
    """By its thresholds alone. It means little if the trace is `unfamiliar`."""
    false_alarms: float | None
    """The share of right solutions of this length that reach `level`, where that was measured."""
    step: int
    """The likeliest first wrong step, counted from 0."""
    unfamiliar: str | None
    """A sentence on how the trace is unlike those that the checker learned from."""
    concerns: tuple[str, ...]
    """Sentences on what raised the trace's score. There are none if nothing is certain."""
    heeds_steps: bool = True
    """Whether the scores of the steps have any say in `level`."""


@dataclass(frozen=True)
class Solutions:
    """What judges whole solutions."""

    probe: SolutionProbe
    thresholds: Thresholds
    by_text: SolutionProbe
    """The same regression without the steps' scores, which needs no model."""


@dataclass(frozen=True)
class Linear:
    """The log-odds that a step is right."""

    feature_weights: tuple[float, ...]
    signal_weights: tuple[float, ...]
    signal_means: tuple[float, ...]
    bias: float
    threshold: float
    """The log-odds of a first wrong step, against none, above which it is named."""
    solutions: Solutions | None = None
    """None if too few traces were labelled as wholes."""

    def terms(self, codes: sparse.csr_array, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each feature and each signal adds: [steps, features] and [steps, signals]."""
        return codes.toarray() * self.feature_weights, (signals - self.signal_means) * self.signal_weights

    def logits(self, codes: sparse.csr_array, signals: np.ndarray) -> np.ndarray:
        of_signals = (signals - self.signal_means) @ self.signal_weights
        return codes @ np.array(self.feature_weights) + of_signals + self.bias


@dataclass(frozen=True, repr=False)
class Checker(StoredRecord):
    FORMAT = CHECKER_FORMAT
    FILE = RECORD

    model: str
    """The model's identity."""
    labels: str
    """Where its training labels came from."""
    signals: tuple[str, ...]
    probe: Linear
    fold_probes: tuple[Linear, ...]
    """Each has seen no question of its fold."""
    questions: tuple[str, ...]
    """The hashes of the questions it was trained on, in hexadecimal."""
    familiarity: Familiarity | None = None
    """None if the traces that it learned from were not recorded."""
    votes_by: VotesBy | None = None
    """The score of solutions that was seen to prefer a question's right answers, if one was."""
    error_features: int = 0
    """How many of the model's features, which come first, mark a token that looks wrong."""

    @cached_property
    def _seen(self) -> frozenset[int]:
        return frozenset(int(digits, 16) for digits in self.questions)

    @property
    def reads_logprobs(self) -> bool:
        """If not, the backbone can stop at the model's layer."""
        return any(self.probe.signal_weights[SIGNALS.index(name)] for name in LOGPROBS)

    def probe_for(self, question: str) -> Linear:
        """A probe that has not learned from `question`."""
        asked = question_hash(question)
        return self.fold_probes[asked % FOLDS] if asked in self._seen else self.probe

    def unfamiliar(self, trace: Trace) -> str | None:
        """How `trace` is unlike those that the checker learned from, if it is. It needs no model."""
        return self.familiarity.difference(trace) if self.familiarity else None

    def opinion(self, reading: TraceReading) -> Opinion:
        """It leaves false calculations aside, since they have their own say in a verdict."""
        trace, probe = reading.trace, self.probe_for(reading.trace.question)
        likeliest = suspect(logits := probe.logits(reading.codes, reading.signals))
        step, unfamiliar = reading.step_numbers[likeliest.step], self.unfamiliar(trace)
        if probe.solutions is None:
            return Opinion(
                "suspect" if likeliest.odds > probe.threshold else "passed", None, step, unfamiliar, ()
            )
        concerns = {kind: why for kind, why in concerns_of(trace).items() if kind != "false calculation"}
        inputs = with_steps(inputs_of(trace, concerns), logits)
        level, rate = probe.solutions.thresholds.level(inputs, probe.solutions.probe.score(inputs))
        weights = dict(zip(INPUTS, probe.solutions.probe.weights, strict=True))
        heaviest = sorted(concerns, key=lambda kind: -weights[kind])
        sentences = [sentence for kind in heaviest if weights[kind] > 0 and (sentence := concerns[kind])]
        return Opinion(
            level, rate, step, unfamiliar, tuple(sentences[:_CONCERNS]), weights["steps' scores"] > 0
        )


def _fits(probe: Linear, features: int) -> bool:
    sizes = [
        (probe.feature_weights, features),
        (probe.signal_weights, len(SIGNALS)),
        (probe.signal_means, len(SIGNALS)),
    ]
    fit = all(len(values) == size for values, size in sizes)
    if whole := probe.solutions:
        bounds = whole.thresholds
        fit &= len(whole.probe.weights) == len(whole.by_text.weights) == len(INPUTS)
        fit &= len(bounds.wrong) == len(bounds.suspect) == len(bounds.edges) + 1
    return fit


def find_checker(inputs: Inputs, folder: PathLike | None = None) -> Checker | None:
    """The checker in `folder`, or else the one beside the model of `inputs`, if there is one."""
    place = inputs.model_folder if folder is None else folder
    if place is None or not (path := find_record(place, FOLDER, RECORD)):
        if folder is not None:
            raise SSAEError(f"{folder} holds no {RECORD}. Give the folder that `ssae probe` wrote.")
        return None
    checker = Checker.read(path)
    if checker.model != inputs.identity:
        raise SSAEError(
            f"{path} is for model {checker.model}, not {inputs.identity}. Run `ssae probe` again."
        )
    fits = [_fits(probe, inputs.features) for probe in (checker.probe, *checker.fold_probes)]
    if checker.signals != SIGNALS or fits != [True] * (1 + FOLDS):
        raise SSAEError(f"{path} is damaged: its weights do not fit. Run `ssae probe` again.")
    return checker


def require_checker(inputs: Inputs, folder: PathLike | None = None) -> Checker:
    if checker := find_checker(inputs, folder):
        return checker
    raise SSAEError(
        "The model has no probe of correctness. Train one with `ssae probe DATA -m MODEL`, or give "
        f"{flag('probe')}."
    )
