"""Windows as flat rows, one for each prediction, so that padding costs nothing outside attention."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssae.model.layout import Window

END = -1
"""The target that ends a step. Steps need not end in any one token, so it is an output of its own."""


class States(NamedTuple):
    """What the backbone computes at each row, as the cache holds it."""

    middle: Tensor
    """[rows, d], float16: the layer that the `frozen` encoder reads, scaled to unit RMS."""
    final: Tensor
    """[rows, d], float16: the input of the head."""
    logprobs: Tensor
    """[rows]: the log-probability of the target, where a newline stands for the end."""

    @staticmethod
    def join(pieces: Sequence["States"]) -> "States":
        return States(*(torch.cat(column) for column in zip(*pieces, strict=True)))

    def split(self, sizes: Sequence[int]) -> list["States"]:
        return [States(*piece) for piece in zip(*(column.split(list(sizes)) for column in self), strict=True)]


class Batch:
    """A part of L tokens has L + 1 rows. The first reads the token before it; the last predicts END."""

    def __init__(self, windows: Sequence[Window], device: torch.device, states: States | None = None) -> None:
        self.windows = windows
        self.states = states and States(*(column.to(device) for column in states))
        sizes = np.concatenate([window.lengths for window in windows]).astype(np.int64) + 1
        starts = np.concatenate([window.parts[:, 0] for window in windows])
        owners = np.repeat(np.arange(len(windows)), [len(window.parts) for window in windows])
        ids = np.zeros((len(windows), max(window.padded_length for window in windows)), np.int64)
        for line, window in zip(ids, windows, strict=True):
            line[: len(window.ids)] = window.ids

        first_rows = np.cumsum(sizes) - sizes
        part = np.repeat(np.arange(len(sizes)), sizes)
        position = np.arange(len(part)) - first_rows[part]
        remaining = sizes[part] - 1 - position
        place = owners[part] * ids.shape[1] + starts[part] - 1 + position
        tokens = ids.ravel()[place]
        columns = np.arange(sizes.max())
        filled = columns < sizes[:, None]

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        self.ids = tensor(ids)  # [windows, longest], padded on the right, where causal attention ignores it
        self.sizes = tensor(sizes)  # [parts]: rows of each
        self.place = tensor(place)  # [rows]: index into the flattened `ids`
        self.part = tensor(part)  # [rows]
        self.position = tensor(position)  # [rows]: from the part's start
        self.remaining = tensor(remaining)  # [rows]: to the part's end
        self.tokens = tensor(tokens)  # [rows]
        self.targets = tensor(np.where(remaining == 0, END, np.roll(tokens, -1)))  # [rows]
        self.filled = tensor(filled)  # [parts, longest part]
        self.own_tokens = tensor(filled & (columns > 0))  # likewise, without the first row, which is context
        self.grid = tensor(np.where(filled, first_rows[:, None] + columns, 0))  # row numbers, likewise

    def by_part(self, rows: Tensor) -> Tensor:
        """[rows, n] to [parts, longest part, n]. Cells that are not `filled` hold the first row."""
        return rows.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape)

    def sum_by_part(self, values: Tensor) -> Tensor:
        """[rows] to [parts]."""
        return torch.where(self.filled, self.by_part(values), 0).sum(1)
