"""How votes are weighted. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Literal

from ssae.validation import Count, NonNegative

Aggregate = Literal["mean", "min", "last", "product"]

USUAL_TAU = 0.8
"""The paper's."""
USUAL_AGGREGATE: Aggregate = "mean"


@dataclass(frozen=True)
class VoteConfig:
    """Voting."""

    tau: NonNegative | None = None
    """A sample's weight is its score to this power; 0 is the plain majority. By default it is tuned on other
    questions' gold answers, or else 0.8."""
    aggregate: Aggregate | None = None
    """How the scores of a solution's steps make its score. By default it is tuned with tau, or else mean."""
    author: tuple[str, ...] = ()
    """The fields that say who wrote a sample. Adds weighting by author as a baseline."""
    standardise: bool = False
    """Standardise scores within each author, to remove the gain from telling strong models from weak ones."""
    reward: str | None = None
    """A field with a reward model's score of each sample. Adds it as a baseline."""


@dataclass(frozen=True)
class StepwiseConfig:
    """Voting step by step, with --llm."""

    max_steps: Count = 24
    """A solution that has not ended after so many steps has no answer."""
    step_tokens: Count = 128
    """A sampled step is cut off here."""
