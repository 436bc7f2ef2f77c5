"""Reading a prefix once for all the texts that start with it.

The texts are the branches of a tree, and one sequence holds each token of the tree once. A token attends to
its ancestors alone and has its position in its own branch, so it is computed exactly as if that branch were
read by itself. Training, decoding, ablation and pools all use this one rule, `Lineage.attention`.

It needs an architecture that takes a mask at its word. Language models that write samples may have any
architecture, so they have a row for each text instead: `key_values.Rows`.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from ssae.backbone.key_values import KeyValueCache

PADDING = -2
"""What padding has for its position and its branches. No real token attends to it."""

SHAREABLE = frozenset(
    "gemma gemma2 gemma3_text gpt2 gpt_neox granite llama mistral olmo2 phi qwen2 qwen3 smollm3".split()  # noqa: SIM905
)
"""Architectures that are tested to take an attention mask and position ids at their word."""


def obstacle(config: Any, tokens: int) -> str | None:
    """Why sharing would be inexact on sequences of up to `tokens`; None if it is exact."""
    if config.model_type not in SHAREABLE:
        return f"the {config.model_type} architecture is not known to honour a custom attention mask"
    slides = "sliding_attention" in (getattr(config, "layer_types", None) or ["sliding_attention"])
    if slides and (getattr(config, "sliding_window", None) or tokens) < tokens:
        return f"attention slides over {config.sliding_window} tokens"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its rotary positions depend on the length of the sequence"
    return None


class Lineage(NamedTuple):
    """Where tokens stand in their tree. Each field is [sequences, tokens].

    The branches of a sequence are numbered so that those which share a token are consecutive.
    """

    position: Tensor
    first_branch: Tensor
    last_branch: Tensor

    def attention(self, keys: "Lineage", dtype: torch.dtype) -> dict[str, Tensor]:
        """The arguments under which a transformers model lets these tokens see their ancestors in `keys`."""
        branch = self.first_branch[:, :, None]
        on_branch = (keys.first_branch[:, None] <= branch) & (branch <= keys.last_branch[:, None])
        visible = on_branch & (keys.position[:, None] <= self.position[:, :, None])
        mask = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
        mask.masked_fill_(~visible, torch.finfo(dtype).min)
        return {"attention_mask": mask[:, None], "position_ids": self.position.clamp_min(0)}


class Prefixes:
    """The keys and values of the tokens that a base model has read so far, and the lineage of each."""

    def __init__(self, model: Any) -> None:
        self._cache = KeyValueCache(model, DynamicCache())
        self._lineage = Lineage(*torch.zeros(3, 1, 0, dtype=torch.long, device=model.device))

    @staticmethod
    def of_trunks(model: Any, trunks: Sequence[np.ndarray], shares: Sequence[Sequence[int]]) -> "Prefixes":
        """Read each of `trunks` as a sequence of its own.

        Branch b of sequence n will follow its first `shares[n][b]` tokens. Shares are in descending order.
        """
        ids = pad_sequence([torch.tensor(trunk, dtype=torch.long) for trunk in trunks], batch_first=True)
        position = torch.arange(ids.shape[1]).expand_as(ids)
        padded_shares = pad_sequence([torch.tensor(row) for row in shares], batch_first=True)
        followers = (position[:, :, None] < padded_shares[:, None]).sum(2)
        read = Prefixes(model)
        lineage = torch.stack([position, torch.zeros_like(position), followers - 1])
        read._lineage = Lineage(*lineage.to(model.device))
        if ids.numel():  # A trunk is plain causal text, which is read faster without a mask.
            model(input_ids=ids.to(model.device), **read._cache.arguments())
        return read

    def extend(self, tokens: Lineage, dtype: torch.dtype) -> dict[str, Any]:
        """The arguments of the model's next pass, which must read `tokens`."""
        self._lineage = Lineage(*(torch.cat(pair, 1) for pair in zip(self._lineage, tokens, strict=True)))
        return self._cache.arguments() | tokens.attention(self._lineage, dtype)

    def fork(self, sequences: Tensor | None = None) -> "Prefixes":
        """A copy that can be extended without changing this one. It holds `sequences`, by default all."""
        fork = copy.copy(self)
        fork._cache = self._cache.fork()
        if sequences is not None:
            fork._cache.select(sequences)
            fork._lineage = Lineage(*(field[sequences] for field in self._lineage))
        return fork
