"""The settings of `sweep`. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from ssae.llm.llm_config import SampleConfig
from ssae.validation import Count

Method = Literal["vector", "random", "prompt", "choice"]


@dataclass(frozen=True)
class SweepConfig:
    """What is compared with the unsteered model."""

    moves: tuple[str, ...] = ()
    """The moves or marks to steer, one at a time. By default, all those of --directions."""
    strengths: tuple[Annotated[float, Interval(gt=-1e6, lt=1e6)], ...] = (-1.0, 0.5, 1.0, 2.0)
    """The strengths of the vectors. For `prompt` and `choice`, only their signs count."""
    arms: tuple[Method, ...] = ()
    """`vector` adds the direction, `random` a random vector of its norm, `prompt` asks for the move in words,
    and `choice` uses --prefer or --avoid. By default the first three, or without --directions the others."""
    ask: str | None = None
    """The instruction of the `prompt` arm, in place of the built-in one."""


@dataclass(frozen=True)
class SweepSampling(SampleConfig):
    """How the solutions of every arm are sampled."""

    samples: Count = 1
    """Solutions per question. More questions narrow the intervals faster than more samples do."""
