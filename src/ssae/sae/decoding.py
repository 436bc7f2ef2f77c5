"""Codes back to the text of their steps."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ssae.backbone.context import Context
from ssae.backbone.continuations import (
    ContextMemory,
    SeparateContinuations,
    SharedContinuations,
    group_contexts,
)
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.next_token import Sampler
from ssae.backbone.sharing import obstacle
from ssae.errors import SSAEError
from ssae.sae.network import Network

_USUAL_STEP_TOKENS = 64
"""Few steps are longer, so batches are sized for steps of this length."""
_BATCHES_AT_ONCE = 4
"""Decoding keeps only keys and values, so it holds this many times the tokens of a pass that reads."""


def checked_codes(model: Network, codes: Any, shape: tuple[int, ...]) -> Tensor:
    """A caller's `codes`, which must have `shape`, as the decoder reads them, on the model's device."""
    codes = torch.as_tensor(codes, dtype=torch.float32, device=model.device)
    if codes.shape != shape:
        raise SSAEError(f"The codes have shape {tuple(codes.shape)}; these contexts need {shape}.")
    if not codes.isfinite().all():
        raise SSAEError("The codes hold NaN or infinity.")
    return codes.reshape(-1, model.features)[:, : model.bottleneck.features]


@torch.no_grad()
def decode_steps(
    model: Network,
    contexts: Sequence[Context],
    codes: Tensor,
    unedited: Tensor | None,
    sampler: Sampler,
    limit: int,
    memory: ContextMemory | None,
) -> list[str]:
    """The step of each code, of at most `limit` tokens. The other arguments are those of `SSAE.decode`."""
    layout, backbone = model.layout, model.backbone
    lines = [np.where(line == SEPARATOR, layout.separator, line) for line in map(layout.context, contexts)]
    ids, openings = (
        [line[:-1] for line in lines],
        torch.tensor([int(line[-1]) for line in lines], device=model.device),
    )
    steps = [""] * len(ids)
    batch_tokens = _BATCHES_AT_ONCE * backbone.batch_tokens
    for trunks in group_contexts(ids, batch_tokens, min(limit, _USUAL_STEP_TOKENS)):
        members = [index for trunk in trunks for index in trunk.members]
        longest = max(len(trunk.ids) for trunk in trunks) + model.reserved + 1 + limit
        shares = obstacle(backbone.config, longest) is None
        kind: Any = partial(SharedContinuations, memory=memory) if shares else SeparateContinuations
        chosen = codes[members]
        with model.mixed_precision(not model.reads_states):
            predict = model.predictor(chosen, openings[members], partial(kind, trunks=trunks, contexts=ids))
            if unedited is not None and (guide := model.guide()):
                predict = guide.hold(predict, chosen, unedited[members])
            tokens = sampler.generate(predict, len(members), limit, model.device)
        for index, step in zip(members, tokens, strict=True):
            steps[index] = layout.step_text(step)
    return steps
