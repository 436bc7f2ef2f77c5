"""What a move head reads of a trace: the middle states of each step, and its token ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssae.model.batch import Batch, States
from ssae.model.behaviours import step_views
from ssae.model.layout import Window, all_parts
from ssae.traces import Trace


class StepInputs(NamedTuple):
    """The steps of one trace that have text."""

    steps: np.ndarray
    """[steps]: the number of each in its trace."""
    views: Tensor
    """[steps, 3, d], float16: the mean state, the mean state of the first tokens, and the closing state."""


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


def step_inputs(trace: Trace, windows: Sequence[Window], states: States) -> StepInputs:
    """The inputs for a trace that has steps, from its windows and their states."""
    steps = np.flatnonzero([bool(step.text.strip()) for step in trace.steps])
    return StepInputs(steps, _views(windows, states)[steps])
