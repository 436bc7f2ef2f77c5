"""Activations to a code, and how much a code can hold."""

import math

import torch
from torch import Tensor

from ssae.sae.config import ModelConfig

MOST_ACTIVE_BEHAVIOURS = 10


def _threshold(activations: Tensor, most_active: int) -> Tensor:
    if most_active < activations.shape[1]:
        return activations.detach().topk(most_active + 1).values[:, -1:].relu().expand_as(activations)
    return torch.zeros_like(activations)


def threshold(activations: Tensor, config: ModelConfig) -> Tensor:
    """[steps, features]: what a feature must exceed to be active.

    As in Eq. 2 it is 0, unless too many would be active. All features are then lowered by it, since masking
    the weakest would make a code jump at a near tie. It passes no gradient, or the L1 loss would raise the
    threshold instead of lowering the features. Behaviours have a limit of their own, so that they do not
    depend on how many words a step has.
    """
    features, behaviours = activations.shape[1], config.behaviours or 0
    most = config.max_active or features
    of_behaviours = min(MOST_ACTIVE_BEHAVIOURS, behaviours, most if config.behaviours_only else most // 4)
    others, last = activations.split([features - behaviours, behaviours], 1)
    of_others = most - of_behaviours if config.max_active else features
    return torch.cat([_threshold(others, of_others), _threshold(last, of_behaviours)], 1)


def _scaled(activations: Tensor, config: ModelConfig) -> tuple[Tensor, Tensor]:
    if not config.unit_norm:
        return activations, torch.ones_like(activations[:, 0])
    norms = activations.norm(dim=1)
    return activations / norms.clamp_min(1e-6)[:, None], norms


def to_codes(activations: Tensor, config: ModelConfig) -> tuple[Tensor, Tensor]:
    """[steps, features] to codes, and the [steps] factors that they were divided by."""
    return _scaled((activations - threshold(activations, config)).relu(), config)


def with_behaviours(steps: Tensor, others: Tensor, config: ModelConfig) -> Tensor:
    """Codes with the content of `steps` and the behaviours of `others`. Both are codes times their norms."""
    first = steps.shape[1] - (config.behaviours or 0)
    return _scaled(torch.cat([steps[:, :first], others[:, first:]], 1), config)[0]


def bandwidth_bits(l1: float, noise: float, features: int) -> float | None:
    """Eq. 8: log2 of the ways to put at most l1 / (4 noise) units in the features. None without noise."""
    if noise == 0:
        return None
    units = math.floor(l1 / (4 * noise) + 1e-9)
    return (
        math.lgamma(units + features + 1) - math.lgamma(units + 1) - math.lgamma(features + 1)
    ) / math.log(2)
