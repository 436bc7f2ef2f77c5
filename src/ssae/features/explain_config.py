"""How features are explained. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from ssae.validation import Count, NonNegative, Share

RUN_MINUTES = 3.0
"""The time budget within `ssae run`."""


@dataclass(frozen=True)
class ExplainConfig:
    """Explaining."""

    minutes: NonNegative = 12
    """The time budget of the search for patterns. Give more later, and the search goes on where it ended."""
    examples: Count = 16
    """Most examples to prune and ablate for each feature."""
    threshold: Annotated[float, Interval(gt=0, lt=1)] = 0.35
    """A feature counts as on above this share of its largest activation."""
    held_out_share: Share = 0.2
    """The share of questions that patterns are scored on and not fitted to, unless --test is given."""
    max_steps: Count = 100_000
    """Of more steps than this, a sample of questions is used."""
    taxonomy: str = "auto"
    """maths, code, or a TOML file of your own categories; auto tells maths from code."""
    tags: str | None = None
    """A per-step column of the data. Finds the features that track its values, beside baselines."""
    llm_features: Count | None = None
    """With --llm: have only so many features labelled, drawn at random. The rest get rule-derived labels."""
    label_tests: Annotated[int, Interval(ge=0, le=100)] = 4
    """With --llm: test each label on so many held-out steps with the feature, and as many without."""
