"""A trace and its steps."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Step:
    """One step of a solution."""

    text: str
    start: int | None = None
    """Where the step starts in `Trace.text`."""
    end: int | None = None
    thinking: bool = False
    label: bool | None = None
    """Whether the data calls the step right; None where it does not say."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The step's share of the row's per-step columns."""


@dataclass(frozen=True)
class Trace:
    """A question and one solution, split into steps."""

    id: str
    question: str
    steps: tuple[Step, ...]
    text: str = ""
    """The solution as the file gave it."""
    answer: str | None = None
    gold: str | None = None
    correct: bool | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """The row's other fields; in a pool, the sample's share of them."""
    cut_off: bool = False
    """Whether the solution stops before its end. Such a trace has no `answer`, and `correct` is None."""
    loops: bool = False
    """Whether the solution falls into repeating itself."""
