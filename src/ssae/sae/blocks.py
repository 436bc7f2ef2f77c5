"""The small transformer blocks of the small encoder and decoder. Rows are padded for attention alone."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch

HEADS = 4
_ROW_MULTIPLE = 64

Attend = Callable[[Tensor], Tensor]
"""Queries, keys and values side by side [rows, 3 width] to what each row gathers [rows, width]."""


def rounded_up(rows: Tensor) -> Tensor:
    """`rows` with zeros appended. CPUs compile and keep a kernel for each shape, so there should be few."""
    return torch.cat([rows, rows.new_zeros(-len(rows) % _ROW_MULTIPLE, *rows.shape[1:])])


def normalised(rows: Tensor) -> Tensor:
    return F.layer_norm(rows, rows.shape[-1:])


def _attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
    """Each [parts, tokens, width]. In float32, which on CPUs is the faster at these sizes."""
    heads = (tensor.float().unflatten(2, (HEADS, -1)).transpose(1, 2) for tensor in (queries, keys, values))
    with torch.autocast(queries.device.type, enabled=False):
        return F.scaled_dot_product_attention(*heads, mask, is_causal=causal).transpose(1, 2).flatten(2)  # type: ignore[call-arg, misc]


def within_parts(batch: Batch, causal: bool) -> Attend:
    """Attention among the rows of each part."""
    cells = rounded_up(batch.part * batch.grid.shape[1] + batch.position)
    mask = None if causal else batch.filled[:, None, None]

    def attend(rows: Tensor) -> Tensor:
        queries, keys, values = batch.by_part(rows).chunk(3, 2)
        return _attention(queries, keys, values, mask, causal).flatten(0, 1).index_select(0, cells)

    return attend


class Memory:
    """Causal attention a token at a time: one row per sequence, with earlier keys and values kept."""

    def __init__(self) -> None:
        self._kept: Tensor | None = None

    def keep(self, sequences: Tensor) -> None:
        self._kept = None if self._kept is None else self._kept[sequences]

    def __call__(self, rows: Tensor) -> Tensor:
        self._kept = rows[:, None] if self._kept is None else torch.cat([self._kept, rows[:, None]], 1)
        queries, keys, values = self._kept.chunk(3, 2)
        return _attention(queries[:, -1:], keys, values, None, causal=False)[:, 0]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_in = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.up = nn.Linear(width, 3 * width)
        self.down = nn.Linear(3 * width, width)

    def forward(self, rows: Tensor, attend: Attend, gain: Tensor | None = None) -> Tensor:
        """`gain` [rows, 3 width] multiplies the feed-forward layer's hidden units."""
        rows = rows + self.attention_out(attend(self.attention_in(normalised(rows))))
        hidden = F.gelu(self.up(normalised(rows)))
        return rows + self.down(hidden if gain is None else hidden * gain)


class Standardiser(nn.Module):
    """Zero mean and unit variance in each dimension, by statistics that are set once."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, sample: Tensor) -> None:
        sample = sample.float()
        self.mean.copy_(sample.mean(0))
        deviation = sample.std(0, correction=0)
        if deviation.any():  # The floor matters on tiny samples, where a dimension may happen not to vary.
            self.deviation.copy_(deviation.clamp_min(deviation.mean() / 10))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.deviation
