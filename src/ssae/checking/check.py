"""`check`: each trace's verdict, each step's probability of being right, and the first wrong step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Unpack

import numpy as np
from scipy import special

from ssae import bundled, keywords, notebook
from ssae.checking.checker.checker import Checker, Opinion, find_checker, require_checker
from ssae.checking.checker.concerns import Concern, all_concerns
from ssae.checking.checker.first_errors import NONE, labelled_error, score_errors, suspect
from ssae.checking.false_calculations import Slip, StepMoves, slips
from ssae.checking.marked_token import marked_token
from ssae.checking.probes.probing import FirstErrors
from ssae.checking.step_moves import StepMoveReader, moves_in
from ssae.checking.steps.readings import TraceReading, encoded_for_reading, has_reasoning
from ssae.checking.steps.signals import SIGNALS
from ssae.checking.verdicts import Verdict, verdict_of
from ssae.console import log
from ssae.files import PathLike
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.explanations.checked_labels import CheckedLabels
from ssae.store.explanations.record import Explanation
from ssae.store.inputs import Inputs
from ssae.store.schema import StoredTrace
from ssae.traces import Trace, question_hash
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_REASONS = 3
_OF_SLIPS = ("false calculation", "false calculation earlier")
_SHOWN_AS = {
    "broken result": "broken result",
    "negative result": "negative result",
    "false equation": "false equation",
    "answer that ignores numbers of the question": "number left out",
    "answer that is not the last result": "answer that is not the last result",
}
"""For a signal that a user can check, the kind of concern whose sentences say what it saw."""


@dataclass(frozen=True)
class Reason:
    """A feature or another input of the checker, and what it adds to the log-odds that a step is right."""

    feature: int | None
    label: str | None
    weight: float


@dataclass(frozen=True)
class CheckedStep:
    features: tuple[Reason, ...]
    signals: tuple[Reason, ...]
    """The features and the other inputs that weighed most, the latter against their usual values."""
    false_calculations: tuple[str, ...]
    concerns: tuple[str, ...] = ()
    """Sentences on what lowered its score, where that is certain from the text."""
    marked: str | None = None
    """A sentence on the token that set off an error feature, if that made the step doubtful."""


@dataclass(frozen=True)
class Checked(notebook.OfTraces):
    """A trace's verdict, and the score of each step. Its table has a row for each step."""

    trace: Trace
    step_scores: tuple[float | None, ...]
    """Each step's probability of being right, given that those before are. A step with no text has None."""
    first_error: int
    """The first wrong step, counted from 0, or -1 if none looks wrong."""
    steps: tuple[CheckedStep, ...]
    verdict: Verdict = "unknown"
    """`wrong` on strong evidence, `suspect` on weak, `passed` on none, and `unknown` if it cannot be told."""
    verdict_step: int | None = None
    """The step to look at, if the verdict is `wrong` or `suspect`."""
    reasons: tuple[str, ...] = ()
    """Why, in sentences."""
    slips: tuple[Slip, ...] = ()
    """Its false calculations, with those that it corrects or only guesses."""

    def _title(self) -> str:
        return " ".join([f"Trace {self.trace.id}: {self.verdict}.", *self.reasons])

    def _rows(self) -> Iterator[notebook.TraceRow]:
        for number, (score, step) in enumerate(zip(self.step_scores, self.steps, strict=True)):
            found = {
                "score": score,
                "is_first_error": number == self.first_error,
                "verdict": self.verdict,
                "is_verdict_step": number == self.verdict_step,
                "false_calculations": step.false_calculations,
                "concerns": step.concerns,
                "label": self.trace.steps[number].label,
            }
            yield self.trace.step_row(number, found)


def _heaviest(terms: np.ndarray) -> list[tuple[int, float]]:
    return [(int(n), float(terms[n])) for n in np.argsort(-abs(terms), kind="stable")[:_REASONS] if terms[n]]


