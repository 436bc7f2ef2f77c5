"""The columns that a model's head gives each step: its move, its marks, and the features behind the move."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.sae.encoded import EncodedTrace
from ssae.sae.move_head import Ensemble, MoveHead, to_probabilities
from ssae.store.schema import list_column

_DRIVERS = 5
"""How many of the features that speak for a step's move are kept."""


def _struct(names: Sequence[str], values: np.ndarray, is_null: np.ndarray) -> pa.Array:
    """[rows, names] as a column with a field for each name."""
    fields = [pa.array(column, mask=is_null) for column in values.T]
    return pa.StructArray.from_arrays(fields, names, mask=pa.array(is_null))


def _is_unfamiliar(head: MoveHead, encoded: EncodedTrace) -> np.ndarray:
    limit = head.record.novelty_limit
    if limit is None or encoded.novelty is None:
        return np.zeros(len(encoded.codes), bool)
    return encoded.novelty.numpy() > limit


def _read(
    head: MoveHead, encoded: EncodedTrace, windows: Sequence[Window], states: States | None
) -> tuple[Tensor, Tensor]:
    """Logits [steps, outputs], and how far each feature speaks for the move [steps, features]."""
    if isinstance(head.ensemble, Ensemble):
        return head.ensemble.explained_logits(encoded.activations, len(head.record.moves))
    assert states is not None
    return head.ensemble.logits(encoded.trace, windows, states), torch.zeros_like(encoded.codes)


def move_columns(
    head: MoveHead, traces: Sequence[EncodedTrace], windows: Sequence[Sequence[Window]], states: States | None
) -> dict[str, Any]:
    """A tool call, an unfamiliar step and one without text have no move, no probabilities and no marks."""
    moves, marks = head.record.moves, list(head.record.marks)
    of_traces = states.split_by_trace(windows) if states else [None] * len(traces)
    read = [_read(head, *each) for each in zip(traces, windows, of_traces, strict=True) if each[1]]
    logits, pushes = map(torch.cat, zip(*read, strict=True))
    of_moves, of_marks = np.hsplit(to_probabilities(logits, len(moves)).numpy(), [len(moves)])

    steps = [step for encoded in traces for step in encoded.trace.steps]
    could_have_move = np.array([step.kind != "call" and bool(step.text.strip()) for step in steps])
    is_unfamiliar = could_have_move & np.concatenate([_is_unfamiliar(head, encoded) for encoded in traces])
    has_move = could_have_move & ~is_unfamiliar
    is_marked = (of_marks >= np.array(list(head.record.marks.values()), np.float32)) & has_move[:, None]
    strongest, drivers = (values.numpy() for values in pushes.topk(min(_DRIVERS, pushes.shape[1])))
    is_driver = (strongest > 0) & has_move[:, None]
    columns = {
        "move": pa.array(moves).take(pa.array(of_moves.argmax(1), mask=~has_move)),
        "move_probabilities": _struct(moves, of_moves, ~has_move),
        "marks": list_column(pa.array(marks, pa.string()).take(is_marked.nonzero()[1]), is_marked.sum(1)),
        "drivers": list_column(drivers[is_driver].astype(np.int32), is_driver.sum(1)),
        "unfamiliar": is_unfamiliar,
    }
    # Parquet cannot hold a struct without fields.
    return columns | ({"mark_probabilities": _struct(marks, of_marks, ~has_move)} if marks else {})
