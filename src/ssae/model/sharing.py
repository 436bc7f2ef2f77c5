"""Reading a context once for all the steps that follow from it.

A sequence holds a trunk (question and steps) and then branches. A branch attends to its own share of the
trunk and to itself, and its positions continue from that share, so it is computed exactly as if alone.
"""

from typing import Any

import torch
from torch import Tensor

TRUNK = -1
PADDING = -2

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


def branch_mask(owners: Tensor, shares: Tensor, dtype: torch.dtype) -> Tensor:
    """The additive mask [sequences, 1, queries, keys] for the last `queries` tokens.

    `owners` [sequences, keys] is each token's branch, TRUNK or PADDING. `shares` [sequences, queries] is how
    many trunk tokens each query's branch follows.
    """
    keys = torch.arange(owners.shape[1], device=owners.device)
    queries = keys[-shares.shape[1] :]
    own = (owners[:, None, :] == owners[:, queries, None]) & (keys <= queries[:, None])
    return additive(own | (keys < shares[..., None]), dtype)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[sequences, queries, keys] as the mask that transformers takes at its word."""
    mask = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return mask.masked_fill_(~visible, torch.finfo(dtype).min)[:, None]
