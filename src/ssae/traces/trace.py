"""A trace and its steps."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Role = Literal["system", "user", "tool", "assistant", "call"]
StepKind = Literal["text", "call"]


class Message(NamedTuple):
    """What one party said. The model's own are "assistant" for its words and "call" for a tool call."""

    role: Role
    text: str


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
    turn: int = 0
    """The model's turn, from 0. A new one starts whenever a tool or the user has spoken."""
    kind: StepKind = "text"
    """A tool call is one step, of the kind "call"."""
    context: tuple[Message, ...] = ()
    """What tools, the user or the system said since the step before. The model did not write it."""


@dataclass(frozen=True)
class Trace:
    """A question and one solution, split into steps. The solution may be a run of many turns."""

    id: str
    question: str
    steps: tuple[Step, ...]
    text: str = ""
    """The solution as the file gave it. Of a run, all that the model wrote and nothing else."""
    answer: str | None = None
    gold: str | None = None
    correct: bool | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    """The row's other fields; in a pool, the sample's share of them."""
    cut_off: bool = False
    """Whether the solution stops before its end. Such a trace has no `answer`, and `correct` is None."""
    loops: bool = False
    """Whether the solution falls into repeating itself."""
    final_context: tuple[Message, ...] = ()
    """What tools or the user said after the last step."""

    @property
    def is_run(self) -> bool:
        """Whether the model called a tool or took several turns."""
        return any(step.turn or step.kind == "call" for step in self.steps)
