"""Labelled traces: the user's moves and marks as numbers, with what the head reads of each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ssae.errors import SSAEError, flag
from ssae.moves.fit_config import FitConfig
from ssae.sae.move_names import USUAL_MARKS, USUAL_MOVES
from ssae.sae.move_record import HeadRecord
from ssae.store.inputs import Inputs
from ssae.store.schema import StoredTrace
from ssae.store.step_labels import given_mark, given_move, label_fault, require_one_for_each_step
from ssae.traces import Trace, question_hash

UNLABELLED = -1
_MOST_MOVES = 100
"""A field with more values than this holds something else, such as each step's text or number."""
_TAKEN_NAMES = (
    *("id", "moves", "behaviours", "behaviour_values", "move_probabilities", "mark_probabilities"),
    *(
        "trace",
        "trace_id",
        "step",
        "text",
        "move",
        "behaviour",
        "concept",
        "concepts",
        "concept_values",
        "drivers",
    ),
)
"""A mark becomes a key of what `annotate` prints and a column of its table, beside these."""


@dataclass(frozen=True)
class Scheme:
    """The names of the moves and marks. Each mark is read from the field of its name."""

    move_field: str
    moves: tuple[str, ...]
    marks: tuple[str, ...]

    @staticmethod
    def of(traces: Sequence[Trace], config: FitConfig, head: HeadRecord | None = None) -> "Scheme":
        """The names that the data uses. The usual moves keep their usual order, and others follow sorted.

        If `head` knows all of the data's moves, the scheme has all of its moves, and its marks come first.
        """
        steps = [(trace, step) for trace in traces for step in trace.steps]
        fields = {name for _, step in steps for name, value in step.metadata.items() if value is not None}
        usual = dict.fromkeys([*USUAL_MARKS, *(head.marks if head else ())])
        for trace in traces:
            require_one_for_each_step(trace, [config.move_field, *(config.marks or usual)])
        marks = tuple(name for name in usual if name in fields) if config.marks is None else config.marks
        for name in (config.move_field, *marks):
            if name not in fields:
                raise SSAEError(
                    f"No step has the field {name!r}. A label's field must be a list with an entry for each "
                    f"of the row's steps. The steps have: {', '.join(sorted(fields)) or 'no fields'}."
                )
        found = {move for trace, step in steps if (move := given_move(trace, step, config.move_field))}
        if head and found <= set(head.moves):
            found, marks = set(head.moves), tuple(dict.fromkeys([*head.marks, *marks]))
        if not 2 <= len(found) <= _MOST_MOVES:
            raise SSAEError(
                f"{config.move_field!r} holds {len(found):,} different moves, and a head needs from 2 to "
                f"{_MOST_MOVES}. Name the field of the moves with {flag('move_field')}."
            )
        if taken := [name for name in marks if name in _TAKEN_NAMES or name in found]:
            raise SSAEError(f"A mark cannot be called {taken[0]!r}, which is taken. Rename its field.")
        moves = (*(move for move in USUAL_MOVES if move in found), *sorted(found - set(USUAL_MOVES)))
        return Scheme(config.move_field, head.moves if head and found == set(head.moves) else moves, marks)

    def labels(self, trace: Trace) -> np.ndarray:
        """[steps, 1 + marks]: the number of each step's move, then 0 or 1 for each mark; or `UNLABELLED`."""
        require_one_for_each_step(trace, [self.move_field, *self.marks])
        labels = np.full((len(trace.steps), 1 + len(self.marks)), UNLABELLED)
        for row, step in zip(labels, trace.steps, strict=True):
            if move := given_move(trace, step, self.move_field):
                if move not in self.moves:
                    raise label_fault(trace, step, self.move_field, f"one of {', '.join(self.moves)}")
                row[0] = self.moves.index(move)
                marked = (given_mark(trace, step, mark) for mark in self.marks)
                row[1:] = [UNLABELLED if value is None else value for value in marked]
        return labels

    def labelled(self, inputs: Inputs) -> dict[int, Trace]:
        """The traces in which some step has a move, by number."""
        return {n: trace for n, trace in inputs.numbered() if (self.labels(trace) != UNLABELLED).any()}


@dataclass(frozen=True, eq=False)
class LabelledTrace:
    """A labelled trace. Its arrays have a row for each step."""

    trace: Trace
    question: int
    """The `question_hash` of its question."""
    activations: sparse.csr_array
    vectors: np.ndarray | None
    novelty: np.ndarray | None
    labels: np.ndarray
    """As `Scheme.labels` gives them."""
    current: np.ndarray | None
    """Likewise, what the model's head says today, if it has one."""


def all_labels(examples: Sequence[LabelledTrace]) -> np.ndarray:
    return np.concatenate([example.labels for example in examples])


def _said_by_head(stored: StoredTrace, scheme: Scheme) -> np.ndarray | None:
    """A move that the scheme lacks, or no move, matches no label."""
    if "move" not in stored.rows.column_names:
        return None
    numbers = {move: number for number, move in enumerate(scheme.moves)}
    said = zip(stored.rows["move"].to_pylist(), stored.rows["marks"].to_pylist(), strict=True)
    rows = [
        [numbers.get(move, len(numbers)), *(mark in marks for mark in scheme.marks)] for move, marks in said
    ]
    return np.array(rows)


def read_examples(inputs: Inputs, traces: dict[int, Trace], scheme: Scheme) -> list[LabelledTrace]:
    """The codes of some traces of `inputs`, given by number. A store needs no pass of the backbone."""
    examples = []
    for stored in inputs.encoded(traces.keys()):
        trace = traces[stored.number]
        question, labels, said = (
            question_hash(trace.question),
            scheme.labels(trace),
            _said_by_head(stored, scheme),
        )
        examples.append(
            LabelledTrace(trace, question, stored.activations, stored.vectors, stored.novelty, labels, said)
        )
    return examples
