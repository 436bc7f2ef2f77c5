"""`check`: each step's chance of being right, and the first wrong step."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ssae import bundled
from ssae.explaining.results import Explanation, explanation_of
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.probing.arithmetic import calculations
from ssae.probing.checker import SIGNALS, Checker, require_checker
from ssae.probing.first_errors import NONE, labelled_error, score_errors, suspect
from ssae.probing.readings import Reading, read_traces
from ssae.probing.results import FirstErrors
from ssae.settings import Use
from ssae.store.corpus import Data, open_traces
from ssae.store.inputs import Inputs, open_model
from ssae.store.states import StateSource
from ssae.traces import Trace, question_hash
from ssae.validation import typed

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
    """Of each, those that weighed most, for or against. A signal's weight is beside an average step's."""
    false_calculations: tuple[str, ...]


@dataclass(frozen=True)
class Checked:
    trace: Trace
    step_scores: tuple[float, ...]
    """P(correct), given that the steps before are."""
    first_error: int
    """From 0; -1 for none."""
    steps: tuple[CheckedStep, ...]


def _heaviest(terms: np.ndarray) -> list[int]:
    return [int(n) for n in np.argsort(-abs(terms), kind="stable")[:_REASONS] if terms[n]]


def checked_reading(reading: Reading, checker: Checker, explanation: Explanation | None) -> Checked:
    trace = reading.trace
    probe = checker.probe_for(trace.question)
    logits = probe.logits(reading.codes, reading.signals)
    step, odds, _ = suspect(logits)
    steps = [
        CheckedStep(
            tuple(
                Reason(n, explanation[n].label if explanation else None, float(coded[n]))
                for n in _heaviest(coded)
            ),
            tuple(Reason(None, SIGNALS[n], float(signalled[n])) for n in _heaviest(signalled)),
            tuple(own.text[found.span] for found in calculations(own.text) if not found.holds),
        )
        for own, coded, signalled in zip(
            trace.steps, *probe.terms(reading.codes, reading.signals), strict=True
        )
    ]
    return Checked(
        trace, tuple(special.expit(logits).tolist()), step if odds > probe.threshold else NONE, tuple(steps)
    )


def check_each(
    data: Data,
    model: SSAE | PathLike | None = None,
    *,
    probe: PathLike | None = None,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> Iterator[Checked]:
    (use,) = typed(settings, Use)
    traces = open_traces(data, use.reading, answers=False)
    model = open_model(model or bundled.MODEL, use)
    checker, labels = require_checker(model, probe), explanation_of(model, explanation)
    readings = read_traces(Inputs.read_by(StateSource(model, use.runtime, pooled=True), traces))
    for trace in traces:
        yield (
            checked_reading(next(readings), checker, labels) if trace.steps else Checked(trace, (), NONE, ())
        )
    next(readings, None)  # Ends its progress bar.


def check(
    data: Data,
    model: SSAE | PathLike | None = None,
    *,
    probe: PathLike | None = None,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> list[Checked]:
    """Score the steps of each trace with the probe beside the model, or with that in the folder `probe`.

    `model` is `math-small` by default. `settings` are the flags of `ssae check`, with underscores.
    """
    return list(check_each(data, model, probe=probe, explanation=explanation, **settings))


def first_errors(results: Iterable[Checked]) -> FirstErrors | None:
    """ProcessBench's F1 against the traces' own labels. None unless some are wrong, and some right."""
    rows: Sequence[tuple[int, float, int]] = [
        (own.first_error, labelled_error(labels), question_hash(own.trace.question))
        for own in results
        if len(labels := np.array([step.label for step in own.trace.steps], float))
    ]
    if not rows:
        return None
    named, truths, questions = zip(*rows, strict=True)
    return score_errors(np.array(named), np.array(truths, float), np.array(questions, np.uint64))
