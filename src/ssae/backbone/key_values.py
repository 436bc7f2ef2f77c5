"""The one cache of keys and values: what a model remembers of the tokens that it has read.

`KeyValueCache` holds it for any architecture. Sequences stand in it in one of two ways. `Rows` gives each a
row of its own, which suits long replies and every architecture. `sharing.Prefixes` lays the branches of a
tree in one row, which suits many short texts after a long one.
"""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from ssae.backbone.loading import cache_name
from ssae.errors import SSAEError, flag

NO_TOKEN = -1
"""What padding has for its id."""

# A layer leaves room for so many more passes like the last, up to so many tokens, so it is seldom copied.
_SPARE_PASSES, _SPARE_TOKENS = 32, 256


class _Buffer:
    """Keys or values [rows, heads, tokens, width], with room for more tokens."""

    def __init__(self, filled: Tensor) -> None:
        self._all, self._length = filled, filled.shape[2]

    @property
    def filled(self) -> Tensor:
        return self._all[:, :, : self._length]

    def extend(self, new: Tensor) -> None:
        before, length = self.filled, self._length + new.shape[2]
        if length > self._all.shape[2]:
            spare = min(_SPARE_PASSES * new.shape[2], _SPARE_TOKENS)
            # Under mixed precision, keys may come in another type than the earlier ones.
            dtype = torch.promote_types(before.dtype, new.dtype)
            self._all = new.new_empty(*new.shape[:2], length + spare, new.shape[3], dtype=dtype)
            self._all[:, :, : self._length] = before
        self._all[:, :, self._length : length] = new
        self._length = length

    def select(self, rows: Tensor) -> None:
        """A buffer with room is this object's own, so only the rows that move are copied."""
        rows = rows.to(self._all.device)
        if len(rows) <= len(self._all) and self._length < self._all.shape[2]:
            moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
            self._all[moved] = self._all[rows[moved]]
            self._all = self._all[: len(rows)]
        else:
            self._all = self._all[rows]


class _GrowingLayer(DynamicLayer):
    """transformers copies all keys and values for each new token, which can cost more than the model."""

    def __init__(self, like: Any, keys: Tensor, values: Tensor) -> None:
        vars(self).update(vars(like))
        self.keys, self.values = keys, values
        self._buffers = _Buffer(keys), _Buffer(values)

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        for buffer, new in zip(self._buffers, (key_states, value_states), strict=True):
            buffer.extend(new)
        self.keys, self.values = (buffer.filled for buffer in self._buffers)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        for buffer in self._buffers:
            buffer.select(beam_idx)
        self.keys, self.values = (buffer.filled for buffer in self._buffers)


def _is_full_attention(layer: Any) -> bool:
    return type(layer) in (DynamicLayer, _GrowingLayer) and layer.get_seq_length() > 0


def _stacked(parts: Sequence[Tensor], tokens: int, dim: int, padding: int) -> Tensor:
    """The rows of `parts`, each cut or padded on the left to so many `tokens` along `dim`."""
    after = (0, 0) * (parts[0].ndim - 1 - dim)
    pad = torch.nn.functional.pad
    return torch.cat([pad(part, (*after, tokens - part.shape[dim], 0), value=padding) for part in parts])


