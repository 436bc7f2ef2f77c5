"""The steps that teaching works on, held in memory so that a round reads no file."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ssae.errors import SSAEError
from ssae.store.marks import (
    CODE_COLUMNS,
    HEAD_COLUMNS,
    LabelSource,
    StepLabel,
    activations_in,
    head_logits,
    is_judged,
)
from ssae.store.selection import Selection

_STEPS_BEFORE, _STEPS_AFTER = 4, 1
_KEPT_LETTERS = 1000
"""A label keeps this much of its question, and of each text before it."""
_DECIMALS = 3


@dataclass(frozen=True)
class Ask:
    """A step to be labelled, with its context."""

    trace: int
    """The number of its trace in the store."""
    trace_id: str
    step: int
    text: str
    question: str
    before: tuple[str, ...]
    """The last few steps, and what tools or the user said between them."""
    after: tuple[str, ...]
    unanswered: StepLabel = field(repr=False, compare=False)
    """All that its label will hold, but the answer."""


def tables_of(traces: Selection, columns: Sequence[str]) -> Iterator[pa.Table]:
    """The rows of some traces, a few hundred at a time. `columns` must have "trace"."""
    for table in traces.store.tables(list(dict.fromkeys(columns)), traces.numbers):
        if len(chosen := table.filter(np.isin(table["trace"].to_numpy(), traces.numbers))):
            yield chosen


def label_of(
    row: pa.Table, text: str, head_name: str | None, source: LabelSource, features: int
) -> StepLabel:
    """A label without a place or an answer. Its code is the mean of the one or more steps in `row`."""
    activations = activations_in(row, features).mean(0).round(_DECIMALS)
    (active,) = activations.nonzero()
    logits = head_logits(row, head_name) if head_name else np.zeros(1)
    return StepLabel(
        None,
        None,
        text,
        None,
        source,
        features=tuple(active.tolist()),
        activations=tuple(round(value, _DECIMALS) for value in activations[active].tolist()),
        head_logit=float(np.nanmean(logits)) if np.isfinite(logits).any() else None,
    )


class LoadedSteps:
    """All steps of some `traces`. With a `head_name`, the head's logit of that move or mark comes too."""

    def __init__(self, traces: Selection, head_name: str | None) -> None:
        self.traces, self.head_name = traces, head_name
        self._features = traces.store.info.features
        of_head = HEAD_COLUMNS if head_name else ["move"]
        columns = ["trace", "text", "context", "kind", *CODE_COLUMNS, *of_head]
        tables, self._question_texts = [], list[str]()
        for table in tables_of(traces, [*columns, "step", "question"]):
            self._question_texts += table["question"].filter(table["step"].to_numpy() == 0).to_pylist()
            tables.append(table.drop_columns("question"))  # It is repeated in every row.
        self.table = pa.concat_tables(tables)
        self._starts = np.concatenate([[0], np.cumsum(traces.lengths)])
        self._place_of_id = {trace_id: place for place, trace_id in enumerate(traces.ids)}
        self.activations = activations_in(self.table, self._features)
        self.is_judged = is_judged(self.table)
        self.questions = np.repeat(traces.keys, traces.lengths)
        """[steps]: the key of each one's question."""
        self.offsets = head_logits(self.table, head_name) if head_name else np.zeros(len(self.table))

    def __len__(self) -> int:
        return len(self.table)

    def row(self, trace_id: str, step: int) -> int:
        place = self._place_of_id[trace_id]
        if not 0 <= step < (length := self.traces.lengths[place]):
            raise SSAEError(f"Trace {trace_id} has no step {step}. Its steps are 0 to {length - 1}.")
        return int(self._starts[place]) + step

    def find(self, trace_id: str | None, step: int | None, text: str) -> int | None:
        """The row of a labelled step, or None. Other data may have the same ids, so its text must match."""
        place = self._place_of_id.get(trace_id)
        if place is None or step is None or step >= self.traces.lengths[place]:
            return None
        row = int(self._starts[place]) + step
        return row if self.table["text"][row].as_py() == text else None

    def ask(self, row: int) -> Ask:
        place = int(self._starts.searchsorted(row, "right")) - 1
        start, stop = self._starts[place : place + 2].tolist()
        number, trace_id = int(self.traces.numbers[place]), self.traces.ids[place]
        said = []
        for step in self.table.select(["context", "text"])[
            max(start, row - _STEPS_BEFORE) : row + 1
        ].to_pylist():
            said += [f"[{message['role']}] {message['text']}" for message in step["context"] or ()]
            said.append(step["text"])
        *earlier, text = said
        before = tuple(each[:_KEPT_LETTERS] for each in earlier)
        after = tuple(self.table["text"][row + 1 : min(stop, row + 1 + _STEPS_AFTER)].to_pylist())
        question = self._question_texts[place]
        label = replace(
            label_of(self.table[row : row + 1], text, self.head_name, "user", self._features),
            trace_id=trace_id,
            step=row - start,
            question=question[:_KEPT_LETTERS],
            before=before,
            is_fair=True,
        )
        return Ask(number, trace_id, row - start, text, question, before, after, label)


def steps_of(traces: Selection, ids: Collection[str | None], head_name: str | None) -> LoadedSteps | None:
    """The steps of those `traces` that have one of these `ids`. None if none has."""
    chosen = np.array([trace_id in ids for trace_id in traces.ids])
    return LoadedSteps(traces.where(chosen), head_name) if chosen.any() else None


def asks_at(traces: Selection, places: Sequence[tuple[str, int]], head_name: str | None) -> list[Ask]:
    """The steps with these trace ids and numbers, which must be among `traces`."""
    steps = steps_of(traces, {trace_id for trace_id, _ in places}, head_name)
    return [steps.ask(steps.row(*place)) for place in places] if steps else []
