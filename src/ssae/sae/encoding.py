"""Whole traces to one code per step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ssae.backbone.batch import Batch, States
from ssae.backbone.layout import TokenLayout, Window, all_parts
from ssae.console import log
from ssae.sae.encoded import EncodedTrace
from ssae.sae.network import Network
from ssae.sae.vectors import novelty
from ssae.traces import Trace

T = TypeVar("T")
StateReader = Callable[[Sequence[Window]], States | None]


@dataclass
class Cuts:
    """Counts what did not fit the model, in order to tell the user."""

    layout: TokenLayout
    traces: int = 0
    questions: int = 0
    steps: int = 0

    def windows(self, trace: Trace) -> list[Window]:
        windows = self.layout.lay_out(trace)
        if windows:
            self.traces += len(windows) > 1
            self.questions += windows[0].question_cut
            self.steps += int((np.bincount(all_parts(windows).step) > 1).sum())
        return windows

    def warn(self) -> None:
        layout = self.layout
        notes = {
            f"Traces longer than the window of {layout.window:,} tokens, whose later steps are read with the "
            "question and the latest steps in view": self.traces,
            f"Questions longer than {layout.question_tokens:,} tokens, cut in the middle": self.questions,
            f"Steps longer than {layout.part_tokens:,} tokens, which are read in parts": self.steps,
        }
        for note, count in notes.items():
            if count:
                log.warning("%s: %d.", note, count)


def chunks(items: Iterable[T], size: Callable[[T], int], model: Network) -> Iterator[list[T]]:
    """Runs of `items` of about `Backbone.chunk_tokens` each."""
    chunk: list[T] = []
    tokens = 0
    for item in items:
        chunk.append(item)
        tokens += size(item)
        if tokens >= model.backbone.chunk_tokens:
            yield chunk
            chunk, tokens = [], 0
    if chunk:
        yield chunk


def sorted_batches(
    model: Network, windows: Sequence[Window], states: States | None
) -> Iterator[tuple[list[int], Batch]]:
    """Batches of windows of similar length, each with the windows' indices."""
    pieces = states.split(windows) if states else []
    for chosen in model.backbone.batches(windows):
        joined = States.join([pieces[index] for index in chosen]) if pieces else None
        yield chosen, Batch([windows[index] for index in chosen], model.device, joined)


def encode_traces(model: Network, traces: Sequence[Trace], logprobs: bool) -> list[EncodedTrace]:
    """What `SSAE.encode` does, a chunk of traces at a time."""

    def read(windows: Sequence[Window]) -> States | None:
        is_needed = logprobs or model.reads_states
        return model.read_states(windows, codes_only=not logprobs) if is_needed else None

    cuts = Cuts(model.layout)
    laid_out = ((trace, cuts.windows(trace)) for trace in traces)
    encoded = []
    for chunk in chunks(laid_out, lambda item: sum(len(window.ids) for window in item[1]), model):
        encoded += encode_chunk(model, chunk, read, logprobs)
    cuts.warn()
    return encoded


def step_numbers(traces: Sequence[Sequence[Window]]) -> list[np.ndarray]:
    """For each window, the step of each of its parts, counted through all the traces."""
    counts = [int(windows[-1].parts.step[-1]) + 1 if windows else 0 for windows in traces]
    firsts = np.cumsum(counts) - counts
    return [
        window.parts.step.astype(np.int64) + first
        for windows, first in zip(traces, firsts, strict=True)
        for window in windows
    ]


def merge_parts(values: Tensor, step: Tensor) -> Tensor:
    """[parts, n] to [steps, n]: a step that was read in parts gets the largest value of any of them."""
    merged = values.new_zeros(int(step.max()) + 1, values.shape[1])
    return merged.scatter_reduce(0, step[:, None].expand_as(values), values, "amax", include_self=False)


class _Steps(NamedTuple):
    """What the encoder makes of some steps, on the CPU. Each has a row for each step."""

    values: Tensor
    """The activations of the features that the decoder reads, before the ReLU."""
    triggers: Tensor
    logprobs: Tensor
    vectors: Tensor
    """It has no columns, and `excess` is 0, for a model without concept features."""
    excess: Tensor


