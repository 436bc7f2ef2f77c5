"""How votes are weighted. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Literal

from ssae.validation import Count, NonNegative

OfSteps = Literal["mean", "min", "last", "product"]
Aggregate = Literal["mean", "min", "last", "product", "solution", "concerns"]

USUAL_TAU = 0.8
"""The paper's."""
USUAL_AGGREGATE: Aggregate = "mean"


@dataclass(frozen=True)
class VoteConfig:
    """Voting."""

    tau: NonNegative | None = None
    """A sample's weight is its score to this power; 0 is the plain majority. By default it is 0.8 if the
    checker is known to help and 0 if not, unless other questions' gold answers speak for another."""
    aggregate: Aggregate | None = None
    """A solution's score: the mean, min, last or product of its steps' scores, `solution` for one score of
    the whole, or `concerns` for the same from its text alone, which runs no model. By default the checker
    chooses, and it is tuned with tau."""
    author: tuple[str, ...] = ()
    """The fields that say who wrote a sample. Adds weighting by author as a baseline."""
    standardise: bool = False
    """Standardise scores within each author, to remove the gain from telling strong models from weak ones."""
    reward: str | None = None
    """A field with a reward model's score of each sample. Adds it as a baseline."""


@dataclass(frozen=True)
class StepwiseConfig:
    """Voting step by step, with --llm."""

    max_steps: Count | None = None
    """A solution that has not ended after so many steps has no answer. By default 2048, which leaves room to
    think, or 24 in the plain style."""
    step_tokens: Count = 128
    """A sampled step is cut off here."""
