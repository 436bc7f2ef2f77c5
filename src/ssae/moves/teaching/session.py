"""What teaching and auditing share: steps go out to be labelled, and answers come back."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ssae.errors import SSAEError
from ssae.files import PathLike
from ssae.moves.teaching.sheets import Purpose, write_sheet
from ssae.moves.teaching.steps import Ask
from ssae.notebook import Tabular
from ssae.store.marks import LabelSource
from ssae.store.selection import Selection

if TYPE_CHECKING:
    import pandas as pd


class LabelCounts(NamedTuple):
    yes: int
    no: int
    skipped: int

    @staticmethod
    def of(answers: Iterable[bool | None]) -> "LabelCounts":
        answers = list(answers)
        return LabelCounts(answers.count(True), answers.count(False), answers.count(None))


class LabelVerdict(NamedTuple):
    ask: Ask
    label: bool | None
    """None skips the step."""
    source: LabelSource = "user"
    labeller: str | None = None


class Labelling(Tabular):
    """A supply of steps to label. If the mark has a file, each answer is written to it first of all."""

    purpose: ClassVar[Purpose]

    def __init__(self, traces: Selection) -> None:
        self.traces = traces
        self._answered: list[Ask] = []

    @abstractmethod
    def asks(self, count: int) -> list[Ask]:
        """The next `count` steps to label, or as many as are left."""

    @abstractmethod
    def take(self, verdicts: Sequence[LabelVerdict]) -> None:
        """Record some answers. One for a step that had an answer replaces it."""

    @abstractmethod
    def _forget(self, ask: Ask) -> None:
        """Make a step unanswered again."""

    @property
    @abstractmethod
    def counts(self) -> LabelCounts:
        """The answers so far."""

    def next_step(self) -> Ask | None:
        """The step to label next, with its context. None if no step is left."""
        return next(iter(self.asks(1)), None)

    def answer(self, ask: Ask, label: bool | None) -> None:
        """Say whether the step `ask` has the mark. A `label` of None skips it."""
        self.take([LabelVerdict(ask, None if label is None else bool(label))])
        self._answered.append(ask)

    def undo(self) -> Ask | None:
        """Take back the last `answer`, and return its step. None if this object has had none."""
        if not self._answered:
            return None
        self._forget(self._answered[-1])
        return self._answered.pop()

    def to_label(self, n: int = 10) -> "pd.DataFrame":
        """The next `n` steps to label: `trace_id`, `step`, `text`, and its `before` and `question`."""
        import pandas as pd

        if n < 0:
            raise SSAEError(f"to_label needs a number of steps, and got {n}.")
        rows = [
            (ask.trace_id, ask.step, ask.text, "\n".join(ask.before), ask.question) for ask in self.asks(n)
        ]
        return pd.DataFrame(rows, columns=["trace_id", "step", "text", "before", "question"])

    def write_sheet(self, path: PathLike, n: int = 100) -> int:
        """Write the next `n` steps to the new CSV file `path`, with an empty `label`. Returns how many."""
        asks = self.asks(n)
        write_sheet(Path(path).expanduser(), asks, self.traces, self.purpose)
        return len(asks)
