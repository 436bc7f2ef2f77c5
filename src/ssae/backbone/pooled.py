"""Reading a question once for all the traces of its pool."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import torch

from ssae.backbone.batch import Batch, States
from ssae.backbone.layout import Window, by_length
from ssae.backbone.reading import Backbone, Wanted
from ssae.backbone.sharing import Lineage, Prefixes, obstacle


@torch.no_grad()
def _read_pools(
    backbone: Backbone, pools: Sequence[Sequence[Window]], layer: int, newline: int, wanted: Wanted
) -> Iterator[States]:
    """The states of each window of each pool, in order.

    Each window gets a copy of its question's keys and values. As branches of one sequence, long solutions
    would pay for attention over one another.
    """
    device = backbone.device
    questions = [pool[0].ids[: pool[0].question_tokens] for pool in pools]
    lengths = torch.tensor([[len(question)] for question in questions], device=device)
    asked = Prefixes.of_trunks(backbone.body(layer), questions, lengths.tolist())
    pool_numbers = torch.tensor([number for number, pool in enumerate(pools) for _ in pool], device=device)
    windows = [window.after_question() for pool in pools for window in pool]

    found: dict[int, States] = {}
    for chosen in by_length([len(window.ids) for window in windows], backbone.batch_tokens // 2):
        batch = Batch([windows[index] for index in chosen], device, round_up=False)
        position = lengths[pool_numbers[chosen]] + torch.arange(batch.ids.shape[1], device=device)
        branch = torch.zeros_like(position)
        attention = asked.fork(pool_numbers[chosen]).extend(Lineage(position, branch, branch), backbone.dtype)
        if backbone.window:  # Padding may lie past the last position that the backbone has.
            attention["position_ids"].clamp_max_(backbone.window - 1)
        states = backbone.read_batch(batch, layer, newline, wanted, **attention)
        found.update(zip(chosen, states.split(batch.windows), strict=True))
    return (found[index] for index in range(len(windows)))


def read_pooled(
    backbone: Backbone, windows: Sequence[Window], layer: int, newline: int, wanted: Wanted
) -> States:
    """The same states as `Backbone.read` gives. That is used instead where sharing would be inexact."""
    by_question = defaultdict(list)
    for index, window in enumerate(windows):
        by_question[window.ids[: window.question_tokens].tobytes()].append(index)
    pools = [pool for question, pool in by_question.items() if question and len(pool) > 1]
    if not pools or obstacle(backbone.config, 2 * max(window.padded_length for window in windows)):
        return backbone.read(windows, layer, newline, wanted)

    def read(group: list[list[int]]) -> Iterator[States]:
        return _read_pools(backbone, [[windows[i] for i in pool] for pool in group], layer, newline, wanted)

    backbone.prepare(layer, wanted)
    lengths = [windows[pool[0]].question_tokens for pool in pools]
    groups = [[pools[n] for n in chosen] for chosen in by_length(lengths, backbone.batch_tokens // 2)]
    found = dict(zip(chain(*chain(*groups)), chain(*backbone.each(read, groups)), strict=True))
    if alone := [index for index in range(len(windows)) if index not in found]:
        states = backbone.read([windows[index] for index in alone], layer, newline, wanted)
        found.update(zip(alone, states.split([windows[index] for index in alone]), strict=True))
    return States.join([found[index] for index in range(len(windows))])
