"""Activations to the code that the decoder reads, and how much that code can hold."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

MOST_ACTIVE_BEHAVIOURS = 10


def _threshold(activations: Tensor, most_active: int) -> Tensor:
    if most_active < activations.shape[1]:
        return activations.detach().topk(most_active + 1).values[:, -1:].relu().expand_as(activations)
    return torch.zeros_like(activations)


@dataclass(frozen=True)
class Bottleneck:
    """It passes `features` features, of which the last `behaviours` are behaviour features."""

    features: int
    behaviours: int
    max_active: int
    """0 for no limit."""
    unit_norm: bool
    noise: float = 0.0

    def threshold(self, activations: Tensor) -> Tensor:
        """[steps, features]: what a feature must exceed to be active.

        As in Eq. 2 it is 0, unless too many would be active. All features are then lowered by it, since
        masking the weakest would make a code jump at a near tie. It passes no gradient, or the L1 loss would
        raise the threshold instead of lowering the features. Behaviours have a limit of their own, so that
        they do not depend on how many words a step has.
        """
        content, behaviours = activations.split([self.features - self.behaviours, self.behaviours], 1)
        most = self.max_active or self.features
        room_for_behaviours = most // 4 if content.shape[1] else most
        most_behaviours = min(MOST_ACTIVE_BEHAVIOURS, self.behaviours, room_for_behaviours)
        most_content = most - most_behaviours if self.max_active else self.features
        return torch.cat([_threshold(content, most_content), _threshold(behaviours, most_behaviours)], 1)

    def _scaled(self, activations: Tensor) -> tuple[Tensor, Tensor]:
        if not self.unit_norm:
            return activations, activations.new_ones(len(activations))
        norms = activations.norm(dim=1)
        return activations / norms.clamp_min(1e-6)[:, None], norms

    def to_codes(self, activations: Tensor) -> tuple[Tensor, Tensor]:
        """[steps, features] to codes, and the [steps] factors that they were divided by."""
        return self._scaled((activations - self.threshold(activations)).relu())

    def with_behaviours(self, steps: Tensor, others: Tensor) -> Tensor:
        """Codes with the content of `steps` and the behaviours of `others`. Both are codes times norms."""
        first = self.features - self.behaviours
        codes, _ = self._scaled(torch.cat([steps[:, :first], others[:, first : self.features]], 1))
        return F.pad(codes, (0, steps.shape[1] - self.features))

    def passed(self, codes: Tensor) -> Tensor:
        """`codes` [..., all features], with 0 for the concept features, which the decoder does not read."""
        return F.pad(codes[..., : self.features], (0, codes.shape[-1] - self.features))

    def bandwidth_bits(self, l1: float) -> float | None:
        """Eq. 8: log2 of the ways to put at most l1 / (4 noise) units in the features. None without noise."""
        if self.noise == 0:
            return None
        units = math.floor(l1 / (4 * self.noise) + 1e-9)
        nats = (
            math.lgamma(units + self.features + 1) - math.lgamma(units + 1) - math.lgamma(self.features + 1)
        )
        return nats / math.log(2)
