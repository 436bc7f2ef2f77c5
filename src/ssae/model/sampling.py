"""The token-by-token loop of decoding."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ssae.errors import SSAEError
from ssae.model.nucleus import choose

Predict = Callable[[Tensor | None, Tensor], tuple[Tensor, Tensor]]
"""(last tokens [live], or None at the start; which sequences are live) to (logits, logit of END)."""


@dataclass(frozen=True)
class Sampler:
    """Greedy at temperature 0, else nucleus sampling."""

    temperature: float
    top_p: float
    generator: torch.Generator | None
    vocabulary: int
    """The tokenizer's size. Some heads have spare rows past it, which stand for no text."""

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and 0 < self.top_p <= 1):
            raise SSAEError("temperature must be at least 0, and top_p above 0 and at most 1.")

    def _choose(self, logits: Tensor) -> Tensor:
        if self.temperature == 0:
            return logits.argmax(1)
        draws = torch.rand(len(logits), generator=self.generator).to(logits.device)
        return choose(logits, draws, self.temperature, self.top_p)

    def generate(
        self, predict: Predict, count: int, max_tokens: int, device: torch.device
    ) -> list[list[int]]:
        """The token ids of `count` steps, each up to its END."""
        steps: list[list[int]] = [[] for _ in range(count)]
        live, tokens = torch.arange(count, device=device), None
        for _ in range(max_tokens):
            logits, end = predict(tokens, live)
            logits = torch.cat([logits[:, : self.vocabulary], end[:, None]], 1)
            tokens = self._choose(logits)
            going = tokens < logits.shape[1] - 1
            live, tokens = live[going], tokens[going]
            if not len(live):
                break
            for index, token in zip(live.tolist(), tokens.tolist(), strict=True):
                steps[index].append(token)
        return steps
