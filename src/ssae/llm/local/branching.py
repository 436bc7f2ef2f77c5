"""Forced answers after many beginnings of one text, which is read only once.

The longest prompt is the trunk. Each prompt is a branch that leaves the trunk where their tokens part, and
all branches write their answers in the same passes. `backbone.sharing` has the mask that keeps them apart.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ssae.backbone.key_values import Rows
from ssae.backbone.loading import text_body
from ssae.backbone.sharing import Lineage, Prefixes
from ssae.llm.language_model import Reply
from ssae.llm.local.answering import Answering
from ssae.llm.local.tokens import Codec, shared_tokens

_LONGEST_BRANCH = 64
"""A prompt that has more tokens of its own waits for another trunk."""


def _answers(
    model: Any, read: Prefixes, branches: dict[int, Answering], starts: Sequence[int], codec: Codec
) -> Iterator[tuple[int, Reply]]:
    """Write the `branches`, by their numbers. `starts` has the position of each one's first token."""
    ends, fed = codec.end_tokens(model), dict.fromkeys(branches, 0)
    while fed:
        new = {number: branches[number].whole[count:] for number, count in fed.items()}
        ids = [token for tokens in new.values() for token in tokens]
        position = [starts[n] + fed[n] + place for n, tokens in new.items() for place in range(len(tokens))]
        branch = [number for number, tokens in new.items() for _ in tokens]
        rows = torch.tensor([ids, position, branch], device=model.device)[:, None]
        lasts = torch.tensor(np.cumsum([len(tokens) for tokens in new.values()]) - 1, device=model.device)
        attention = read.extend(Lineage(rows[1], rows[2], rows[2]), model.dtype)
        logits = model(input_ids=rows[0], logits_to_keep=lasts, **attention).logits[0].float()
        for (number, tokens), row in zip(new.items(), codec.usable(logits), strict=True):
            fed[number] += len(tokens)
            if answer := branches[number].write(row, codec, ends):
                del fed[number]
                yield number, answer


@torch.inference_mode()
def forced_answers(
    model: Any, codec: Codec, prompts: Sequence[list[int]], at_once: int
) -> Iterator[tuple[int, Reply]]:
    """Yield the index of each of `prompts` with its boxed reply. `at_once` branches share a pass."""
    waiting = dict(enumerate(prompts))
    while waiting:
        trunk = max(waiting.values(), key=len)
        shares = {n: shared_tokens([trunk, ids[:-1]]) for n, ids in waiting.items()}
        near = [n for n, ids in waiting.items() if len(ids) - shares[n] <= _LONGEST_BRANCH]
        near.sort(key=shares.__getitem__, reverse=True)
        starts = [shares[index] for index in near]
        read = Prefixes.of_trunks(text_body(model), [np.array(trunk[: starts[0]])], [starts])
        branches = [Answering(waiting.pop(index)[shares[index] :]) for index in near]
        for first in range(0, len(near), at_once):
            some = dict(enumerate(branches[first : first + at_once], first))
            for number, answer in _answers(model, read.fork(), some, starts, codec):
                yield near[number], answer


@torch.inference_mode()
def forced_one_by_one(model: Any, codec: Codec, prompts: Sequence[list[int]]) -> Iterator[tuple[int, Reply]]:
    """As `forced_answers`, for an architecture that cannot share. Each prompt is read whole."""
    ends = codec.end_tokens(model)
    for index, ids in enumerate(prompts):
        rows, answering, answer = Rows(model), Answering(ids), None
        while answer is None:
            logits = rows.read(rows.padded([answering.tokens[-1:] or ids])).logits[:, -1].float()
            answer = answering.write(codec.usable(logits)[0], codec, ends)
        yield index, answer