def _checked_step(
    signals: np.ndarray,
    feature_terms: np.ndarray,
    signal_terms: np.ndarray,
    label_of: Callable[[int], str | None],
    concerns: Sequence[Concern],
) -> CheckedStep:
    features = [(n, label_of(n), weight) for n, weight in _heaviest(feature_terms)]
    lowering = [
        SIGNALS[n] for n in np.argsort(signal_terms, kind="stable") if signal_terms[n] < 0 < signals[n]
    ]
    sentence_of = {concern.kind: concern.sentence for concern in reversed(concerns) if concern.sentence}
    sentences = [sentence_of[_SHOWN_AS[name]] for name in lowering if _SHOWN_AS.get(name) in sentence_of]
    return CheckedStep(
        features=tuple(Reason(*feature) for feature in features),
        signals=tuple(Reason(None, SIGNALS[n], weight) for n, weight in _heaviest(signal_terms)),
        false_calculations=(),
        concerns=tuple(sentences[:_REASONS]),
    )


def _unscored(trace: Trace) -> Checked:
    return Checked(trace, (None,) * len(trace.steps), NONE, (CheckedStep((), (), ()),) * len(trace.steps))


def _labeller(stored: StoredTrace, explanation: Explanation | None) -> Callable[[int, int], str | None]:
    """From a step and a feature to the feature's label, unless that fails on this trace or step."""
    if explanation is None:
        return lambda step, feature: None
    labels, activations = CheckedLabels.on_traces(explanation, [stored]), stored.activations
    return lambda step, feature: labels.label_at(feature, activations[step, feature])


def _scored(
    stored: StoredTrace, reading: TraceReading, checker: Checker, explanation: Explanation | None
) -> Checked:
    label_of, errors = _labeller(stored, explanation), checker.error_features
    blank, probe = _unscored(reading.trace), checker.probe_for(reading.trace.question)
    scores, steps = list(blank.step_scores), list(blank.steps)
    logits = probe.logits(reading.codes, reading.signals)
    of_features, of_signals = probe.terms(reading.codes, reading.signals)
    concerns_at = defaultdict(list)
    for concern in all_concerns(reading.trace):
        concerns_at[concern.step].append(concern)
    for row, number in enumerate(reading.step_numbers):
        scores[number] = float(special.expit(logits[row]))
        concerns = concerns_at[number] + concerns_at[None]
        step = _checked_step(
            reading.signals[row], of_features[row], of_signals[row], partial(label_of, number), concerns
        )
        steps[number] = replace(
            step, marked=marked_token(stored, number, of_features[row, :errors], logits[row])
        )
    likeliest = suspect(logits)
    first_error = reading.step_numbers[likeliest.step] if likeliest.odds > probe.threshold else NONE
    return Checked(reading.trace, tuple(scores), first_error, tuple(steps))


def _with_verdict(checked: Checked, found: tuple[Slip, ...], opinion: Opinion | str | None) -> Checked:
    steps = list(checked.steps)
    for number, in_step in groupby(found, lambda slip: slip.step):
        steps[number] = replace(steps[number], false_calculations=tuple(slip.calculation for slip in in_step))
    verdict, step, reasons = verdict_of(checked.trace, found, opinion)
    return replace(
        checked, steps=tuple(steps), verdict=verdict, verdict_step=step, reasons=reasons, slips=found
    )


def checked_trace(
    stored: StoredTrace,
    checker: Checker | None,
    explanation: Explanation | None = None,
    step_moves: StepMoves | None = None,
) -> Checked:
    """Check one trace that was encoded as its checker needs; without a checker, only its calculations.

    The explanation names the features. `step_moves` gives moves and marks where `stored` has none.
    """
    trace = stored.trace
    found = slips(trace, lambda steps: moves_in(stored.rows) or (step_moves(steps) if step_moves else {}))
    if checker is None or not has_reasoning(trace):
        return _with_verdict(_unscored(trace), found, None)
    reading = TraceReading.of(stored, checker.reads_logprobs)
    # Slips have their own say in the verdict, and one that was corrected must not count a second time.
    without_slips = replace(reading, signals=reading.signals * ~np.isin(SIGNALS, _OF_SLIPS))
    scored = _scored(stored, reading, checker, explanation)
    opinion = checker.opinion(without_slips)
    if opinion.heeds_steps and (marked := scored.steps[opinion.step].marked):
        opinion = replace(opinion, concerns=(marked, *opinion.concerns))
    return _with_verdict(scored, found, opinion)


