"""The group of concept features: a step's vector, and the dictionary that encodes it."""

from dataclasses import replace
from typing import TypeVar

from torch import nn

from ssae.backbone.reading import Backbone
from ssae.sae.config import FittedFeaturesConfig
from ssae.sae.dictionary import Dictionary
from ssae.sae.vectors import StepVectors

Config = TypeVar("Config", bound=FittedFeaturesConfig)

_USUAL_CONCEPTS = 1024
_FEATURES_PER_ACTIVE = 8
"""However small a dictionary is, at most one in so many of its features is active."""


def with_concepts_settled(config: Config, backbone: Backbone) -> Config:
    """By default there are 1,024 concepts, but no more than twice the numbers in a state."""
    if config.concepts is not None:
        return config
    return replace(config, concepts=min(_USUAL_CONCEPTS, 2 * backbone.middle_width))


class Concepts(nn.Module):
    """The decoder of text does not read these features, so they leave reconstruction as it is."""

    def __init__(self, backbone: Backbone, features: int, most_active: int) -> None:
        super().__init__()
        self.vectors = StepVectors(
            backbone.middle_width, backbone.vocabulary, min(features / _USUAL_CONCEPTS, 1)
        )
        active = min(most_active, max(features // _FEATURES_PER_ACTIVE, 1))
        self.dictionary = Dictionary(self.vectors.width, features, active)
