"""The traces that are probed: a sample of each source, and whether it is learned from, scored, or both."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ssae.checking.probes.corruptions import corruptions, is_sound
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.checking.steps.readings import TraceReading, read_chosen, steps_with_text
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.sae.error_features import ERROR_QUESTIONS
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS, Trace, question_hash


@dataclass(frozen=True)
class ProbeData:
    """Traces from one source. Those that are both learned from and scored are scored fold by fold."""

    inputs: Inputs
    traces: dict[int, Trace]
    """By their numbers in `inputs`, in order."""
    may_train: bool
    is_scored: bool

    def readings(self, logprobs: bool) -> list[TraceReading]:
        if not self.traces:
            return []
        return list(read_chosen(self.inputs, self.traces.values(), np.array(list(self.traces)), logprobs))


def _unlearned(inputs: Inputs, questions: list[int]) -> list[int]:
    """A model's error features know the labels of some questions, on which a probe would seem too good."""
    learned = set(inputs.model.provenance.get(ERROR_QUESTIONS, ())) if "error" in inputs.groups else set()
    kept = [asked for asked in questions if f"{asked:016x}" not in learned]
    if questions and not kept:
        raise SSAEError("The model's error features have learned from all of these questions. Give others.")
    if left_out := len(questions) - len(kept):
        log.info("Questions left out, since the model's error features have learned from them: %d.", left_out)
    return kept


def _sampled(inputs: Inputs, config: ProbeConfig) -> dict[int, Trace]:
    """The traces with steps, of as many random questions as have about `config.max_steps` steps."""
    steps = Counter[int]()
    for trace in inputs.traces:
        steps[question_hash(trace.question)] += len(steps_with_text(trace))
    questions = _unlearned(inputs, sorted(+steps))
    order = [questions[n] for n in np.random.default_rng(config.seed).permutation(len(questions))]
    count = int(np.searchsorted(np.cumsum([steps[asked] for asked in order]), config.max_steps, "right"))
    if len(kept := set(order[: max(count, FOLDS)])) < len(order):
        log.info(f"Using %d of the %d questions; see {flag('max_steps')}.", len(kept), len(order))
    return {
        n: trace
        for n, trace in inputs.numbered()
        if steps_with_text(trace) and question_hash(trace.question) in kept
    }


def choose_data(
    data: Inputs, config: ProbeConfig, test: Inputs | None = None, also_train: Inputs | None = None
) -> list[ProbeData]:
    """Sample each source. With `test`, none of its questions is learned from."""
    main = ProbeData(data, _sampled(data, config), may_train=True, is_scored=test is None)
    added = [ProbeData(also_train, _sampled(also_train, config), True, False)] if also_train else []
    tested = [ProbeData(test, _sampled(test, config), False, True)] if test else []
    if not all(part.traces for part in (main, *tested)):
        raise SSAEError("The data has no steps. Give questions with worked solutions.")
    if test is None:
        return [*added, main]
    asked, trained, left_out = {question_hash(trace.question) for trace in test.traces}, [], 0
    for part in (main, *added):
        kept = {n: trace for n, trace in part.traces.items() if question_hash(trace.question) not in asked}
        trained.append(replace(part, traces=kept))
        left_out += len(part.traces) - len(kept)
    if not any(part.traces for part in trained):
        raise SSAEError(
            f"Every question of the data is also in {flag('test')}. Leave {flag('test')} out to score by "
            "folds."
        )
    if left_out:
        log.warning(
            f"Traces left out of the data, since {flag('test')} has their questions too: %d.", left_out
        )
    return trained + tested


def traces_of(parts: Sequence[ProbeData]) -> list[Trace]:
    return [trace for part in parts for trace in part.traces.values()]


def corrupted(parts: Sequence[ProbeData], seed: int) -> Iterator[ProbeData]:
    """Yield corrupted copies of the sound traces. No step is borrowed from data that plays another part."""
    for role, alike in groupby(parts, lambda part: (part.may_train, part.is_scored)):
        copies = corruptions(list(filter(is_sound, traces_of(list(alike)))), seed)
        yield ProbeData(parts[0].inputs.of(copies), dict(enumerate(copies)), *role)
