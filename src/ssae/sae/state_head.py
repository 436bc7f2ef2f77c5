"""The heads of ssae-move-head version 1, which read the backbone's states and hashed tokens, not the code.

Stored ones go on naming moves as they did. No new one is fitted, so every constant here is fixed.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch, States
from ssae.backbone.layout import Window, all_parts
from ssae.sae.behaviours import VIEWS, step_views
from ssae.traces import Trace

BUCKETS = 4096
"""Tokens and runs of tokens are hashed into this many, so a head's size is the same for any vocabulary."""
SIGNALS = 6
_EDGE = -1
"""Stands before and after a step's tokens, so that a pair tells how the step opens or ends."""
_BASE, _PRIME = 1_000_003, 2**31 - 1
_QUESTION_RUNS, _EARLIER_RUNS = (1, 3), (2, 4)
"""The lengths of the runs of tokens that are looked for in the question, and in earlier steps."""
_REMEMBERED_STEPS = 48
"""Repeats are looked for only this far back. Otherwise they would grow with the length of a trace."""


class _StepInputs(NamedTuple):
    """The steps of one trace that have text."""

    steps: np.ndarray
    """[steps]: the number of each in its trace."""
    views: Tensor
    """[steps, 3, d], float16: the mean state, the mean state of the first tokens, and the closing state."""
    signals: Tensor
    """[steps, SIGNALS]: whether it is the first, its length, and how much it repeats."""
    words: list[np.ndarray]
    """For each step, the buckets of its tokens, of their pairs, and of its opening."""


def _views(windows: Sequence[Window], states: States) -> Tensor:
    """[steps, 3, d]. A step that was read in parts opens with its first part and closes with its last."""
    pieces = zip(windows, states.split(windows), strict=True)
    views = torch.cat([step_views(Batch([window], torch.device("cpu"), piece)) for window, piece in pieces])
    parts = all_parts(windows)
    step, lengths = torch.tensor(parts.step).long(), torch.tensor(parts.end - parts.start)
    firsts = np.flatnonzero(parts.offset == 0)
    lasts = np.append(firsts[1:], len(parts)) - 1
    shares = lengths / torch.bincount(step, lengths).clamp_min(1)[step]
    means = torch.zeros(len(firsts), views.shape[2]).index_add(0, step, views[:, 0] * shares[:, None].float())
    return torch.stack([means, views[firsts, 1], views[lasts, 2]], 1).half()


def _runs(ids: np.ndarray, length: int) -> np.ndarray:
    """A hash of each run of `length` successive tokens."""
    hashes = np.zeros(max(len(ids) - length + 1, 0), np.int64)
    for place in range(length):
        hashes = (hashes * _BASE + ids[place : place + len(hashes)] + 2) % _PRIME  # No token adds 0.
    return hashes


def _hashed_words(ids: np.ndarray) -> np.ndarray:
    """The buckets of one step."""
    edged = np.concatenate([[_EDGE], ids, [_EDGE]])
    return np.concatenate([_runs(ids, 1), _runs(edged, 2), _runs(edged[:3], 3)]) % BUCKETS


def _repeated(
    before: Sequence[np.ndarray], steps: Sequence[np.ndarray], length: int, keep: bool
) -> list[float]:
    """For each step, the share of its runs that stand `before` the steps or, with `keep`, in recent steps."""
    recent = deque((set(_runs(ids, length).tolist()) for ids in before), _REMEMBERED_STEPS)
    shares = []
    for ids in steps:
        runs = set(_runs(ids, length).tolist())
        shares.append(1 - len(runs.difference(*recent)) / len(runs) if runs else 0.0)
        if keep:
            recent.append(runs)
    return shares


def _step_signals(question: np.ndarray, steps: Sequence[np.ndarray]) -> Tensor:
    """[steps, SIGNALS], from token ids. Going back to the question or to an earlier result shows in them."""
    columns = [
        np.arange(len(steps)) == 0,
        np.log1p([len(ids) for ids in steps]),
        *(_repeated([question], steps, length, keep=False) for length in _QUESTION_RUNS),
        *(_repeated([], steps, length, keep=True) for length in _EARLIER_RUNS),
    ]
    return torch.from_numpy(np.column_stack(columns)).float()


def _step_inputs(trace: Trace, windows: Sequence[Window], states: States) -> _StepInputs:
    """The inputs for a trace that has steps, from its windows and their states."""
    steps = np.flatnonzero([bool(step.text.strip()) for step in trace.steps])
    parts: list[list[np.ndarray]] = [[] for _ in trace.steps]
    for window in windows:
        for start, end, step, *_ in window.parts.tolist():
            parts[step].append(window.ids[start:end])
    ids = [np.concatenate(parts[step]) for step in steps]
    signals = _step_signals(windows[0].ids[: windows[0].parts.start[0]], ids)
    return _StepInputs(steps, _views(windows, states)[steps], signals, list(map(_hashed_words, ids)))


class _StateNetwork(nn.Module):
    def __init__(self, components: int, step: int, context: int, word: int, outputs: int) -> None:
        super().__init__()
        self.from_vector = nn.Linear(VIEWS * components + SIGNALS, step)
        self.words = nn.EmbeddingBag(BUCKETS, word, mode="sum")
        self.from_words = nn.Linear(word, step, bias=False)
        self.context = nn.GRU(step, context, batch_first=True, bidirectional=True)
        self.output = nn.Linear(step + 2 * context, outputs)

    def forward(self, vectors: Tensor, words: Sequence[np.ndarray]) -> Tensor:
        """[steps, width], and the buckets of each step, to logits [steps, outputs]."""
        counts = torch.tensor([len(buckets) for buckets in words])
        weights = counts.rsqrt().repeat_interleave(counts)
        bags = self.words(torch.from_numpy(np.concatenate(words)), counts.cumsum(0) - counts, weights)
        steps = F.gelu(self.from_vector(vectors) + self.from_words(bags))
        return self.output(torch.cat([steps, self.context(steps)[0]], 1))


class StateEnsemble(nn.Module):
    """The networks that such a head averages, made from its stored `weights`."""

    view_means: Tensor
    axes: Tensor
    signal_means: Tensor
    signal_scales: Tensor
    slopes: Tensor
    shifts: Tensor

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        step, word = weights["networks.0.from_words.weight"].shape
        context = weights["networks.0.context.weight_hh_l0"].shape[1]
        sizes = weights["axes"].shape[2], step, context, word, len(weights["slopes"])
        count = sum(name.endswith(".output.bias") for name in weights)
        self.networks = nn.ModuleList(_StateNetwork(*sizes) for _ in range(count))
        for name in ("view_means", "axes", "signal_means", "signal_scales", "slopes", "shifts"):
            self.register_buffer(name, torch.zeros(weights[name].shape))
        self.load_state_dict(weights)

    @torch.no_grad()
    def logits(self, trace: Trace, windows: Sequence[Window], states: States) -> Tensor:
        """[steps, outputs], calibrated. The rows of steps without text are 0."""
        inputs, logits = _step_inputs(trace, windows, states), torch.zeros(len(trace.steps), len(self.slopes))
        if inputs.words:
            components = torch.einsum("svd,vdc->svc", inputs.views.float() - self.view_means, self.axes)
            signals = (inputs.signals - self.signal_means) * self.signal_scales
            vectors = torch.cat([components.flatten(1), signals], 1)
            mean = torch.stack([network(vectors, inputs.words) for network in self.networks]).mean(0)
            logits[inputs.steps] = mean * self.slopes + self.shifts
        return logits
