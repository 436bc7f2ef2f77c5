"""Each step's value for each target, and where it comes from."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ssae.backbone.context import Context
from ssae.checking.probes import judge
from ssae.checking.probes.corruptions import is_sound
from ssae.checking.probes.probe_config import ProbeConfig, Source
from ssae.checking.probes.probing import Agreement
from ssae.checking.probes.targets import Amount, Choice, FirstToken, ProbeTarget, Verdict
from ssae.checking.probes.views import Views
from ssae.checking.steps.readings import ReadSteps
from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.llm import LLM
from ssae.store.inputs import Inputs
from ssae.traces import Trace
from ssae.traces.calculations.arithmetic import verify
from ssae.traces.calculations.expressions import NUMBER, value_of

BUILT_IN = ("length", "first_token", "correctness", "logicality", "reconstructed")
_SOURCES = {
    "data": "the data's own labels",
    "arithmetic": "the arithmetic check",
    "answer": "each trace's final answer",
    "corruptions": "corruptions of right steps",
}
_MOST_CLASSES = 100
_DECODED_AT_ONCE = 512


def sources_for(traces: Sequence[Trace], config: ProbeConfig) -> tuple[Source, ...]:
    """The sources of labels of correctness. There are none if correctness is no target."""
    if "correctness" not in config.targets:
        return ()
    if config.labels:
        return tuple(dict.fromkeys(config.labels))
    if any(step.label is False for trace in traces for step in trace.steps):
        return ("data",)
    wrong = sum(trace.correct is False for trace in traces)
    # A few among reference solutions are more likely slips in reading their answers.
    is_mixed = wrong > 0.02 * len(traces) and any(trace.correct for trace in traces)
    return ("answer",) if is_mixed else ("corruptions",)


def require_labels(traces: Sequence[Trace], config: ProbeConfig, has_judge: bool) -> None:
    """Refuse what cannot be labelled, and settings that would have no effect, before any costly work."""
    needs_judge = "logicality" in config.targets or "judge" in config.labels
    if needs_judge and not has_judge:
        raise SSAEError(
            f"Logicality and {flag('labels', 'judge')} need a language model. Give one with {flag('llm')}."
        )
    if not needs_judge and (has_judge or config.judge_steps != ProbeConfig.judge_steps):
        unused = flag("llm") if has_judge else flag("judge_steps")
        raise SSAEError(
            f"{unused} is for {flag('labels', 'judge')} and {flag('targets', 'logicality')}. Add one, or "
            "leave it out."
        )
    if not config.targets or not config.probes:
        raise SSAEError(f"{flag('targets')} and {flag('probes')} each need at least one value.")
    if config.probes != ProbeConfig.probes and set(config.inputs) <= {"naive"}:
        log.warning(
            f"{flag('probes')} has no effect, because {flag('inputs')} names nothing to train a probe on."
        )
    if config.labels and "correctness" not in config.targets:
        raise SSAEError(f"{flag('labels')} is for correctness. Add it to {flag('targets')}.")
    if "data" in config.labels and all(step.label is None for trace in traces for step in trace.steps):
        raise SSAEError(
            f"{flag('labels')} is data, but no step has a label. Name their field with "
            f"{flag('labels_field')}."
        )
    if "answer" in config.labels and all(trace.correct is None for trace in traces):
        raise SSAEError(
            f"{flag('labels')} is answer, but no trace has a gold answer. Name it with {flag('gold_field')}."
        )
    columns = sorted({name for trace in traces for step in trace.steps for name in step.metadata})
    for name in config.targets:
        if name not in (*BUILT_IN, *columns):
            raise SSAEError(f"There is no target {name!r}. Choose from {', '.join((*BUILT_IN, *columns))}.")
        if name not in BUILT_IN:
            _column(name, [step.metadata.get(name) for trace in traces for step in trace.steps])


def _column(name: str, cells: Sequence[Any]) -> ProbeTarget:
    """Make a target of one of the data's columns. A list, such as of tags, counts as one value."""
    source, filled = f"the column {name}", [cell for cell in cells if cell is not None and cell == cell]
    if all(isinstance(cell, int | float) for cell in filled):
        values = np.array(cells, float)
        values[np.isinf(values)] = np.nan
        return (Verdict if set(filled) <= {0, 1} else Amount)(name, source, values)
    names = sorted({json.dumps(cell, default=str) for cell in filled})
    if len(names) > _MOST_CLASSES:
        raise SSAEError(f"The column {name} has {len(names)} values. A probe takes up to {_MOST_CLASSES}.")
    numbers = {text: number for number, text in enumerate(names)}
    return Choice(name, source, np.array([numbers.get(json.dumps(c, default=str)) for c in cells], float))


