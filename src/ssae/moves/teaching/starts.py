"""A mark's first labels: from sentences, a regular expression, a feature, or a field of the data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.moves.teaching.sheets import TableAnswer, read_answers
from ssae.moves.teaching.steps import LoadedSteps, label_of, steps_of
from ssae.store.hosts import hosted_rows
from ssae.store.inputs import Inputs
from ssae.store.marks import LabelSource, StepLabel
from ssae.store.selection import Selection
from ssae.store.step_labels import given_mark, require_one_for_each_step

if TYPE_CHECKING:
    import pandas as pd

_MOST_GUESSES = 40
_STRONG = 0.6
"""A feature's steps are guessed to have the mark down to this share of its largest activation."""


def from_examples(texts: Sequence[str], inputs: Inputs, steps: LoadedSteps) -> Iterator[StepLabel]:
    """Each text is read once by the model."""
    for number, text in enumerate(texts, 1):
        log.info("Reading example %d of %d.", number, len(texts))
        rows = hosted_rows(text, inputs, steps.traces)
        yield replace(label_of(rows, text, steps.head_name, "example", inputs.features), label=True)


def _guesses(steps: LoadedSteps, rows: np.ndarray, source: LabelSource) -> list[StepLabel]:
    """The first of `rows` from each question, then the second, and so on."""
    rows, seen = rows[steps.is_judged[rows]], Counter[int]()
    turns = []
    for question in steps.questions[rows].tolist():
        turns.append(seen[question])
        seen[question] += 1
    chosen = rows[np.argsort(turns, kind="stable")[:_MOST_GUESSES]].tolist()
    return [replace(steps.ask(row).unanswered, label=True, source=source) for row in chosen]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise SSAEError(f"{flag('pattern')} is no regular expression: {error}.") from None


def _from_pattern(pattern: re.Pattern[str], steps: LoadedSteps) -> list[StepLabel]:
    rows = np.flatnonzero([bool(pattern.search(text)) for text in steps.table["text"].to_pylist()])
    if not (guesses := _guesses(steps, np.random.default_rng(0).permutation(rows), "pattern")):
        raise SSAEError(
            f"{flag('pattern')} matches none of the {len(steps):,} steps. Loosen it, or give "
            f"{flag('examples')}."
        )
    log.info("The pattern matches %d of %d steps.", len(rows), len(steps))
    return guesses


def _from_feature(feature: int, steps: LoadedSteps) -> list[StepLabel]:
    activations = steps.activations[:, [feature]].toarray()[:, 0] * steps.is_judged
    if not activations.any():
        raise SSAEError(f"Feature {feature} is active in none of the {len(steps):,} steps.")
    rows = np.flatnonzero(activations >= _STRONG * activations.max())
    return _guesses(steps, rows[np.argsort(-activations[rows])], "feature")


def _from_guesses(guesses: "pd.DataFrame", traces: Selection, head_name: str | None) -> list[StepLabel]:
    places = [answer[:2] for answer in read_answers(guesses.assign(label=True), traces)]
    if not (steps := steps_of(traces, {trace_id for trace_id, _ in places}, head_name)):
        raise SSAEError("None of the guessed steps is in these traces. Give the data that they are from.")
    ids = set(steps.traces.ids)
    return _guesses(steps, np.array([steps.row(*place) for place in places if place[0] in ids]), "feature")


def from_field(field: str, traces: Selection) -> list[TableAnswer]:
    """The data's own labels: a list in each row, with true, false or null for each step."""
    answers = []
    for _, trace in traces.store.traces(traces.numbers.tolist()):
        require_one_for_each_step(trace, [field])
        labels = (given_mark(trace, step, field) for step in trace.steps)
        answers += [
            TableAnswer(trace.id, step, label) for step, label in enumerate(labels) if label is not None
        ]
    if not answers:
        raise SSAEError(f"{flag('label_field')} is {field!r}, but no step has true or false in it.")
    return answers


@dataclass(frozen=True)
class Starts:
    """What a mark can start from, other than labels."""

    sentences: list[str]
    pattern: re.Pattern[str] | None
    features: list[int | str]
    guesses: "pd.DataFrame | None"

    @staticmethod
    def of(
        examples: str | Sequence[str],
        pattern: str | None,
        features: int | str | Sequence[int | str],
        guesses: "pd.DataFrame | None",
    ) -> "Starts":
        sentences = [text.strip() for text in ([examples] if isinstance(examples, str) else examples)]
        if not all(sentences):
            raise SSAEError("One of the examples is empty.")
        named = [features] if isinstance(features, int | np.integer | str) else list(features)
        return Starts(sentences, None if pattern is None else _compiled(pattern), named, guesses)

    @property
    def is_given(self) -> bool:
        return bool(self.sentences or self.pattern or self.features or self.guesses is not None)

    def labels(self, inputs: Inputs, steps: LoadedSteps, earlier: Sequence[StepLabel]) -> list[StepLabel]:
        """An example that is among the `earlier` labels is not read again."""
        labels = _from_pattern(self.pattern, steps) if self.pattern else []
        for feature in self.features:
            labels += _from_feature(inputs.feature_number(feature), steps)
        if self.guesses is not None:
            labels += _from_guesses(self.guesses, steps.traces, steps.head_name)
        known = {label.text for label in earlier if label.source == "example"}
        return [
            *labels,
            *from_examples([text for text in self.sentences if text not in known], inputs, steps),
        ]
