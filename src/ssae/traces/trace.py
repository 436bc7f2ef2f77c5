"""A trace and its steps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ssae import notebook

Role = Literal["system", "user", "tool", "assistant", "call"]
StepKind = Literal["text", "call"]

BUILT_IN_FIELDS = ("correct", "cut_off", "loops")
"""What the reader finds out about every trace. The data's fields of these names count where it cannot."""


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
class Trace(notebook.OfTraces):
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

    @property
    def fields(self) -> dict[str, Any]:
        """`metadata`, with `correct` where it is known, `cut_off` and `loops`."""
        found = {name: getattr(self, name) for name in BUILT_IN_FIELDS}
        return self.metadata | {name: value for name, value in found.items() if value is not None}

    def step_row(self, number: int, found: Mapping[str, Any]) -> notebook.TraceRow:
        """A step's row in a result's table: where it is, what was `found`, and the data's own fields."""
        step = self.steps[number]
        row = {"trace_id": self.id, "step": number, "text": step.text, **found}
        return row, self.fields | step.metadata

    def _title(self) -> str:
        return self.question

    def _rows(self) -> Iterator[notebook.TraceRow]:
        for number, step in enumerate(self.steps):
            of_trace = {"question": self.question, "answer": self.answer, "gold": self.gold}
            yield self.step_row(number, {"thinking": step.thinking, "label": step.label} | of_trace)
