"""The tables that `stats` returns. Each row names its group: a value of the field `by`, or "all".

A trace is finished if it was not cut off and does not loop. Intervals take questions as the unit of evidence.
"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from ssae import notebook
from ssae.analysis.corrections import AuditResult
from ssae.errors import SSAEError
from ssae.resampling import Estimate

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("traces", "shares", "timing", "transitions", "runs", "answers", "curves", "trends", "audits")

Change = Literal["rises", "falls", "is higher in the middle", "is lower in the middle"]


@dataclass(frozen=True)
class TraceCounts:
    group: str
    traces: int
    questions: int
    steps: int
    unmarked: int
    """The traces that mark no thinking. All their steps count as thinking."""
    cut_off: int
    looping: int
    cut_off_share: Estimate
    looping_share: Estimate
    correct: Estimate | None
    """The share of right answers among the traces that have a verdict."""
    declined: Estimate | None
    """The share of finished traces that end by saying that the question cannot be answered."""
    thinking_tokens: Estimate | None
    """The mean over finished traces."""
    write_up_tokens: Estimate | None
    fields: dict[str, str | None]
    """The group's value of each field of `by`."""
    calls: Estimate | None = None
    """The mean number of tool calls in a trace. They have no move, and count in no other figure."""
    unfamiliar: int = 0
    """More steps, which are unlike what the model learned from. They count in lengths, and in no share."""


@dataclass(frozen=True)
class Share:
    """How much of one part of the traces a move or a mark takes."""

    group: str
    part: str
    """Of finished traces: "thinking", "write-up", and the thinking "before the answer" (its first appearance
    included) and "after the answer". Of the others: "looping", or else "cut off". Of all runs: the step
    just "before a call", and the one that opens a turn "after a result" or "after the user"."""
    name: str
    count: int
    """The steps that the classifier gives it."""
    steps: Estimate
    tokens: Estimate
    place: Estimate | None
    """For "thinking", its steps' mean place there, from 0 at the start to 1 at the end."""
    uncorrected: Estimate | None = None
    """If an audit corrects `steps` and `tokens`, the classifier's own share of steps. Else None."""


@dataclass(frozen=True)
class Timing:
    """The share of steps that a move or a mark takes in one tenth of the thinking of finished traces."""

    group: str
    name: str
    tenth: int
    steps: Estimate


@dataclass(frozen=True)
class Transition:
    """How often a step with `move` is followed by one with `next`, in thinking that does not loop."""

    group: str
    move: str
    next: str
    count: int
    share: Estimate


@dataclass(frozen=True)
class MoveRun:
    """Three moves in a row, where repeats of a move count as one, with their share of all such runs."""

    group: str
    moves: tuple[str, ...]
    count: int
    share: Estimate


@dataclass(frozen=True)
class AnswerTiming:
    """Where the final answer first appears. The figures are over the traces in which it was `found`."""

    group: str
    traces: int
    """The finished traces."""
    found: int
    place: Estimate
    """The share of a trace's thinking tokens that are spent by then, as a mean over traces."""
    steps_after: Estimate
    """The mean number of thinking steps that follow."""
    tokens_after: Estimate
    share_after: Estimate
    """The share of all thinking tokens that follow. Long traces weigh more here than in `place`."""
    checking_after: Estimate | None = None
    """The share of those tokens that are in steps with the mark `checking`, if there is such a mark."""


@dataclass(frozen=True)
class CurvePoint:
    """One measure at one value of a numeric field."""

    series: str
    """The value of the other field of `by`, or "all"."""
    kind: str
    """A "move" or "mark" is a share of the thinking steps of finished traces, an "outcome" a share of traces,
    and a "length" a mean over finished traces."""
    name: str
    at: float
    estimate: Estimate


@dataclass(frozen=True)
class Trend:
    """Whether a measure changes along a numeric field."""

    series: str
    kind: str
    name: str
    first: Estimate
    """At the field's lowest value."""
    last: Estimate
    change: Change | None
    """None if no change is shown, at a false discovery rate of 0.05 among all trends."""
    p: float
    q: float


@dataclass(frozen=True, repr=False)
class Statistics(notebook.Tabular):
    """The tables of `ssae stats`."""

    by: str | None
    """The field, or both with a comma between them."""
    moves: tuple[str, ...]
    marks: tuple[str, ...]
    traces: tuple[TraceCounts, ...]
    shares: tuple[Share, ...]
    timing: tuple[Timing, ...]
    transitions: tuple[Transition, ...]
    runs: tuple[MoveRun, ...]
    answers: tuple[AnswerTiming, ...]
    model: str
    ssae_version: str
    along: str | None = None
    """The first field of `by` that holds numbers alone, and three or more. The last two tables need one."""
    curves: tuple[CurvePoint, ...] = ()
    trends: tuple[Trend, ...] = ()
    audits: tuple[AuditResult, ...] = ()
    """One for each group and each move or mark whose shares are corrected there. No other table is."""
    notes: tuple[str, ...] = ()
    """What a reader must know of the rates: which are corrected, and whether many steps are left out."""

    def __repr__(self) -> str:
        return f"<Statistics of {sum(row.traces for row in self.traces):,} traces: {', '.join(TABLES)}>"

    def to_pandas(self, table: str = "shares") -> "pd.DataFrame":
        """The `table` of that name. An estimate becomes columns such as `steps.value` and `steps.low`."""
        import pandas as pd

        if table not in TABLES:
            raise SSAEError(f"There is no table {table!r}. Choose from {', '.join(TABLES)}.")
        return pd.json_normalize([asdict(row) for row in getattr(self, table)])

    def _title(self) -> str:
        return f"Shares of moves and marks. to_pandas(table) gives any of {', '.join(TABLES)}"