def _vectors(model: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each part's vector and excess, times its number of tokens."""
    lengths = (batch.sizes - 1).float()
    if not model.concepts:
        return torch.zeros(len(lengths), 0), torch.zeros(len(lengths), 2)
    vectors = model.concepts.vectors
    views = vectors.views(batch)
    return (vectors(views) * lengths[:, None]).cpu(), (vectors.excess(views) * lengths[:, None]).cpu()


def _read_steps(model: Network, traces: Sequence[Sequence[Window]], states: States | None) -> _Steps:
    windows, steps = list(chain(*traces)), step_numbers(traces)
    if not windows:
        values = torch.zeros(0, model.bottleneck.features)
        vectors = torch.zeros(0, model.concepts.vectors.width if model.concepts else 0)
        return _Steps(values, values.int(), torch.zeros(0), vectors, torch.zeros(0, 2))
    columns = []
    for chosen, batch in sorted_batches(model, windows, states):
        values, triggers = model.activate(batch)
        offsets = torch.tensor(all_parts(batch.windows).offset)[:, None]
        triggers = (
            torch.zeros(values.shape)
            if triggers is None
            else triggers.cpu() + offsets * (triggers.cpu() >= 0)
        )
        logprobs = batch.sum_by_part((batch.remaining > 0) * (batch.states.logprobs if batch.states else 0.0))
        step = torch.from_numpy(np.concatenate([steps[index] for index in chosen]))
        lengths = batch.sizes.cpu() - 1
        columns.append((values.cpu(), triggers.int(), logprobs.cpu(), *_vectors(model, batch), lengths, step))
    values, triggers, logprobs, vectors, excess, lengths, step = map(torch.cat, zip(*columns, strict=True))
    merged = merge_parts(values, step)
    triggers = merge_parts(triggers.masked_fill(values < merged[step], -1), step)

    def summed(of_parts: Tensor) -> Tensor:
        return of_parts.new_zeros(len(merged), *of_parts.shape[1:]).index_add(0, step, of_parts)

    excess = summed(excess) / summed(lengths).clamp_min(1)[:, None]
    return _Steps(merged, triggers, summed(logprobs), F.normalize(summed(vectors)), excess)


def _codes(model: Network, steps: _Steps) -> tuple[Tensor, Tensor, Tensor]:
    """Codes and triggers [steps, features], and norms [steps].

    Concept features are divided by a step's norm like all others, but have no part in it.
    """
    codes, norms = model.bottleneck.to_codes(steps.values)
    triggers = steps.triggers.masked_fill(codes == 0, -1)
    if model.concepts:
        concepts = model.concepts.dictionary(steps.vectors.to(model.device)).cpu()
        norms = norms.masked_fill((norms == 0) & concepts.any(1), 1)
        codes = torch.cat([codes, concepts / norms.clamp_min(1e-6)[:, None]], 1)
        triggers = F.pad(triggers, (0, concepts.shape[1]), value=-1)
    return codes, triggers, norms


@torch.no_grad()
def encode_chunk(
    model: Network,
    chunk: Sequence[tuple[Trace, Sequence[Window]]],
    read_states: StateReader,
    logprobs: bool = True,
) -> list[EncodedTrace]:
    """Traces with their windows to their codes. `read_states` is called once, with all the windows."""
    counts = [len(trace.steps) for trace, _ in chunk]
    firsts = np.cumsum(counts) - counts
    laid_out = [windows for _, windows in chunk]
    states = read_states(windows) if (windows := list(chain(*laid_out))) else None
    steps = model.backbone.within_memory(lambda: _read_steps(model, laid_out, states))
    codes, triggers, norms = _codes(model, steps)
    spans = [slice(first, first + count) for first, count in zip(firsts, counts, strict=True)]
    return [
        EncodedTrace(
            trace,
            codes[span],
            norms[span],
            model.layout.step_tokens(trace),
            triggers[span] if model.reads_states else None,
            steps.logprobs[span] if logprobs else None,
            steps.vectors[span] if model.concepts else None,
            novelty(steps.excess[span]) if model.concepts else None,
        )
        for (trace, _), span in zip(chunk, spans, strict=True)
    ]
