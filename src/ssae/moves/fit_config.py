"""The settings of `fit_moves`. Each is a flag of `ssae fit-moves`."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from ssae.errors import SSAEError, flag
from ssae.traces import FOLDS
from ssae.validation import Count, Whole


@dataclass(frozen=True)
class FitConfig:
    """Where the labels are, and how the head is fitted and scored."""

    move_field: str = "move"
    """The field that lists a move for each step. A null leaves a step unlabelled."""
    marks: tuple[str, ...] | None = None
    """The fields that list true or false for each step. By default those that the model's head has, and
    doubt, backtrack and checking, if they exist."""
    hold_out: tuple[str, ...] = ()
    """For each value of these fields of a trace, such as its domain, also score a head that has not seen it.
    FIELD=VALUE holds out that value alone."""
    afresh: bool = False
    """Start from nothing. By default the model's head is built on, if it knows all of the data's moves."""
    keep_worse: bool = False
    """Put the new head in place even if it makes more mistakes than the model's current head."""
    networks: Annotated[int, Interval(ge=2, le=FOLDS)] = FOLDS
    """How many networks a new head averages. Each is fitted without a fifth of the questions."""
    epochs: Count | None = None
    """Passes over the labelled steps, for each network. By default 8, and more for small data."""
    seed: Whole = 0
    """The seed of the first weights, the order of the steps and dropout."""

    def __post_init__(self) -> None:
        if self.marks and len({self.move_field, *self.marks}) <= len(self.marks):
            raise SSAEError(f"{flag('move_field')} and {flag('marks')} name one field twice. Give each once.")
