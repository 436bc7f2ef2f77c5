"""Sequences that a local model writes side by side, with its cache of them."""

import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from ssae.errors import SSAEError
from ssae.model.loading import cache_name

_ROOM = 32
_WORTH_SHARING = 16


class _Growing:
    """[sequences, heads, tokens, width], with room for more tokens."""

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
        self.keys, self.values = (own.selected(beam_idx) for own in self._both)


class Batch:
    """An opening that all prompts share, such as worked examples, is read once. Padding follows it."""

    def __init__(self, model: Any, prompts: Sequence[Sequence[int]]) -> None:
        self._model = model
        self._takes = inspect.signature(model.forward).parameters
        self._cache_name = cache_name(model)
        self._forget()
        columns = zip(*(own[:-1] for own in prompts), strict=False)
        shared = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, columns)))
        if len(prompts) > 1 and shared >= _WORTH_SHARING and "position_ids" in self._takes:
            self._read([prompts[0][:shared]])
            # A sliding window or a recurrent layer would count the padding as tokens.
            if all(isinstance(own, _Layer) for own in getattr(self._cache, "layers", [None])):
                self.select([0] * len(prompts))
                prompts = [own[shared:] for own in prompts]
            else:
                self._forget()
        self._read(prompts)

    def _forget(self) -> None:
        self._cache: Any = None
        self._mask = torch.zeros(1, 0, dtype=torch.long, device=self._model.device)

    @torch.inference_mode()
    def _read(self, tokens: Sequence[Sequence[int]]) -> None:
        longest = max(map(len, tokens))
        ids = self._mask.new_tensor([[-1] * (longest - len(own)) + list(own) for own in tokens])
        self._mask = torch.cat([self._mask.expand(len(ids), -1), ids >= 0], 1)
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -longest:]
        offered = {"position_ids": positions, "logits_to_keep": 1}
        given = {name: value for name, value in offered.items() if name in self._takes}
        # A model without attention has no use for the mask once its prompt is read.
        if self._cache is None or not all(getattr(self._cache, "is_linear", [False])):
            given["attention_mask"] = self._mask
        given[self._cache_name] = self._cache
        read = self._model(input_ids=ids.clamp(min=0), use_cache=True, **given)
        self._cache = read.get(self._cache_name)
        if not hasattr(self._cache, "reorder_cache"):
            raise SSAEError(
                f"A {self._model.config.model_type} model has no cache that ssae can write with. "
                "Give another causal language model, or serve this one and give --llm-url."
            )
        for number, own in enumerate(layers := getattr(self._cache, "layers", [])):
            if type(own) is DynamicLayer and own.get_seq_length():
                layers[number] = _Layer(own)
        self.logits: Tensor = read.logits[:, -1].float()
        """Of each sequence's next token: [sequences, vocabulary]."""

    @torch.inference_mode()
    def select(self, rows: list[int]) -> None:
        """Go on with these sequences. One that is named twice is copied."""
        if rows != list(range(len(self._mask))):
            index = torch.tensor(rows, device=self._mask.device)
            self._cache.reorder_cache(index)
            self._mask, self.logits = self._mask[index], self.logits[index]

    def append(self, tokens: list[int]) -> None:
        self._read([[token] for token in tokens])
