"""What a move head reads of a trace: the middle states of each step, and its token ids."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssae.backbone.batch import Batch, States
from ssae.backbone.layout import Window, all_parts
from ssae.sae.behaviours import step_views
from ssae.traces import Trace

# A saved head depends on every constant here. To change one, raise the version of its format.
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


class StepInputs(NamedTuple):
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


def hashed_words(ids: np.ndarray) -> np.ndarray:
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


def step_signals(question: np.ndarray, steps: Sequence[np.ndarray]) -> Tensor:
    """[steps, SIGNALS], from token ids. Going back to the question or to an earlier result shows in them."""
    columns = [
        np.arange(len(steps)) == 0,
        np.log1p([len(ids) for ids in steps]),
        *(_repeated([question], steps, length, keep=False) for length in _QUESTION_RUNS),
        *(_repeated([], steps, length, keep=True) for length in _EARLIER_RUNS),
    ]
    return torch.from_numpy(np.column_stack(columns)).float()


def step_inputs(trace: Trace, windows: Sequence[Window], states: States) -> StepInputs:
    """The inputs for a trace that has steps, from its windows and their states."""
    steps = np.flatnonzero([bool(step.text.strip()) for step in trace.steps])
    parts: list[list[np.ndarray]] = [[] for _ in trace.steps]
    for window in windows:
        for start, end, step, *_ in window.parts.tolist():
            parts[step].append(window.ids[start:end])
    ids = [np.concatenate(parts[step]) for step in steps]
    signals = step_signals(windows[0].ids[: windows[0].parts.start[0]], ids)
    return StepInputs(steps, _views(windows, states)[steps], signals, list(map(hashed_words, ids)))
