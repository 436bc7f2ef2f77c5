"""Labelled traces: the user's moves and marks as numbers, with what the head reads of each step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ssae.errors import SSAEError
from ssae.moves.fit_config import FitConfig
from ssae.sae.move_inputs import StepInputs, step_inputs
from ssae.sae.move_names import USUAL_MARKS, USUAL_MOVES
from ssae.store.inputs import Inputs
from ssae.store.step_labels import given_mark, given_move, label_fault
from ssae.traces import Trace, question_hash

UNLABELLED = -1
_MOST_MOVES = 100
"""A field with more values than this holds something else, such as each step's text or number."""
_TAKEN_NAMES = (
    *("id", "moves", "behaviours", "behaviour_values", "move_probabilities", "mark_probabilities"),
    *("trace", "trace_id", "step", "text", "move", "behaviour"),
)
"""A mark becomes a key of what `annotate` prints and a column of its table, beside these."""


@dataclass(frozen=True)
class Scheme:
    """The names of the moves and marks. Each mark is read from the field of its name."""

    move_field: str
    moves: tuple[str, ...]
    marks: tuple[str, ...]

    @staticmethod
    def of(traces: Sequence[Trace], config: FitConfig) -> "Scheme":
        """The names that the data uses. The usual moves keep their usual order, and others follow sorted."""
        steps = [(trace, step) for trace in traces for step in trace.steps]
        fields = {name for _, step in steps for name, value in step.metadata.items() if value is not None}
        marks = (
            tuple(name for name in USUAL_MARKS if name in fields) if config.marks is None else config.marks
        )
        for name in (config.move_field, *marks):
            if name not in fields:
                raise SSAEError(
                    f"No step has the field {name!r}. A label's field must be a list with an entry for each "
                    f"of the row's steps. The steps have: {', '.join(sorted(fields)) or 'no fields'}."
                )
        found = {move for trace, step in steps if (move := given_move(trace, step, config.move_field))}
        if not 2 <= len(found) <= _MOST_MOVES:
            raise SSAEError(
                f"{config.move_field!r} holds {len(found):,} different moves, and a head needs from 2 to "
                f"{_MOST_MOVES}. Name the field of the moves with --move-field."
            )
        if taken := [name for name in marks if name in _TAKEN_NAMES or name in found]:
            raise SSAEError(f"A mark cannot be called {taken[0]!r}, which is taken. Rename its field.")
        moves = (*(move for move in USUAL_MOVES if move in found), *sorted(found - set(USUAL_MOVES)))
        return Scheme(config.move_field, moves, marks)

    def labels(self, trace: Trace) -> np.ndarray:
        """[steps, 1 + marks]: the number of each step's move, then 0 or 1 for each mark; or `UNLABELLED`."""
        labels = np.full((len(trace.steps), 1 + len(self.marks)), UNLABELLED)
        for row, step in zip(labels, trace.steps, strict=True):
            if move := given_move(trace, step, self.move_field):
                if move not in self.moves:
                    raise label_fault(trace, step, self.move_field, f"one of {', '.join(self.moves)}")
                row[0] = self.moves.index(move)
                marked = (given_mark(trace, step, mark) for mark in self.marks)
                row[1:] = [UNLABELLED if value is None else value for value in marked]
        return labels

    def labelled(self, traces: Sequence[Trace]) -> list[Trace]:
        """The traces in which some step has a move."""
        return [trace for trace in traces if (self.labels(trace) != UNLABELLED).any()]


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled trace. Its arrays have a row for each step that has text."""

    trace: Trace
    question: int
    """The `question_hash` of its question."""
    inputs: StepInputs
    labels: np.ndarray
    """As `Scheme.labels` gives them."""


def read_examples(inputs: Inputs, traces: Sequence[Trace], scheme: Scheme) -> Iterator[Example]:
    """Run the backbone on `traces`. If there is a cache it is filled, since labels are often revised."""
    chunks = inputs.of(traces).read_states(None, "Reading the labelled steps")
    read = (
        pair for c in chunks for pair in zip(c.by_trace, c.states.split_by_trace(c.by_trace), strict=True)
    )
    for trace, (windows, states) in zip(traces, read, strict=True):
        seen = step_inputs(trace, windows, states)
        yield Example(trace, question_hash(trace.question), seen, scheme.labels(trace)[seen.steps])