def _open(data: Data, model: SSAE | PathLike | None, probe: PathLike | None, use: Use) -> Inputs:
    inputs = Inputs.open(data, model, use, default=bundled.MODEL, answers=False, pooled=True)
    is_annotated = inputs.is_stored and inputs.store.info.head
    if is_annotated and model is None and probe is None and find_checker(inputs) is None:
        log.info("The model of %s has no checker, so that of math-small is used.", inputs.store.folder)
        return Inputs.open(inputs.store, bundled.MODEL, use, pooled=True)
    return inputs


def _sparing(
    inputs: Inputs, checker: Checker, labels: Explanation | None, step_moves: StepMoveReader
) -> Iterator[Checked]:
    """The backbone reads only the traces whose verdict can depend on it, and those with labelled steps."""
    spared, wanted = {}, []
    for number, trace in inputs.numbered():
        unfamiliar = checker.unfamiliar(trace) if has_reasoning(trace) else None
        if (unfamiliar or trace.cut_off) and all(step.label is None for step in trace.steps):
            spared[number] = unfamiliar
        else:
            wanted.append(number)
    scored = encoded_for_reading(inputs, wanted, checker.reads_logprobs)
    for number, trace in inputs.numbered():
        if number in spared:
            yield _with_verdict(
                _unscored(trace), slips(trace, partial(step_moves, number, trace)), spared[number]
            )
        else:
            yield checked_trace(next(scored), checker, labels, partial(step_moves, number, trace))


def check_each(
    data: Data,
    model: SSAE | PathLike | None = None,
    *,
    probe: PathLike | None = None,
    explanation: Explanation | PathLike | None = None,
    score_unknown: bool = True,
    **settings: Unpack[keywords.UseKeywords],
) -> Iterator[Checked]:
    """As `check`, but yield each result as soon as it is ready."""
    (use,) = typed(settings, Use)
    inputs = _open(data, model, probe, use)
    checker, step_moves = require_checker(inputs, probe), StepMoveReader(inputs)
    labels = inputs.explanation(explanation)
    if not score_unknown:
        return _sparing(inputs, checker, labels, step_moves)
    return (
        checked_trace(stored, checker, labels, partial(step_moves, stored.number, stored.trace))
        for stored in encoded_for_reading(inputs, None, checker.reads_logprobs)
    )


@takes(Use)
def check(
    data: Data,
    model: SSAE | PathLike | None = None,
    *,
    probe: PathLike | None = None,
    explanation: Explanation | PathLike | None = None,
    score_unknown: bool = True,
    **settings: Unpack[keywords.UseKeywords],
) -> notebook.ResultList[Checked]:
    """Give each trace a verdict with its reasons, score each step, and find the first wrong one.

    Args:
        data: Files, traces, a store or a run. The last two hold all that their own checker needs.
        model: The model, its folder or its name. By default it is a store's own, or else `math-small`.
        probe: The folder with the checker, if it is not beside the model.
        explanation: The labels of the features, or their folder, if they are not beside the model.
        score_unknown: Whether to score the steps of traces that were cut off or are unfamiliar to the
            checker. Their verdicts do not depend on it, and long thinking takes minutes to score. Without
            it, their `step_scores` are None and their `first_error` is -1, unless their steps have labels.
        **settings: The flags of `ssae check`, with underscores.
    """
    return notebook.ResultList(
        check_each(data, model, probe=probe, explanation=explanation, score_unknown=score_unknown, **settings)
    )


def first_errors(results: Iterable[Checked]) -> FirstErrors | None:
    """ProcessBench's F1 of `results` against their traces' labels, if some are wrong and some right.

    Args:
        results: What `check` gave for traces whose steps have labels.
    """
    rows = [
        (result.first_error, labelled_error(labels), question_hash(result.trace.question))
        for result in results
        if len(labels := np.array([step.label for step in result.trace.steps], float))
    ]
    if not rows:
        return None
    named, truths, questions = zip(*rows, strict=True)
    return score_errors(np.array(named), np.array(truths, float), np.array(questions, np.uint64))
