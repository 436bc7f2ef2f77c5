"""Sequences that a local model writes side by side, with its cache of them.

A shared prefix is read once, and its cache is then copied to a row for each sequence. Unlike the masks of
`model.sharing`, that works for any architecture, and long samples do not pay for attention over one another.
"""

import inspect
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from ssae.backbone.loading import cache_name
from ssae.errors import SSAEError
from ssae.llm.intervention import Intervention

# A cache grows by this many tokens at a time, so that it is seldom copied.
_ROOM = 32
# A shorter common opening saves less than its extra pass costs.
_WORTH_SHARING = 16


class _Growing:
    """Keys or values [sequences, heads, tokens, width], with room for more tokens."""

    def __init__(self, filled: Tensor) -> None:
        self._all, self._length = filled, filled.shape[2]

    def extended(self, new: Tensor) -> Tensor:
        start, self._length = self._length, self._length + new.shape[2]
        if self._length > self._all.shape[2]:
            old, self._all = self._all, new.new_empty(*new.shape[:2], self._length + _ROOM, new.shape[3])
            self._all[:, :, :start] = old[:, :, :start]
        self._all[:, :, start : self._length] = new
        return self._all[:, :, : self._length]

    def selected(self, rows: Tensor) -> Tensor:
        if len(rows) <= len(self._all):
            moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
            self._all[moved] = self._all[rows[moved]]
            self._all = self._all[: len(rows)]
        else:
            self._all = self._all[rows]
        return self._all[:, :, : self._length]


class _Layer(DynamicLayer):
    """transformers copies all keys and values for each new token, which can cost more than the model."""

    def __init__(self, filled: Any) -> None:
        vars(self).update(vars(filled))
        self._both = _Growing(filled.keys.contiguous()), _Growing(filled.values.contiguous())

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        self.keys, self.values = self._both[0].extended(key_states), self._both[1].extended(value_states)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.keys, self.values = (tensor.selected(beam_idx) for tensor in self._both)


class Batch:
    """A sequence for each of `prompts`, numbered in their order.

    Equal prompts are read once, and so is an opening that all of them have, such as worked examples.
    An `intervention` steers the replies. `started` counts the tokens of its reply that each prompt ends with.
    """

    def __init__(
        self,
        model: Any,
        prompts: Sequence[Sequence[int]],
        intervention: Intervention | None = None,
        started: Sequence[int] | None = None,
    ) -> None:
        self._model, self._intervention = model, intervention
        self._takes = inspect.signature(model.forward).parameters
        self._cache_name = cache_name(model)
        self._forget()
        counts = started if intervention and started else [0] * len(prompts)
        given = list(zip(map(tuple, prompts), counts, strict=True))
        distinct = list(dict.fromkeys(given))
        unsteered = [prompt[: len(prompt) - count] for prompt, count in distinct]
        shared = self._read_opening(unsteered) if len(distinct) > 1 else 0
        written = self._mask.new_tensor([count for _, count in distinct])
        self._read([prompt[shared:] for prompt, _ in distinct], written)
        self._select([distinct.index(one) for one in given])
        self._numbers = list(range(len(prompts)))
        """The number of the sequence in each row."""

    def next_logits(self, tokens: Tensor | None, live: Tensor) -> Tensor:
        """Append `tokens` to the sequences numbered `live`, and return their logits [live, vocabulary].

        The other sequences leave the batch. `tokens` is None for the first call.
        """
        if tokens is None:
            return self._logits
        token_of = dict(zip(live.tolist(), tokens.tolist(), strict=True))
        # The last sequences take the rows of those that ended, so that the others' caches stay put.
        late = [row for row, number in enumerate(self._numbers) if number in token_of and row >= len(live)]
        rows = [row if self._numbers[row] in token_of else late.pop() for row in range(len(live))]
        self._numbers = [self._numbers[row] for row in rows]
        self._select(rows)
        self._read([[token_of[number]] for number in self._numbers], self._written + 1)
        if self._numbers == list(token_of):
            return self._logits
        return self._logits[live.new_tensor(self._numbers).argsort()]

    def _read_opening(self, prompts: Sequence[Sequence[int]]) -> int:
        """Read the tokens that all `prompts` start with, if that is exact and pays, and say how many."""
        columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        shared = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, columns)))
        if shared < _WORTH_SHARING or "position_ids" not in self._takes:
            return 0
        self._read([prompts[0][:shared]], self._mask.new_tensor([-1]))
        # Padding follows the opening, and a sliding window or a recurrent layer would count it as tokens.
        if not all(isinstance(layer, _Layer) for layer in getattr(self._cache, "layers", [None])):
            self._forget()
            return 0
        self._select([0] * len(prompts))
        return shared

    def _forget(self) -> None:
        self._cache: Any = None
        self._mask = self._ids = torch.zeros(1, 0, dtype=torch.long, device=self._model.device)

    @torch.inference_mode()
    def _read(self, tokens: Sequence[Sequence[int]], written: Tensor) -> None:
        """`written` [rows] counts the tokens of each reply, these included. Before a prompt ends it is -1."""
        longest = max(map(len, tokens))
        ids = self._mask.new_tensor([[-1] * (longest - len(row)) + list(row) for row in tokens])
        self._mask = torch.cat([self._mask.expand(len(ids), -1), ids >= 0], 1)
        self._ids, self._written = torch.cat([self._ids.expand(len(ids), -1), ids], 1), written
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -longest:]
        offered = {"position_ids": positions, "logits_to_keep": 1}
        given = {name: value for name, value in offered.items() if name in self._takes}
        # A model without attention has no use for the mask once its prompt is read.
        if self._cache is None or not all(getattr(self._cache, "is_linear", [False])):
            given["attention_mask"] = self._mask
        given[self._cache_name] = self._cache
        if self._intervention:
            self._intervention.aim(self._ids, written, longest)
        with self._intervention.active() if self._intervention else nullcontext():
            read = self._model(input_ids=ids.clamp(min=0), use_cache=True, **given)
        self._cache = read.get(self._cache_name)
        if not hasattr(self._cache, "reorder_cache"):
            raise SSAEError(
                f"A {self._model.config.model_type} model has no cache that ssae can write with. "
                "Give another causal language model, or serve this one and give --llm-url."
            )
        for number, layer in enumerate(layers := getattr(self._cache, "layers", [])):
            if type(layer) is DynamicLayer and layer.get_seq_length():
                layers[number] = _Layer(layer)
        self._logits: Tensor = read.logits[:, -1].float()

    @torch.inference_mode()
    def _select(self, rows: list[int]) -> None:
        """Go on with these rows. One that is named twice is copied."""
        if rows != list(range(len(self._mask))):
            index = torch.tensor(rows, device=self._mask.device)
            self._cache.reorder_cache(index)
            self._mask, self._logits = self._mask[index], self._logits[index]
            self._ids, self._written = self._ids[index], self._written[index]
