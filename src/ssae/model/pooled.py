"""Reading a question once for all the traces of its pool."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from ssae.model.backbone import Backbone
from ssae.model.batch import Batch, States
from ssae.model.layout import SEPARATOR, Window, by_length
from ssae.model.loading import cache_name
from ssae.model.sharing import obstacle


def _question_length(window: Window) -> int:
    return int(np.argmax(window.ids == SEPARATOR))


def _after_question(window: Window) -> Window:
    length = _question_length(window)
    return Window(window.ids[length:], window.parts - np.array([length, length, 0, 0], np.int32))


@torch.no_grad()
def _read_pools(
    backbone: Backbone, pools: Sequence[Sequence[Window]], layer: int, newline: int, logprobs: bool
) -> Iterator[States]:
    """The states of each window of each pool, in order."""
    model, device = backbone.lm.base_model, backbone.device
    questions = [torch.tensor(own[0].ids[: _question_length(own[0])], dtype=torch.long) for own in pools]
    lengths = torch.tensor([len(own) for own in questions], device=device)
    asked: Any = DynamicCache()
    ids = pad_sequence(questions, batch_first=True).to(device)
    model(input_ids=ids, use_cache=True, **{cache_name(model): asked})
    owners = torch.tensor([number for number, own in enumerate(pools) for _ in own], device=device)
    windows = [_after_question(window) for own in pools for window in own]

    found: dict[int, States] = {}
    for chosen in by_length([len(window.ids) for window in windows], backbone.batch_tokens // 2):
        batch, rows = Batch([windows[index] for index in chosen], device), owners[chosen]
        batch.ids, batch.place = _unpadded(batch)
        cache = DynamicCache()
        for number, own in enumerate(asked.layers):
            cache.update(own.keys[rows], own.values[rows], number)
        visible = torch.arange(ids.shape[1], device=device) < lengths[rows, None]
        attention = {
            "attention_mask": torch.cat([visible, torch.ones_like(batch.ids, dtype=torch.bool)], 1),
            # Padding may lie past the last position that the backbone has.
            "position_ids": (lengths[rows, None] + torch.arange(batch.ids.shape[1], device=device)).clamp_max(
                (backbone.window or 2**31) - 1
            ),
            "use_cache": True,
            cache_name(model): cache,
        }
        states = backbone.read_batch(batch, layer, newline, logprobs, **attention)
        found.update(zip(chosen, states.split([own.rows for own in batch.windows]), strict=True))
    return (found[index] for index in range(len(windows)))


def _unpadded(batch: Batch) -> tuple[Tensor, Tensor]:
    """`ids` and `place` without the columns that are padding in every window."""
    padded, longest = batch.ids.shape[1], max(len(window.ids) for window in batch.windows)
    return batch.ids[:, :longest], batch.place // padded * longest + batch.place % padded


def read_pooled(
    backbone: Backbone, windows: Sequence[Window], layer: int, newline: int, logprobs: bool
) -> States:
    """As `Backbone.read`, which it falls back on where sharing would be inexact."""
    by_question = defaultdict(list)
    for index, window in enumerate(windows):
        by_question[window.ids[: _question_length(window)].tobytes()].append(index)
    pools = [own for question, own in by_question.items() if question and len(own) > 1]
    if not pools or obstacle(backbone.config, 2 * max(window.padded_length for window in windows)):
        return backbone.read(windows, layer, newline, logprobs)

    def read(group: list[list[int]]) -> Iterator[States]:
        return _read_pools(backbone, [[windows[i] for i in own] for own in group], layer, newline, logprobs)

    lengths = [_question_length(windows[own[0]]) for own in pools]
    groups = [[pools[n] for n in chosen] for chosen in by_length(lengths, backbone.batch_tokens // 2)]
    found = dict(zip(chain(*chain(*groups)), chain(*backbone.each(read, groups)), strict=True))
    if alone := [index for index in range(len(windows)) if index not in found]:
        states = backbone.read([windows[index] for index in alone], layer, newline, logprobs)
        found.update(zip(alone, states.split([windows[index].rows for index in alone]), strict=True))
    return States.join([found[index] for index in range(len(windows))])
