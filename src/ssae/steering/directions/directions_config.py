"""The settings of `directions`. Each is a flag of `ssae directions`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

from ssae.llm.llm_config import Place, SampleConfig
from ssae.validation import Count, Whole

Side = Literal["up", "down"]
Method = Literal["trained", "mean"]


@dataclass(frozen=True)
class DirectionsConfig:
    """What is steered, and how its vector is fitted and tried out."""

    moves: tuple[str | int, ...] = ("verify",)
    """Moves, marks, or numbers of behaviour features. Each gets a vector."""
    method: Literal["auto", "trained", "mean"] = "auto"
    """Train on the likelihood of the steps, or take a difference of means. auto trains, and tries the means
    if that does not work."""
    sides: Literal["both", "up", "down"] = "both"
    """Fit for more of the move, for less, or for both. The other side is then the opposite vector."""
    layers: tuple[Count, ...] | None = None
    """The layers to choose among, counted from 1. By default those at 40%, 55% and 70% of the depth."""
    steer_at: Place | None = None
    """Fit for steering the first tokens of a paragraph now and then, those of each step, or every token. By
    default a vector that is trained for more of a move takes paragraphs, and any other boundaries."""
    span: Count = 5
    """At a boundary, how many tokens are steered."""
    period: Whole = 256
    """At paragraphs, one paragraph is steered in so many tokens. 0 steers every one."""
    updates: Count = 30
    """Updates of a trained vector."""
    training_questions: Annotated[int, Ge(2)] = 24
    """How many questions the model solves, for solutions to fit on."""
    validation_questions: Annotated[int, Ge(2)] = 16
    """How many others it solves under each strength that is tried."""
    trials: Count = 3
    """Most strengths to try for a vector."""
    max_tokens: Count | None = None
    """Those solutions are cut off here. By default 32768, which leaves room to think, or 1024 in the plain
    style."""
    instruction: str = SampleConfig.instruction
    """What a chat model is told after the question."""
    move_field: str = "move"
    """The field of the data that lists a move for each step, if it has one."""
    seed: Whole = 0
    """The seed of the questions, the solutions and the training."""
