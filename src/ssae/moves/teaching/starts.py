"""A mark's first labels: from sentences, a regular expression, a feature, or a field of the data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.moves.teaching.sheets import Answer
from ssae.moves.teaching.steps import LoadedSteps, label_of
from ssae.store.hosts import hosted_rows
from ssae.store.inputs import Inputs
from ssae.store.marks import LabelSource, StepLabel
from ssae.store.selection import Selection
from ssae.store.step_labels import given_mark, require_one_for_each_step

_MOST_GUESSES = 40
_STRONG = 0.6
"""A feature's steps are guessed to have the mark down to this share of its largest activation."""


def from_examples(texts: Sequence[str], inputs: Inputs, steps: LoadedSteps) -> Iterator[StepLabel]:
    """Each text is read once by the model."""
    with progress("Reading the examples", len(texts)) as advance:
        for text in texts:
            rows = hosted_rows(text, inputs, steps.traces)
            yield replace(label_of(rows, text, steps.head_name, "example", inputs.features), label=True)
            advance(1)


def _guesses(steps: LoadedSteps, rows: np.ndarray, source: LabelSource) -> list[StepLabel]:
    """The first of `rows` from each question, then the second, and so on."""
    rows, seen = rows[steps.is_judged[rows]], Counter[int]()
    turns = []
    for question in steps.questions[rows].tolist():
        turns.append(seen[question])
        seen[question] += 1
    chosen = rows[np.argsort(turns, kind="stable")[:_MOST_GUESSES]].tolist()
    return [replace(steps.ask(row).unanswered, label=True, source=source) for row in chosen]


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise SSAEError(f"{flag('pattern')} is no regular expression: {error}.") from None


def from_pattern(pattern: re.Pattern[str], steps: LoadedSteps) -> list[StepLabel]:
    rows = np.flatnonzero([bool(pattern.search(text)) for text in steps.table["text"].to_pylist()])
    if not (guesses := _guesses(steps, np.random.default_rng(0).permutation(rows), "pattern")):
        raise SSAEError(
            f"{flag('pattern')} matches none of the {len(steps):,} steps. Loosen it, or give "
            f"{flag('examples')}."
        )
    log.info("The pattern matches %d of %d steps.", len(rows), len(steps))
    return guesses


def from_feature(feature: int, steps: LoadedSteps) -> list[StepLabel]:
    activations = steps.activations[:, [feature]].toarray()[:, 0] * steps.is_judged
    if not activations.any():
        raise SSAEError(f"Feature {feature} is active in none of the {len(steps):,} steps.")
    rows = np.flatnonzero(activations >= _STRONG * activations.max())
    return _guesses(steps, rows[np.argsort(-activations[rows])], "feature")


def from_field(field: str, traces: Selection) -> list[Answer]:
    """The data's own labels: a list in each row, with true, false or null for each step."""
    answers = []
    for _, trace in traces.store.traces(traces.numbers.tolist()):
        require_one_for_each_step(trace, [field])
        labels = (given_mark(trace, step, field) for step in trace.steps)
        answers += [Answer(trace.id, step, label) for step, label in enumerate(labels) if label is not None]
    if not answers:
        raise SSAEError(f"{flag('label_field')} is {field!r}, but no step has true or false in it.")
    return answers
