"""Encoded traces as probes and the checker take them: each step's code, and the signals beside it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from ssae.checking.steps import signals
from ssae.store.inputs import Inputs
from ssae.store.schema import StoredTrace
from ssae.traces import Trace, question_hash


def _are_digits(tokens: Sequence[str]) -> np.ndarray:
    """A character of several tokens, such as ①, is the text of the last of them, and counts for none."""
    pairs = pairwise([" ", *tokens])
    return np.array([t.strip().isdigit() and (t.isascii() or before != "") for before, t in pairs], bool)


def has_reasoning(trace: Trace) -> bool:
    """Whether a trace has any text beside its tool calls."""
    return any(step.kind == "text" and step.text.strip() for step in trace.steps)


def steps_with_text(trace: Trace) -> list[int]:
    """The numbers of the steps that say something. The others are not scored, nor learned from.

    Tool calls count only in a run that has nothing else, which would otherwise lose its vote.
    """
    kind = "text" if has_reasoning(trace) else "call"
    return [number for number, step in enumerate(trace.steps) if step.kind == kind and step.text.strip()]


@dataclass(frozen=True)
class TraceReading:
    """A trace that has steps with text. Each array and list has an entry for each of those."""

    trace: Trace
    step_numbers: list[int]
    codes: sparse.csr_array
    token_ids: list[np.ndarray]
    token_logprobs: list[np.ndarray] | None
    """None if they were not asked for. Their signals are then 0."""
    signals: np.ndarray
    """[steps, SIGNALS]."""

    @staticmethod
    def of(stored: StoredTrace, with_logprobs: bool = True) -> "TraceReading":
        trace, ids = stored.trace, stored.token_ids
        assert ids is not None and stored.question_tokens is not None
        logprobs = stored.token_logprobs if with_logprobs else [np.zeros(len(step)) for step in ids]
        assert logprobs is not None
        texts = [step.text for step in trace.steps]
        kinds = [
            signals.position_signals(stored.question_tokens, list(map(len, ids))),
            signals.logprob_signals(logprobs, list(map(_are_digits, stored.tokens))),
            signals.arithmetic_signals(trace.question, texts),
            signals.claim_signals(trace.question, texts),
        ]
        kept = steps_with_text(trace)
        ids, logprobs = [ids[n] for n in kept], [logprobs[n] for n in kept] if with_logprobs else None
        return TraceReading(trace, kept, stored.codes[kept], ids, logprobs, np.hstack(kinds)[kept])


def encoded_for_reading(
    inputs: Inputs, numbers: Collection[int] | None, logprobs: bool
) -> Iterator[StoredTrace]:
    """Traces with all that `TraceReading.of` needs. A store of version 1 lacks the ids of their tokens."""
    return inputs.encoded(numbers, logprobs or (inputs.is_stored and not inputs.store.has_token_ids))


def read_chosen(
    inputs: Inputs, traces: Iterable[Trace], numbers: np.ndarray | None, logprobs: bool
) -> Iterator[TraceReading]:
    """Read some `traces` of `inputs`. A store looks up their `numbers`, and gives them in its own order."""
    if numbers is not None and inputs.is_stored:
        encoded = encoded_for_reading(inputs, numbers.tolist(), logprobs)
    else:
        encoded = inputs.of(traces).encoded(logprobs=logprobs)
    return (TraceReading.of(stored, logprobs) for stored in encoded)


class ReadSteps:
    """The steps of many readings, end to end. A row is a step with text."""

    def __init__(self, readings: Iterable[TraceReading]) -> None:
        self.readings = list(readings)
        self.counts = np.array([len(reading.token_ids) for reading in self.readings])
        self.places = [(r.trace, number) for r in self.readings for number in r.step_numbers]
        """Each row's trace, and its step's number in it."""
        self.token_ids = [ids for reading in self.readings for ids in reading.token_ids]
        self.signals = np.concatenate([reading.signals for reading in self.readings])
        hashes = np.array([question_hash(reading.trace.question) for reading in self.readings], np.uint64)
        self.questions = hashes.repeat(self.counts)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def codes(self) -> sparse.csr_array:
        return sparse.vstack([reading.codes for reading in self.readings], "csr")
