"""The `bag` architecture, a baseline of `frozen`: the same decoder, given a bag of the step's tokens."""

import torch
from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.backbone.reading import Backbone
from ssae.sae.config import BagConfig
from ssae.sae.network import Activations
from ssae.sae.small_decoder import SmallDecoderNetwork

_HEIGHT = 4.0
"""About what the learned feature of a word reaches."""


class BagNetwork(SmallDecoderNetwork):
    """Each feature is the root of how often one of the commonest tokens occurs in the step."""

    feature_tokens: Tensor

    def __init__(self, config: BagConfig, backbone: Backbone) -> None:
        super().__init__(config, backbone)
        self.add_decoder()
        # A feature that the data has no token for keeps an id that no token has.
        self.register_buffer("feature_tokens", torch.full((self.features,), backbone.vocabulary))

    def _start_from(self, tokens: Tensor) -> None:
        self.feature_tokens[: len(tokens)] = tokens

    def _spent(self, tokens: Tensor) -> Tensor:
        return _HEIGHT * (tokens[:, None] == self.feature_tokens)

    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        matches = (batch.by_part(batch.tokens)[..., None] == self.feature_tokens) & batch.in_step[..., None]
        return Activations(_HEIGHT * matches.sum(1).sqrt(), matches.byte().argmax(1) - 1)
