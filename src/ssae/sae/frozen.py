"""The `frozen` architecture: a small encoder and decoder over a backbone that is never trained."""

from dataclasses import replace

import torch
from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.backbone.reading import Backbone
from ssae.errors import SSAEError, flag
from ssae.sae.behaviours import USUAL_BEHAVIOURS, Behaviours, step_views
from ssae.sae.blocks import rounded_up
from ssae.sae.coders import Encoder
from ssae.sae.concepts import with_concepts_settled
from ssae.sae.config import FrozenConfig
from ssae.sae.digits import FEATURES_PER_NUMBER, Digits
from ssae.sae.guidance import Guide
from ssae.sae.network import Activations
from ssae.sae.small_decoder import SmallDecoderNetwork

# The vocabulary is scored this many tokens at a time, so that [tokens, features] stays small.
_TOKENS_AT_ONCE = 4096
_USUAL_NUMBERS = 8


def _sized(config: FrozenConfig, features: int) -> FrozenConfig:
    """`config` with its defaults settled. Behaviours take at most an eighth of `features`, digits a third."""
    behaviours, numbers = config.behaviours, config.numbers
    if behaviours is None:
        behaviours = min(USUAL_BEHAVIOURS, features // 8)
    if numbers is None:
        numbers = min(_USUAL_NUMBERS, features // 3 // FEATURES_PER_NUMBER) if config.track_code else 0
    if numbers and not config.track_code:
        raise SSAEError(
            f"The decoder reads the features of {flag('numbers')} through {flag('track_code')}. Leave that "
            "on."
        )
    if behaviours + numbers * FEATURES_PER_NUMBER >= features:
        raise SSAEError(
            f"{behaviours} behaviours and the digits of {numbers} numbers leave none of the {features} "
            f"features for words. Lower {flag('behaviours')} or {flag('numbers')}, or raise "
            f"{flag('expansion')}."
        )
    return replace(config, behaviours=behaviours, numbers=numbers)


class FrozenNetwork(SmallDecoderNetwork):
    """Its decoder reads the features of words, then those of digits, and then those of behaviours."""

    config: FrozenConfig

    def __init__(self, config: FrozenConfig, backbone: Backbone) -> None:
        config = with_concepts_settled(_sized(config, config.expansion * backbone.width), backbone)
        super().__init__(config, backbone)
        self._add_step_features()
        if config.numbers:
            self.digits = Digits(config.numbers, backbone.tokenizer, backbone.vocabulary)
        self.encoder = Encoder(config, backbone, len(self.learned_features), self.layout.part_tokens)
        self.add_decoder()
        self.add_concepts(config)
        self._last_guide: tuple[Tensor, Guide | None] = torch.empty(0), None

    def _add_step_features(self) -> None:
        """Add the group of features that describe a step as a whole."""
        if self.config.behaviours:
            self.behaviours = Behaviours(self.backbone.middle_width, self.config.behaviours)
            self.add_group("behaviour", self.config.behaviours)

    def _activate_step_features(self, batch: Batch, states: Tensor) -> tuple[Tensor, Tensor] | None:
        """No one token sets a behaviour off."""
        if not self.config.behaviours:
            return None
        values = self.behaviours(step_views(batch, states))
        return values, torch.full_like(values, -1, dtype=torch.long)

    def _start_from(self, tokens: Tensor) -> None:
        self.encoder.start_from(self.standard_embedding(self._embed(tokens)))

    def activate_on(self, batch: Batch, states: Tensor) -> Activations:
        embeddings = self.standard_embedding(rounded_up(self._embed(batch.tokens)))
        middle = self.standard_middle(rounded_up(states))
        # Outside training the encoder, which costs next to nothing, keeps full precision.
        with self.mixed_precision(self.training):
            values, triggers = self.encoder(embeddings, middle, batch, self.digits)
        if of_steps := self._activate_step_features(batch, states):
            values, triggers = torch.cat([values, of_steps[0]], 1), torch.cat([triggers, of_steps[1]], 1)
        return Activations(values * (batch.sizes > 1)[:, None], triggers)

    @torch.no_grad()
    def _spent(self, tokens: Tensor) -> Tensor:
        with self.mixed_precision():
            return self.encoder.token_activations(self.standard_embedding(self._embed(tokens))).float().relu()

    @torch.no_grad()
    def guide(self) -> Guide:
        encoder, (made_from, guide) = self.encoder, self._last_guide
        if guide is None or not torch.equal(made_from, encoder.project_token):
            vocabulary = torch.arange(self.backbone.vocabulary, device=self.device).split(_TOKENS_AT_ONCE)
            embedded = (self.standard_embedding(self._embed(tokens)) for tokens in vocabulary)
            guide = Guide(map(encoder.token_activations, embedded), self.bottleneck.features)
            self._last_guide = encoder.project_token.detach().clone(), guide
        return guide