def _last_number(text: str) -> Any:
    return value_of(numbers[-1]) if (numbers := NUMBER.findall(text)) else None


class ProbeLabels:
    """The first `given` steps are the user's. The others belong to corrupted copies of traces."""

    def __init__(
        self, inputs: Inputs, views: Views, steps: ReadSteps, given: int, config: ProbeConfig, llm: LLM | None
    ) -> None:
        self._inputs, self._views, self._steps, self._config, self._llm = inputs, views, steps, config, llm
        self._places = steps.places[:given]
        self._verdicts: dict[str, np.ndarray] = {}

    def _of_given(self, values: Sequence[Any]) -> np.ndarray:
        return np.append(np.array(values, float), np.full(len(self._steps) - len(values), np.nan))

    @cached_property
    def _data_labels(self) -> np.ndarray:
        return self._of_given([trace.steps[number].label for trace, number in self._places])

    def _judged(self, criterion: str) -> Verdict:
        assert self._llm is not None
        if criterion not in self._verdicts:
            rows = judge.choose_steps(
                self._data_labels[: len(self._places)], self._config.judge_steps, self._config.seed
            )
            self._verdicts[criterion] = values = self._of_given([])
            values[rows] = judge.judge(self._llm, [self._places[row] for row in rows], criterion)
        return Verdict(criterion, f"model-labelled by {self._llm.name}", self._verdicts[criterion])

    def agreement(self) -> Agreement | None:
        if not self._llm or "correctness" not in self._verdicts:
            return None
        return judge.agreement(self._llm.name, self._verdicts["correctness"], self._data_labels)

    def correctness(self, source: Source) -> Verdict:
        match source:
            case "judge":
                return self._judged("correctness")
            case "data":
                values = self._data_labels
            case "arithmetic":
                values = self._of_given([verify(trace.steps[number].text) for trace, number in self._places])
            case "answer":
                values = self._of_given([trace.correct for trace, _ in self._places])
            case "corruptions":
                sound = np.repeat([is_sound(r.trace) for r in self._steps.readings], self._steps.counts)
                values = np.where(sound, 1.0, np.nan)
                made = self._steps.places[len(self._places) :]
                values[len(self._places) :] = np.array([trace.steps[n].label for trace, n in made], float)
        return Verdict("correctness", _SOURCES[source], values)

    def _reconstructed(self) -> list[bool | None]:
        """The paper's label: whether the step's reconstruction ends in the same number."""
        texts = [trace.steps[number].text for trace, number in self._places]
        rows = [row for row, text in enumerate(texts) if NUMBER.search(text)]
        is_same: list[bool | None] = [None] * len(texts)
        with progress("Decoding", len(rows)) as advance:
            for first in range(0, len(rows), _DECODED_AT_ONCE):
                chosen = rows[first : first + _DECODED_AT_ONCE]
                contexts = [Context.before(*self._places[row]) for row in chosen]
                codes = torch.from_numpy(self._steps.codes[chosen].toarray())
                longest = max(len(self._steps.token_ids[row]) for row in chosen)
                decoded = self._inputs.model.decode(contexts, codes, max_tokens=2 * longest)
                for row, text in zip(chosen, decoded, strict=True):
                    is_same[row] = _last_number(text) == _last_number(texts[row])
                advance(len(chosen))
        return is_same

    def target(self, name: str) -> ProbeTarget:
        """The labels of every target except correctness, which has its own sources."""
        tokens = self._steps.token_ids[: len(self._places)]
        match name:
            case "length":
                return Amount(name, "the step's tokens", self._of_given([len(ids) for ids in tokens]))
            case "first_token":
                firsts = self._of_given([ids[0] if len(ids) else None for ids in tokens])
                return FirstToken(name, "the step's tokens", firsts, self._views.openings)
            case "logicality":
                return self._judged(name)
            case "reconstructed":
                return Verdict(name, "the model's reconstructions", self._of_given(self._reconstructed()))
        cells = [trace.steps[number].metadata.get(name) for trace, number in self._places]
        return _column(name, cells + [None] * (len(self._steps) - len(cells)))
