"""The `roles` architecture, which `math-small` has. Stored models load and encode; no new one is fitted.

It is `frozen` with role features in place of behaviours. They come from two clusterings of whole steps:

- by state: steps whose mean backbone state departs from their trace's in the same direction;
- by situation: steps whose wording, however different, occurs where the context calls for the same thing.

Each clustering is a tree, and each cluster in it, large or small, is a feature.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch
from ssae.sae.config import RolesConfig
from ssae.sae.frozen import FrozenNetwork

TREES = 2
_DIMENSIONS = 12
"""Each clustering uses this many leading directions. Later ones hold more topic than role."""
_TEMPERATURE = 0.08
"""Cosines to the leaves are divided by this before their softmax, so a step belongs to one leaf or a few."""
_LEAST_PROBABILITY = 0.25
_HEIGHT = 5.0
"""A role is active above the least probability, and at most about as strong as a word's feature."""


class Roles(nn.Module):
    """Nothing here is trained by gradients. The decoder learns to read these features like any other."""

    place: Tensor
    origin: Tensor
    directions: Tensor
    members: Tensor

    def __init__(self, width: int, leaves: int) -> None:
        super().__init__()
        self.features = TREES * (2 * leaves - 2)
        self.register_buffer("place", torch.zeros(width, TREES * _DIMENSIONS))
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("directions", torch.zeros(TREES, leaves, _DIMENSIONS))
        self.register_buffer("members", torch.zeros(TREES, 2 * leaves - 2, leaves))

    def forward(self, rows: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """[rows, embedding + middle] to activations and triggers, each [parts, features]."""
        in_step = batch.in_step[..., None]
        places = (batch.by_part((rows - self.origin) @ self.place) * in_step).unflatten(2, (TREES, -1))
        nearness = torch.einsum("ptd,tld->ptl", F.normalize(places.sum(1), dim=2), self.directions)
        unused = ~self.members.any(1)
        probabilities = (nearness / _TEMPERATURE).masked_fill(unused, -1e4).softmax(2)
        values = _HEIGHT * (torch.einsum("ptl,tcl->ptc", probabilities, self.members) - _LEAST_PROBABILITY)
        pulls = torch.einsum("pntd,tcd->pntc", places, self.members @ self.directions)
        return values.flatten(1), pulls.flatten(2).masked_fill(~in_step, -torch.inf).argmax(1) - 1


class RolesNetwork(FrozenNetwork):
    config: RolesConfig

    def _add_step_features(self) -> None:
        # At most an eighth of the features are roles, which matters on very narrow backbones alone.
        leaves = min(self.config.role_clusters, self.features // (16 * TREES) + 1)
        width = self.backbone.embedding_width + self.backbone.middle_width
        self.role_encoder = Roles(width, leaves) if leaves > 1 else None
        if self.role_encoder:
            self.add_group("role", self.role_encoder.features)

    def _activate_step_features(self, batch: Batch, states: Tensor) -> tuple[Tensor, Tensor] | None:
        if not self.role_encoder:
            return None
        embeddings = self.standard_embedding(self._embed(batch.tokens))
        return self.role_encoder(torch.cat([embeddings, self.standard_middle(states)], 1), batch)
