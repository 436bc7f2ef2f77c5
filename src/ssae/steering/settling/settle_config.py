"""The settings of `settle`. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge


@dataclass(frozen=True)
class SettleConfig:
    """Where the thinking is cut, and what the model was told."""

    cuts: Annotated[int, Ge(2)] = 64
    """Most cuts of a trace. They are spread evenly from before its first step to after its last thought, so
    a shorter trace is cut after every step."""
    instruction: str | None = None
    """What the model was told after the question. By default what `ssae sample` recorded, or else its usual
    instruction."""
