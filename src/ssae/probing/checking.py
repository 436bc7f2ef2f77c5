"""`check`: each step's probability of being right, and the first wrong step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ssae import bundled
from ssae.explaining import results as explanations
from ssae.explaining.results import Explanation, find_explanation
from ssae.files import PathLike
from ssae.probing.arithmetic import calculations
from ssae.probing.checker import Checker, require_checker
from ssae.probing.first_errors import NONE, labelled_error, score_errors, suspect
from ssae.probing.readings import Reading, steps_with_text
from ssae.probing.results import FirstErrors
from ssae.probing.signals import SIGNALS
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.schema import StoredTrace
from ssae.traces import Trace, question_hash
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.model.base import SSAE

_REASONS = 3


@dataclass(frozen=True)
class Reason:
    """A feature or a signal, and what it adds to the log-odds that a step is right."""

    feature: int | None
    label: str | None
    weight: float


@dataclass(frozen=True)
class CheckedStep:
    features: tuple[Reason, ...]
    signals: tuple[Reason, ...]
    """The features and the signals that weighed most. A signal is weighed against its usual value."""
    false_calculations: tuple[str, ...]


@dataclass(frozen=True)
class Checked:
    trace: Trace
    step_scores: tuple[float | None, ...]
    """Each step's probability of being right, given that those before are. A step with no text has None."""
    first_error: int
    """The first wrong step, counted from 0, or -1 if none looks wrong."""
    steps: tuple[CheckedStep, ...]


def _heaviest(terms: np.ndarray) -> list[tuple[int, float]]:
    return [(int(n), float(terms[n])) for n in np.argsort(-abs(terms), kind="stable")[:_REASONS] if terms[n]]


def _checked_step(
    text: str, feature_terms: np.ndarray, signal_terms: np.ndarray, explanation: Explanation | None
) -> CheckedStep:
    features = [
        (n, explanation[n].label if explanation else None, weight) for n, weight in _heaviest(feature_terms)
    ]
    return CheckedStep(
        features=tuple(Reason(*feature) for feature in features),
        signals=tuple(Reason(None, SIGNALS[n], weight) for n, weight in _heaviest(signal_terms)),
        false_calculations=tuple(text[found.span] for found in calculations(text) if not found.holds),
    )


def checked_trace(stored: StoredTrace, checker: Checker, explanation: Explanation | None = None) -> Checked:
    """Check one trace of `Inputs.encoded(logprobs=True)`. The explanation names the features."""
    trace = stored.trace
    scores: list[float | None] = [None] * len(trace.steps)
    steps, first_error = [CheckedStep((), (), ())] * len(trace.steps), NONE
    if steps_with_text(trace):
        reading, probe = Reading.of(stored), checker.probe_for(trace.question)
        logits = probe.logits(reading.codes, reading.signals)
        rows = zip(reading.step_numbers, logits, *probe.terms(reading.codes, reading.signals), strict=True)
        for number, logit, feature_terms, signal_terms in rows:
            scores[number] = float(special.expit(logit))
            steps[number] = _checked_step(trace.steps[number].text, feature_terms, signal_terms, explanation)
        if (likeliest := suspect(logits)).odds > probe.threshold:
            first_error = reading.step_numbers[likeliest.step]
    return Checked(trace, tuple(scores), first_error, tuple(steps))


def check_each(
    data: Data,
    model: SSAE | PathLike | None = None,
    *,
    probe: PathLike | None = None,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> Iterator[Checked]:
    """As `check`, but yield each result as soon as it is ready."""
    (use,) = typed(settings, Use)
    inputs = Inputs.open(data, model, use, default=bundled.MODEL, answers=False, pooled=True)
    checker = require_checker(inputs, probe)
    labels = find_explanation(inputs.identity, inputs.beside(explanations.FOLDER), explanation)
    return (checked_trace(stored, checker, labels) for stored in inputs.encoded(logprobs=True))


def check(
    data: Data,
    model: SSAE | PathLike | None = None,
    *,
    probe: PathLike | None = None,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> list[Checked]:
    """Score each step of each trace, and find the trace's first wrong step.

    Args:
        data: Files, traces, a store or a run. For the last two, no model is loaded.
        model: The model, its folder or its name. By default it is a store's own, or else `math-small`.
        probe: The folder with the checker, if it is not beside the model.
        explanation: The labels of the features, or their folder, if they are not beside the model.
        **settings: The flags of `ssae check`, with underscores.
    """
    return list(check_each(data, model, probe=probe, explanation=explanation, **settings))


def first_errors(results: Iterable[Checked]) -> FirstErrors | None:
    """ProcessBench's F1 of `results` against their traces' labels, if some are wrong and some right."""
    rows = [
        (result.first_error, labelled_error(labels), question_hash(result.trace.question))
        for result in results
        if len(labels := np.array([step.label for step in result.trace.steps], float))
    ]
    if not rows:
        return None
    named, truths, questions = zip(*rows, strict=True)
    return score_errors(np.array(named), np.array(truths, float), np.array(questions, np.uint64))
