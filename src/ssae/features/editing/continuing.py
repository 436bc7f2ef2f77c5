"""The backbone goes on from an edited step."""

import numpy as np
import torch

from ssae.backbone.context import Context
from ssae.backbone.key_values import Rows
from ssae.backbone.layout import SEPARATOR
from ssae.console import log
from ssae.llm.local.tokens import Codec
from ssae.sae.model import SSAE
from ssae.traces import Trace


@torch.inference_mode()
def continued(model: SSAE, trace: Trace, steps: int) -> list[str]:
    """Write up to `steps` lines after `trace`, greedily and with no code. They stop at the end of text."""
    context = Context.before(trace, len(trace.steps))
    layout, backbone = model.layout, model.backbone
    ids = layout.context(context)
    ids = np.where(ids == SEPARATOR, layout.separator, ids)
    codec = Codec(layout.tokenizer)
    ends = codec.end_tokens(backbone.lm)

    def lines(tokens: list[int]) -> list[str]:
        text = layout.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return text.split("\n")

    def has_ended(tokens: list[int]) -> bool:
        *whole, last = lines(tokens)
        is_full = len(tokens) >= steps * layout.part_tokens or len(ids) + len(tokens) == backbone.window
        runs_on = len(layout.tokenize([last])[0]) >= layout.part_tokens
        return tokens[-1] in ends or is_full or runs_on or sum(bool(line.strip()) for line in whole) >= steps

    rows, written = Rows(backbone.lm), list[int]()
    while not written or not has_ended(written):
        logits = rows.read(rows.padded([written[-1:] or ids.tolist()])).logits
        written.append(int(logits[0, -1, : codec.vocabulary].argmax()))
    if len(ids) + len(written) == backbone.window:
        log.warning("A continuation was cut off, because the backbone reads only %d tokens.", backbone.window)
    return [line for line in lines(written) if line.strip()][:steps]
