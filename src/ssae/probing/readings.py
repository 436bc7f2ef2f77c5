"""One pass over traces, giving each step's code and everything that it is compared with."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ssae.console import progress
from ssae.model.base import SSAE
from ssae.model.batch import States
from ssae.model.encoded import EncodedTrace
from ssae.model.encoding import encode_chunk
from ssae.model.layout import Window, all_parts
from ssae.probing import signals
from ssae.store.inputs import Inputs
from ssae.traces import Trace, question_hash


@dataclass(frozen=True)
class Reading:
    """One trace. Each array has a row per step."""

    trace: Trace
    codes: sparse.csr_array
    tokens: list[np.ndarray]
    logprobs: np.ndarray
    """Summed over the step's tokens."""
    signals: np.ndarray
    """POSITION, LOGPROBS and ARITHMETIC, side by side."""
    context: np.ndarray
    """The backbone's state before the step, at the layer that `frozen` reads."""
    dense: np.ndarray
    """At that layer: the mean over the step's tokens, and its last token."""
    opening: np.ndarray
    """The final state before the step, from which the backbone predicts its first token."""


def _by_step(windows: Sequence[Window]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each step of one trace: its tokens, and the rows that predict them. The next row reads each."""
    tokens: dict[int, list[np.ndarray]] = {}
    rows: dict[int, list[np.ndarray]] = {}
    row = 0
    for window in windows:
        for start, end, number, *_ in window.parts.tolist():
            tokens.setdefault(number, []).append(window.ids[start:end])
            rows.setdefault(number, []).append(np.arange(row, row + end - start))
            row += end - start + 1
    return ((np.concatenate(tokens[number]), np.concatenate(rows[number])) for number in tokens)


def _first_rows(windows: Sequence[Window]) -> np.ndarray:
    parts = all_parts(windows)
    sizes = parts.end - parts.start + 1
    return (np.cumsum(sizes) - sizes)[parts.offset == 0]


def _reading(model: SSAE, trace: Trace, windows: Sequence[Window], codes: Tensor, states: States) -> Reading:
    tokens, rows = zip(*_by_step(windows), strict=True)
    middle, firsts = states.middle.numpy(), _first_rows(windows)
    read = [own + 1 if len(own) else [first] for own, first in zip(rows, firsts, strict=True)]
    logprobs = [states.logprobs.numpy()[own] for own in rows]
    is_digit = cache(lambda token: model.layout.text([token]).strip().isdigit())
    digits = [np.array([is_digit(token) for token in own.tolist()], bool) for own in tokens]
    groups = [
        signals.position_signals(int(windows[0].parts.start[0]), [len(own) for own in tokens]),
        signals.logprob_signals(logprobs, digits),
        signals.arithmetic_signals(trace.question, [step.text for step in trace.steps]),
    ]
    dense = [np.append(middle[own].mean(0, np.float32), middle[own[-1]]) for own in read]
    return Reading(
        trace,
        sparse.csr_array(codes.numpy()),
        list(tokens),
        np.array([own.sum() for own in logprobs]),
        np.hstack(groups),
        middle[firsts],
        np.array(dense, np.float16),
        states.final.numpy()[firsts],
    )


def encode_and_read(inputs: Inputs) -> Iterator[tuple[EncodedTrace, Reading]]:
    """Of each trace that has steps, in order."""
    corpus, model = inputs.corpus, inputs.model
    inputs.states.reserve(corpus.take(range(len(corpus))))
    spans = (pair for pair in zip(inputs.traces, corpus.by_trace(), strict=True) if pair[1])
    with progress("Encoding", corpus.tokens.sum()) as advance:
        for laid_out in inputs.chunks(spans, advance):
            states = inputs.states.read([window for _, own in laid_out for window in own])
            encoded = encode_chunk(model, laid_out, lambda _: states)  # noqa: B023
            pieces = states.split_by_trace([windows for _, windows in laid_out])
            for (trace, windows), own, piece in zip(laid_out, encoded, pieces, strict=True):
                yield own, _reading(model, trace, windows, own.codes, piece)


def read_traces(inputs: Inputs) -> Iterator[Reading]:
    return (reading for _, reading in encode_and_read(inputs))


class Steps:
    """The steps of many readings, end to end."""

    def __init__(self, readings: Iterable[Reading]) -> None:
        self.readings = list(readings)
        self.counts = np.array([len(own.tokens) for own in self.readings])
        self.places = [(own.trace, number) for own in self.readings for number in range(len(own.tokens))]
        self.tokens = [tokens for own in self.readings for tokens in own.tokens]
        hashes = np.array([question_hash(own.trace.question) for own in self.readings], np.uint64)
        self.questions = hashes.repeat(self.counts)

    def __len__(self) -> int:
        return len(self.places)

    def column(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(own, name) for own in self.readings])

    @cached_property
    def codes(self) -> sparse.csr_array:
        return sparse.vstack([own.codes for own in self.readings], "csr")

    def backbone_openings(self, model: SSAE, rows: np.ndarray) -> np.ndarray:
        """[vocabulary]: how the backbone would open a step, on average over the contexts of `rows`."""
        states = torch.from_numpy(self.column("opening")[rows]).to(model.device)
        chances = [model.backbone.head.logits(own).softmax(1).sum(0) for own in states.split(128)]
        return torch.stack(chances).sum(0).cpu().double().numpy() / len(rows)
