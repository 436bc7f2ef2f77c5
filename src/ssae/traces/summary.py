"""What one pass over the data found."""

from dataclasses import dataclass, field
from typing import Any

from ssae.traces.trace import Trace


@dataclass
class ReadSummary:
    """Counts from one pass. `dataclasses.asdict` makes JSON of it."""

    files: int = 0
    rows: int = 0
    traces: int = 0
    steps: int = 0
    thinking_steps: int = 0
    labelled_steps: int = 0
    wrong_steps: int = 0
    without_steps: int = 0
    with_answer: int = 0
    with_gold: int = 0
    judged: int = 0
    """Traces known to be correct or not."""
    correct: int = 0
    skipped_rows: int = 0
    skipped: list[str] = field(default_factory=list)
    """The place and cause of the first few skipped rows."""
    recognised: dict[str, int] = field(default_factory=dict)
    """Traces by the fields they were read from."""
    notices: dict[str, int] = field(default_factory=dict)
    """How often something was left out, cut or assumed."""
    first_noticed: dict[str, str] = field(default_factory=dict)
    """For the notices that concern rows, the first such row."""
    steps_per_trace: dict[int, int] = field(default_factory=dict)
    """A histogram."""
    characters_per_step: dict[int, int] = field(default_factory=dict)
    """A histogram."""
    cut_off: int = 0
    """Traces that stop before their end. They are not among the judged ones."""
    loops: int = 0
    runs: int = 0
    """Traces with tool calls or several turns."""
    turns: int = 0
    """The model's turns in those."""
    calls: int = 0

    def add(self, trace: Trace, recognised: str) -> None:
        self.traces += 1
        self.steps += len(trace.steps)
        self.without_steps += not trace.steps
        self.with_answer += trace.answer is not None
        self.with_gold += trace.gold is not None
        self.cut_off += trace.cut_off
        self.loops += trace.loops
        if trace.is_run:
            self.runs += 1
            self.turns += trace.steps[-1].turn + 1
            self.calls += sum(step.kind == "call" for step in trace.steps)
        self.judged += trace.correct is not None
        self.correct += bool(trace.correct)
        _count(self.recognised, recognised)
        _count(self.steps_per_trace, len(trace.steps))
        for step in trace.steps:
            self.thinking_steps += step.thinking
            self.labelled_steps += step.label is not None
            self.wrong_steps += step.label is False
            _count(self.characters_per_step, len(step.text))

    def notice(self, what: str, place: str | None = None) -> None:
        if place:
            self.first_noticed.setdefault(what, place)
        _count(self.notices, what)

    def warnings(self) -> list[str]:
        """One line for each kind of thing that was skipped, cut or assumed."""
        lines = [f"Skipped {fault}" for fault in self.skipped]
        if self.skipped_rows:
            lines.append(f"Malformed rows skipped: {self.skipped_rows:,} of {self.rows:,}.")
        for what, count in self.notices.items():
            first = f" (first: {self.first_noticed[what]})" if what in self.first_noticed else ""
            lines.append(f"{what[0].upper()}{what[1:]}: {count:,}{first}.")
        return lines


class Copies:
    """Watches the samples of one question as they pass, and reports a pool that is mostly copies."""

    def __init__(self, summary: ReadSummary) -> None:
        self._summary = summary
        self._question, self._place = "", ""
        self._texts: list[int] = []

    def add(self, trace: Trace, place: str) -> None:
        if trace.question != self._question:
            self.close()
            self._question, self._place = trace.question, place
        if trace.steps:
            self._texts.append(hash(trace.text))

    def close(self) -> None:
        distinct, total = len(set(self._texts)), len(self._texts)
        if 0 < distinct <= total / 2:
            what = "pools whose samples are mostly identical, as with a temperature of 0"
            self._summary.notice(what, f"{self._place}, {distinct} distinct of {total}")
        self._texts.clear()


def _count(counts: dict[Any, int], key: object) -> None:
    counts[key] = counts.get(key, 0) + 1


def spread(histogram: dict[int, int]) -> tuple[int, int, int]:
    """The least, the median and the greatest value of a histogram that is not empty."""
    values, seen, half = sorted(histogram), 0, sum(histogram.values()) / 2
    median = next(value for value in values if (seen := seen + histogram[value]) >= half)
    return values[0], median, values[-1]
