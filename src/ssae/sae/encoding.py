"""Whole traces to one code per step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ssae.backbone.batch import Batch, States
from ssae.backbone.layout import TokenLayout, Window, all_parts
from ssae.console import log
from ssae.errors import SSAEError
from ssae.sae.encoded import EncodedTrace
from ssae.sae.network import Network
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
    if wrong := [type(trace).__name__ for trace in traces if not isinstance(trace, Trace)]:
        raise SSAEError(
            f"encode takes traces, not {wrong[0]}. Use ssae.read_traces, or ssae.make_trace for a text."
        )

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


def _read_steps(
    model: Network, traces: Sequence[Sequence[Window]], states: States | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Activations and triggers [steps, features], and log-probabilities [steps]."""
    windows, steps = list(chain(*traces)), step_numbers(traces)
    if not windows:
        return (
            torch.zeros(0, model.features),
            torch.zeros(0, model.features, dtype=torch.int32),
            torch.zeros(0),
        )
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
        columns.append((values.cpu(), triggers.int(), logprobs.cpu(), step))
    values, triggers, logprobs, step = (torch.cat(column) for column in zip(*columns, strict=True))
    merged = merge_parts(values, step)
    triggers = merge_parts(triggers.masked_fill(values < merged[step], -1), step)
    return merged, triggers, torch.zeros(len(merged)).index_add(0, step, logprobs)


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
    values, triggers, sums = model.backbone.within_memory(lambda: _read_steps(model, laid_out, states))
    codes, norms = model.bottleneck.to_codes(values)
    triggers.masked_fill_(codes == 0, -1)
    return [
        EncodedTrace(
            trace,
            codes[first : first + count],
            norms[first : first + count],
            model.layout.step_tokens(trace),
            triggers[first : first + count] if model.reads_states else None,
            sums[first : first + count] if logprobs else None,
        )
        for (trace, _), first, count in zip(chunk, firsts, counts, strict=True)
    ]
