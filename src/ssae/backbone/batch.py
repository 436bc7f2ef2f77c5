"""Windows as flat rows, one for each prediction, so that padding costs nothing outside attention."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssae.backbone.layout import Window, all_parts

END = -1
"""The target that ends a step. Steps need not end in any one token, so it is an output of its own."""


class States(NamedTuple):
    """What the backbone computes for some windows, as the cache holds it."""

    middle: Tensor
    """[rows, d], float16: the layer that the `frozen` encoder reads, scaled to unit RMS."""
    final: Tensor
    """[rows, d], float16: the input of the head. It has no columns where only codes were asked for."""
    logprobs: Tensor
    """[rows]: the log-probability of the target, where a newline stands for the end. NaN if not asked for."""
    closing: Tensor
    """[parts, d]: as `middle`, at the token that closes each part, which is usually its separator."""

    @staticmethod
    def join(pieces: Sequence["States"]) -> "States":
        return States(*(torch.cat(column) for column in zip(*pieces, strict=True)))

    def split(self, windows: Sequence[Window]) -> list["States"]:
        """The states of each of the `windows` that these are of."""
        return self.split_by_trace([[window] for window in windows])

    def split_by_trace(self, traces: Sequence[Sequence[Window]]) -> list["States"]:
        """As `split`, with the windows of each trace kept together."""
        rows = [sum(window.rows for window in windows) for windows in traces]
        parts = [sum(len(window.parts) for window in windows) for windows in traces]
        by_row = (column.split(rows) for column in (self.middle, self.final, self.logprobs))
        return [States(*piece) for piece in zip(*by_row, self.closing.split(parts), strict=True)]


class Batch:
    """A part of L tokens has L + 1 rows. The first reads the token before it; the last predicts END.

    `ids` are as wide as the widest `Window.padded_length`, or without `round_up`, as the longest window.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        device: torch.device,
        states: States | None = None,
        round_up: bool = True,
    ) -> None:
        self.windows = windows
        self.states = states and States(*(column.to(device) for column in states))
        lines = [window.closed_ids for window in windows]
        width = max(window.padded_length for window in windows) if round_up else max(map(len, lines))
        ids = np.zeros((len(windows), width), np.int64)
        for padded, line in zip(ids, lines, strict=True):
            padded[: len(line)] = line

        parts = all_parts(windows)
        line_starts = width * np.repeat(np.arange(len(windows)), [len(window.parts) for window in windows])
        sizes = (parts.end - parts.start).astype(np.int64) + 1
        first_rows = np.cumsum(sizes) - sizes
        part = np.repeat(np.arange(len(sizes)), sizes)
        position = np.arange(len(part)) - first_rows[part]
        remaining = sizes[part] - 1 - position
        place = (line_starts + parts.start - 1)[part] + position
        tokens = ids.ravel()[place]
        columns = np.arange(sizes.max())
        filled = columns < sizes[:, None]

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        self.ids = tensor(ids)  # [windows, width], padded on the right, where causal attention ignores it
        self.sizes = tensor(sizes)  # [parts]: rows of each
        self.closing_place = tensor(line_starts + parts.closing)  # [parts]: index into the flattened `ids`
        self.place = tensor(place)  # [rows]: likewise
        self.part = tensor(part)  # [rows]
        self.position = tensor(position)  # [rows]: from the part's start
        self.remaining = tensor(remaining)  # [rows]: to the part's end
        self.tokens = tensor(tokens)  # [rows]
        self.targets = tensor(np.where(remaining == 0, END, np.roll(tokens, -1)))  # [rows]
        self.filled = tensor(filled)  # [parts, longest part]
        self.in_step = tensor(filled & (columns > 0))  # likewise, without the first row, which is context
        self.grid = tensor(np.where(filled, first_rows[:, None] + columns, 0))  # row numbers, likewise

    def by_part(self, rows: Tensor) -> Tensor:
        """[rows, n] to [parts, longest part, n]. Cells that are not `filled` hold the first row."""
        return rows.index_select(0, self.grid.flatten()).unflatten(0, self.grid.shape)

    def sum_by_part(self, values: Tensor) -> Tensor:
        """[rows] to [parts]."""
        return torch.where(self.filled, self.by_part(values), 0).sum(1)
