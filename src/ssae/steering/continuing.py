"""The backbone goes on from an edited step."""

from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, StoppingCriteriaList

from ssae.model.base import SSAE
from ssae.model.encoded import Context
from ssae.model.layout import SEPARATOR


@torch.no_grad()
def continued(model: SSAE, context: Context, steps: int) -> list[str]:
    """Up to `steps` more lines, greedily and with no code. The backbone's end of text ends them sooner."""
    layout, backbone = model.layout, model.backbone
    ids = np.append(layout.context(context.question, context.steps), SEPARATOR)
    ids = np.where(ids == SEPARATOR, layout.separator, ids)
    ends = backbone.lm.generation_config.eos_token_id

    def lines(tokens: torch.Tensor) -> list[str]:
        new = [token for token in tokens[0, len(ids) :].tolist() if token < len(layout.tokenizer)]
        return layout.tokenizer.decode(
            new, skip_special_tokens=True, clean_up_tokenization_spaces=False
        ).split("\n")

    def enough(tokens: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        *whole, last = lines(tokens)
        runs_on = len(layout.tokenize([last])[0]) >= layout.part_tokens
        return torch.tensor(
            [runs_on or sum(bool(line.strip()) for line in whole) >= steps], device=tokens.device
        )

    limit = min(steps * layout.part_tokens, (backbone.window or 2**31) - len(ids))
    greedy = GenerationConfig(
        max_new_tokens=limit, do_sample=False, eos_token_id=ends, pad_token_id=layout.separator
    )
    prompt = torch.tensor(ids, dtype=torch.long, device=model.device)[None]
    written = backbone.lm.generate(
        prompt,
        greedy,
        attention_mask=torch.ones_like(prompt),
        stopping_criteria=StoppingCriteriaList([enough]),
    )
    return [line for line in lines(written) if line.strip()][:steps]
