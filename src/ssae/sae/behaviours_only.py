"""A model that has behaviour features and nothing else: no content, and no decoder."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.backbone.continuations import Continuations
from ssae.backbone.head import Candidates
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.reading import Backbone
from ssae.errors import SSAEError
from ssae.sae.behaviours import Behaviours, step_views
from ssae.sae.config import ModelConfig
from ssae.sae.network import Activations, Network

NO_DECODER = "The model was trained with --behaviours-only, so it has no decoder to reconstruct steps with."


class BehaviourNetwork(Network):
    reads_states = True
    decodes = False

    def __init__(self, config: ModelConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        self.features = self.config.behaviours or 0
        self.groups = {"content": range(0), "behaviour": range(self.features)}
        self.behaviours = Behaviours(backbone.middle_width, self.features)

    def read_tokens(self, ids: Tensor, **attention: Any) -> Tensor:
        ids = ids.masked_fill(ids == SEPARATOR, self.layout.separator)
        return self.backbone.read_to(self.layer, ids, **attention)

    def activate(self, batch: Batch) -> Activations:
        assert batch.states is not None
        return self.activate_on(batch, batch.states.middle)

    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        values = self.behaviours(step_views(batch, states)) * (batch.sizes > 1)[:, None]
        return Activations(values, torch.full_like(values, -1, dtype=torch.long))

    def score(self, batch: Batch, codes: Tensor, candidates: Candidates | None = None) -> NoReturn:
        raise SSAEError(NO_DECODER)

    def predictor(
        self, codes: Tensor, openings: Tensor, continue_with: Callable[[Any], Continuations]
    ) -> NoReturn:
        raise SSAEError(NO_DECODER)

    def calibrate(self, batches: Sequence[Batch], token_counts: Tensor) -> None:
        """There is nothing to set up beside the behaviours."""
