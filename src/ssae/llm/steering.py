"""What is added to which model, and where. This imports no torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ssae.files import digest
from ssae.llm.llm_config import Place
from ssae.validation import Count


@dataclass(frozen=True)
class Target:
    """The language model that directions were fitted in."""

    name: str
    revision: str | None
    model_type: str
    """As transformers names the architecture."""
    layers: Count
    width: Count
    signs: str
    """A digest of the signs of some of its weights, which is the same in any folder and precision."""


@dataclass(frozen=True, eq=False)
class Steering:
    """Vectors, with the tokens at which they are added."""

    model: Target
    parts: dict[tuple[int, Place], np.ndarray]
    """The sum [width] for each layer and place. At strength 0 there is none."""
    span: int
    period: int
    strengths: dict[str, float]

    @property
    def places(self) -> list[Place]:
        return sorted({place for _, place in self.parts})

    @property
    def vectors(self) -> dict[int, np.ndarray]:
        """The sum for each layer, wherever its parts are added."""
        layers = {layer for layer, _ in self.parts}
        return {n: np.sum([v for (layer, _), v in self.parts.items() if layer == n], 0) for n in layers}

    @property
    def record(self) -> dict[str, Any]:
        """What samples say of how they were steered. Steerings with equal records write the same text."""
        vectors = digest([[key, self.parts[key].tolist()] for key in sorted(self.parts)])
        return {
            "strengths": self.strengths,
            "at": self.places,
            "span": self.span,
            "period": self.period,
            "vectors": vectors,
        }
