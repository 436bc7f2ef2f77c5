"""Final states to the likelihood of targets, without ever holding every row's logits."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ssae.backbone.batch import END

END_LEAD = 2.0
"""In a new decoder END's logit lies this far above the newline's, so that a step ends where a line would."""
_LOGITS_AT_ONCE, _LOGITS_AT_ONCE_ON_CPU = 2**25, 2**23
"""The logits of a chunk take 128 MB. Without gradients, a CPU is faster on 32 MB."""


class Scores(NamedTuple):
    nll: Tensor
    """[rows], in nats."""
    hit: Tensor
    """[rows]: whether the target is the likeliest output."""


class Candidates(NamedTuple):
    """A sample of the vocabulary that stands for all of it in training. It holds every target."""

    ids: Tensor
    """[candidates], ascending."""
    log_weights: Tensor
    """[candidates]: minus the log of the chance that each had of being drawn."""


@dataclass(frozen=True)
class Head:
    """A language model's output layer."""

    weight: Tensor
    bias: Tensor | None
    scale: float
    cap: float | None

    @staticmethod
    def of(language_model: Any) -> "Head":
        layer, config = language_model.get_output_embeddings(), language_model.config.get_text_config()
        scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        cap = getattr(config, "final_logit_softcapping", None) or getattr(config, "logits_soft_cap", None)
        return Head(layer.weight, layer.bias, scale, cap)

    def detached(self, device: torch.device) -> "Head":
        """The same head on `device`, through which no gradient reaches the model's weights."""
        bias = None if self.bias is None else self.bias.detach().to(device)
        return replace(self, weight=self.weight.detach().to(device), bias=bias)

    def centred(self) -> "Head":
        """The same probabilities from smaller logits. GPT-2's lie near -100, where 16 bits are too coarse."""
        return self if self.cap else replace(self, weight=self.weight - self.weight.mean(0))

    def select(self, ids: Tensor) -> "Head":
        return replace(self, weight=self.weight[ids], bias=None if self.bias is None else self.bias[ids])

    def logits(self, hidden: Tensor) -> Tensor:
        """[rows, d] to float32 [rows, vocabulary]."""
        return self._squashed(F.linear(hidden.to(self.weight.dtype), self.weight, self.bias).float())

    def logit(self, hidden: Tensor, token: int) -> Tensor:
        """One column of `logits`, [rows]."""
        product = (hidden.float() * self.weight[token].float()).sum(1)
        return self._squashed(product if self.bias is None else product + self.bias[token])

    def _squashed(self, logits: Tensor) -> Tensor:
        logits = logits if self.scale == 1 else logits * self.scale
        return self.cap * torch.tanh(logits / self.cap) if self.cap else logits

    def score(
        self, hidden: Tensor, end: Tensor | None, targets: Tensor, candidates: Candidates | None = None
    ) -> Scores:
        """Softmax over the vocabulary and END, whose logit is `end` [rows]. None leaves out END, and hits."""
        head, log_weights = self, None
        if candidates is not None:
            head, log_weights = self.select(candidates.ids), candidates.log_weights
            targets = torch.where(targets == END, END, torch.searchsorted(candidates.ids, targets))
        small = hidden.device.type == "cpu" and not torch.is_grad_enabled()
        size = max(1, (_LOGITS_AT_ONCE_ON_CPU if small else _LOGITS_AT_ONCE) // len(head.weight))
        chunks = []
        for start in range(0, len(hidden), size):
            rows = slice(start, start + size)
            chunk = (hidden[rows], None if end is None else end[rows], targets[rows], log_weights)
            if torch.is_grad_enabled() and len(hidden) > size:
                chunks.append(checkpoint(head._score, *chunk, use_reentrant=False))
            else:
                chunks.append(head._score(*chunk))
        return Scores(*(torch.cat(column) for column in zip(*chunks, strict=True)))

    def _score(
        self, hidden: Tensor, end: Tensor | None, targets: Tensor, log_weights: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        logits = self.logits(hidden)
        logits = logits if log_weights is None else logits + log_weights
        tokens = targets.clamp_min(0)
        nll = F.cross_entropy(logits, tokens, reduction="none")
        if end is None:
            return nll, torch.zeros_like(tokens, dtype=torch.bool)
        picked, (best, likeliest) = logits.gather(1, tokens[:, None])[:, 0], logits.detach().max(1)
        total = torch.logaddexp(nll + picked, end)
        hit = torch.where(end > best, END, likeliest) == targets  # Ties fall as in greedy decoding.
        return total - torch.where(targets == END, end, picked), hit
