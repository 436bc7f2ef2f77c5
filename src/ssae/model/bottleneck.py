"""Activations to a code, and how much a code can hold."""

import math

import torch
from torch import Tensor

from ssae.model.config import ModelConfig


def threshold(activations: Tensor, config: ModelConfig) -> Tensor:
    """[steps, 1]: what a feature must exceed to be active. It is 0, as in Eq. 2, unless too many would be.

    All features are then lowered by it. Masking the weakest instead would make a code jump at a near tie.
    It passes no gradient, or the L1 loss would raise the threshold instead of lowering the features.
    """
    if 0 < config.max_active < activations.shape[1]:
        return activations.detach().topk(config.max_active + 1).values[:, -1:].relu()
    return torch.zeros_like(activations[:, :1])


def to_codes(activations: Tensor, config: ModelConfig) -> tuple[Tensor, Tensor]:
    """[steps, features] to codes, and the [steps] factors that they were divided by."""
    activations = (activations - threshold(activations, config)).relu()
    if not config.unit_norm:
        return activations, torch.ones_like(activations[:, 0])
    norms = activations.norm(dim=1)
    return activations / norms.clamp_min(1e-6)[:, None], norms


def bandwidth_bits(l1: float, noise: float, features: int) -> float | None:
    """Eq. 8: log2 of the ways to put at most l1 / (4 noise) units in the features. None without noise."""
    if noise == 0:
        return None
    units = math.floor(l1 / (4 * noise) + 1e-9)
    return (
        math.lgamma(units + features + 1) - math.lgamma(units + 1) - math.lgamma(features + 1)
    ) / math.log(2)
