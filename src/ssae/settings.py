"""The settings that every user of a trained model takes. `validation.typed` makes them from keywords."""

from dataclasses import dataclass, field

from ssae.backbone.runtime import Runtime
from ssae.traces import ReadOptions


@dataclass(frozen=True)
class Loading:
    """How a trained model is loaded."""

    runtime: Runtime = field(default_factory=Runtime)
    backbone: str | None = None
    """Where the model's backbone is now, if it has moved."""


@dataclass(frozen=True)
class Use(Loading):
    """How a trained model is loaded, and how the data for it is read."""

    reading: ReadOptions = field(default_factory=ReadOptions)
