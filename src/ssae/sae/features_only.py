"""The `features` architecture: the features that are fitted to whole steps, and no decoder of text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.backbone.continuations import Continuations
from ssae.backbone.head import Candidates
from ssae.backbone.reading import Backbone
from ssae.errors import SSAEError, flag
from ssae.sae.behaviours import USUAL_BEHAVIOURS, Behaviours, step_views
from ssae.sae.concepts import with_concepts_settled
from ssae.sae.config import FeaturesConfig
from ssae.sae.error_features import ErrorFeatures
from ssae.sae.network import Activations, StatesNetwork

NO_DECODER = "The model has the architecture `features`, so it has no decoder to reconstruct steps with."


class FeaturesNetwork(StatesNetwork):
    decodes = False

    def __init__(self, config: FeaturesConfig, backbone: Backbone) -> None:
        if config.behaviours == 0:
            raise SSAEError(f"The architecture `features` needs {flag('behaviours')} to be above 0.")
        behaviours = config.behaviours or USUAL_BEHAVIOURS
        config = with_concepts_settled(replace(config, behaviours=behaviours), backbone)
        super().__init__(config, backbone, config.error_features + behaviours)
        self.add_group("behaviour", behaviours)
        self.errors: ErrorFeatures | None = None
        if config.error_features:
            self.add_group("error", config.error_features)
            self.errors = ErrorFeatures(backbone.middle_width, config.error_features)
        self.behaviours = Behaviours(backbone.middle_width, behaviours)
        self.add_concepts(config)

    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        values = self.behaviours(step_views(batch, states)) * (batch.sizes > 1)[:, None]
        triggers = torch.full_like(values, -1, dtype=torch.long)
        if not self.errors:
            return Activations(values, triggers)
        error_values, error_triggers = self.errors(batch, states)
        return Activations(torch.cat([error_values, values], 1), torch.cat([error_triggers, triggers], 1))

    def built_in_labels(self) -> dict[int, str]:
        return self.errors.labels() if self.errors else {}

    def score(self, batch: Batch, codes: Tensor, candidates: Candidates | None = None) -> NoReturn:
        raise SSAEError(NO_DECODER)

    def predictor(
        self, codes: Tensor, openings: Tensor, continue_with: Callable[[Any], Continuations]
    ) -> NoReturn:
        raise SSAEError(NO_DECODER)

    def calibrate(self, batches: Sequence[Batch], token_counts: Tensor) -> None:
        """There is nothing to set up beside the fitted features."""