class KeyValueCache:
    """A transformers cache. Without a `given` one, the model makes its own kind in its first pass."""

    def __init__(self, model: Any, given: Any = None) -> None:
        self._name, self._kind, self._cache = cache_name(model), model.config.model_type, given

    @property
    def layers(self) -> list[Any]:
        return getattr(self._cache, "layers", [])

    @property
    def is_full_attention(self) -> bool:
        """Whether every layer keeps every token. A sliding or recurrent one would count padding."""
        return bool(self.layers) and all(map(_is_full_attention, self.layers))

    @property
    def has_attention(self) -> bool:
        return self._cache is None or not all(getattr(self._cache, "is_linear", [False]))

    def arguments(self) -> dict[str, Any]:
        """What the model's next pass takes, to read the cache and add to it."""
        for number, layer in enumerate(self.layers):
            if _is_full_attention(layer) and not isinstance(layer, _GrowingLayer):
                self.layers[number] = _GrowingLayer(layer, layer.keys, layer.values)
        return {"use_cache": True, self._name: self._cache}

    def keep(self, output: Any) -> None:
        """Take the cache that a pass has returned."""
        self._cache = output.get(self._name)
        if not hasattr(self._cache, "reorder_cache"):
            raise SSAEError(
                f"A {self._kind} model has no cache that ssae can write with. Give another causal language "
                f"model, or serve this one and give {flag('llm_url')}."
            )

    def select(self, rows: Tensor) -> None:
        """Go on with these rows. One that is named twice is copied."""
        self._cache.reorder_cache(rows)

    def fork(self) -> "KeyValueCache":
        """A cache of full attention that starts from the same tensors, and can grow without changing this."""
        fork = copy.copy(self)
        fork._cache = copy.copy(self._cache)
        fork._cache.layers = [_GrowingLayer(layer, layer.keys, layer.values) for layer in self.layers]
        return fork

    def join(self, other: "KeyValueCache", tokens: int) -> None:
        """Add the rows of `other`, and keep the last `tokens` of each. Both must be of full attention."""
        for number, (ours, theirs) in enumerate(zip(self.layers, other.layers, strict=True)):
            keys = _stacked([ours.keys, theirs.keys], tokens, 2, 0)
            values = _stacked([ours.values, theirs.values], tokens, 2, 0)
            self.layers[number] = _GrowingLayer(ours, keys, values)


class Rows:
    """Sequences that a model reads side by side, one to a row, with padding on the left of each pass."""

    def __init__(self, model: Any) -> None:
        self._model, self._cache = model, KeyValueCache(model)
        self._takes = inspect.signature(model.forward).parameters
        self.ids = torch.zeros(1, 0, dtype=torch.long, device=model.device)
        """The tokens [rows, tokens] that have been read."""

    @property
    def ignores_padding(self) -> bool:
        """Whether padding may stand anywhere in a row. It is known once something has been read."""
        return self._cache.is_full_attention and "position_ids" in self._takes

    def padded(self, tokens: Sequence[Sequence[int]]) -> Tensor:
        longest = max(map(len, tokens))
        return self.ids.new_tensor([[NO_TOKEN] * (longest - len(row)) + list(row) for row in tokens])

    def followed_by(self, ids: Tensor) -> Tensor:
        return torch.cat([self.ids.expand(len(ids), -1), ids], 1)

    def read(self, new: Tensor) -> Any:
        """Append ids [rows, tokens] or embeddings [rows, tokens, d], and return the model's output.

        A model with a head gives logits for the last token, and perhaps for the others too.
        """
        is_embedded = new.is_floating_point()
        self.ids = self.followed_by(self.ids.new_zeros(new.shape[:2]) if is_embedded else new)
        mask = (self.ids != NO_TOKEN).long()
        offered = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)[:, -new.shape[1] :], "logits_to_keep": 1}
        given = {name: value for name, value in offered.items() if name in self._takes}
        if self._cache.has_attention:  # Other models have no use for the mask once their prompt is read.
            given["attention_mask"] = mask
        given |= {"inputs_embeds": new} if is_embedded else {"input_ids": new.clamp(min=0)}
        output = self._model(**given, **self._cache.arguments())
        self._cache.keep(output)
        return output

    def select(self, rows: list[int]) -> None:
        """Go on with these rows. One that is named twice is copied."""
        if rows != list(range(len(self.ids))):
            index = self.ids.new_tensor(rows)
            self._cache.select(index)
            self.ids = self.ids[index]

    def forget(self, row: int, count: int) -> None:
        """Make padding of the last `count` tokens of a row. See `ignores_padding`."""
        self.ids = self.ids.clone()
        self.ids[row, (self.ids[row] != NO_TOKEN).nonzero()[-count:, 0]] = NO_TOKEN

    def join(self, other: "Rows") -> None:
        """Add the rows of `other`, and drop the padding that all rows start with. See `ignores_padding`."""
        tokens = max(int((rows.ids != NO_TOKEN).any(0).cumsum(0).count_nonzero()) for rows in (self, other))
        self._cache.join(other._cache, tokens)
        self.ids = _stacked([self.ids, other.ids], tokens, 1, NO_TOKEN)
