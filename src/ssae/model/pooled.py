"""Reading a question once for all the traces of its pool."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import torch

from ssae.model.backbone import Backbone
from ssae.model.batch import Batch, States
from ssae.model.layout import SEPARATOR, Window, by_length
from ssae.model.sharing import Lineage, Prefixes, obstacle


def _question_length(window: Window) -> int:
    return int(np.argmax(window.ids == SEPARATOR))


def _after_question(window: Window) -> Window:
    length = _question_length(window)
    return Window(window.ids[length:], window.parts - np.array([length, length, 0, 0], np.int32))


@torch.no_grad()
def _read_pools(
    backbone: Backbone, pools: Sequence[Sequence[Window]], layer: int, newline: int, logprobs: bool
) -> Iterator[States]:
    """The states of each window of each pool, in order.

    Each window gets a copy of its question's keys and values. As branches of one sequence, long solutions
    would pay for attention over one another.
    """
    device = backbone.device
    questions = [pool[0].ids[: _question_length(pool[0])] for pool in pools]
    lengths = torch.tensor([[len(question)] for question in questions], device=device)
    asked = Prefixes.of_trunks(backbone.lm.base_model, questions, lengths.tolist())
    pool_numbers = torch.tensor([number for number, pool in enumerate(pools) for _ in pool], device=device)
    windows = [_after_question(window) for pool in pools for window in pool]

    found: dict[int, States] = {}
    for chosen in by_length([len(window.ids) for window in windows], backbone.batch_tokens // 2):
        batch = _unpadded(Batch([windows[index] for index in chosen], device))
        position = lengths[pool_numbers[chosen]] + torch.arange(batch.ids.shape[1], device=device)
        branch = torch.zeros_like(position)
        attention = asked.fork(pool_numbers[chosen]).extend(Lineage(position, branch, branch), backbone.dtype)
        if backbone.window:  # Padding may lie past the last position that the backbone has.
            attention["position_ids"].clamp_max_(backbone.window - 1)
        states = backbone.read_batch(batch, layer, newline, logprobs, **attention)
        found.update(zip(chosen, states.split([window.rows for window in batch.windows]), strict=True))
    return (found[index] for index in range(len(windows)))


def _unpadded(batch: Batch) -> Batch:
    """Remove the columns that are padding in every window."""
    padded, longest = batch.ids.shape[1], max(len(window.ids) for window in batch.windows)
    batch.ids, batch.place = batch.ids[:, :longest], batch.place // padded * longest + batch.place % padded
    return batch


def read_pooled(
    backbone: Backbone, windows: Sequence[Window], layer: int, newline: int, logprobs: bool
) -> States:
    """The same states as `Backbone.read` gives. That is used instead where sharing would be inexact."""
    by_question = defaultdict(list)
    for index, window in enumerate(windows):
        by_question[window.ids[: _question_length(window)].tobytes()].append(index)
    pools = [pool for question, pool in by_question.items() if question and len(pool) > 1]
    if not pools or obstacle(backbone.config, 2 * max(window.padded_length for window in windows)):
        return backbone.read(windows, layer, newline, logprobs)

    def read(group: list[list[int]]) -> Iterator[States]:
        return _read_pools(backbone, [[windows[i] for i in pool] for pool in group], layer, newline, logprobs)

    lengths = [_question_length(windows[pool[0]]) for pool in pools]
    groups = [[pools[n] for n in chosen] for chosen in by_length(lengths, backbone.batch_tokens // 2)]
    found = dict(zip(chain(*chain(*groups)), chain(*backbone.each(read, groups)), strict=True))
    if alone := [index for index in range(len(windows)) if index not in found]:
        states = backbone.read([windows[index] for index in alone], layer, newline, logprobs)
        found.update(zip(alone, states.split([windows[index].rows for index in alone]), strict=True))
    return States.join([found[index] for index in range(len(windows))])
