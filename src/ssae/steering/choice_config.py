"""The settings of `--prefer` and `--avoid`. Free of torch, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge

from ssae.validation import Count


@dataclass(frozen=True)
class ChoiceConfig:
    """How each next line is chosen by its move."""

    candidates: Annotated[int, Ge(2)] = 4
    """How many next lines are drawn for each choice."""
    step_tokens: Count = 128
    """A longer line is chosen in pieces of so many tokens."""
    judge: str | None = None
    """The model that names the moves: a folder or a Hub id. By default think-small."""


@dataclass(frozen=True)
class Preference(ChoiceConfig):
    """Steering of any model, also a served one, by choosing among its next lines."""

    prefer: tuple[str, ...] = ()
    """Moves or marks to have more of."""
    avoid: tuple[str, ...] = ()
    """Moves or marks to have less of."""
