"""The columns that a model's head gives each step: its move, its marks, and the features behind the move."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.sae.encoded import EncodedTrace
from ssae.sae.move_head import Ensemble, MoveHead, to_probabilities
from ssae.store.marks import activations_in
from ssae.store.schema import list_column, struct_column
from ssae.traces.steps.scripts import is_in_another_script

_DRIVERS = 5
"""How many of the features that speak for a step's move are kept."""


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
    """The columns for traces that were just encoded."""
    of_traces = states.split_by_trace(windows) if states else [None] * len(traces)
    read = [_read(head, *each) for each in zip(traces, windows, of_traces, strict=True) if each[1]]
    steps = [(step.kind, step.text) for encoded in traces for step in encoded.trace.steps]
    novelty = [torch.zeros(len(one.codes)) if one.novelty is None else one.novelty for one in traces]
    return _columns(head, read, steps, torch.cat(novelty).numpy())


def move_columns_of_rows(head: MoveHead, rows: pa.Table, features: int) -> dict[str, Any]:
    """The columns for the stored rows of whole traces. The `head` must read the code."""
    assert isinstance(head.ensemble, Ensemble)
    activations = activations_in(rows, features)
    starts = np.unique(rows["trace"].to_numpy(), return_index=True)[1]
    traces = (torch.from_numpy(activations[a:b].toarray()) for a, b in pairwise([*starts, len(rows)]))
    read = [head.ensemble.explained_logits(trace, len(head.record.moves)) for trace in traces]
    steps = list(zip(rows["kind"].to_pylist(), rows["text"].to_pylist(), strict=True))
    return _columns(head, read, steps, rows["novelty"].fill_null(0).to_numpy())


def _columns(
    head: MoveHead,
    read: Sequence[tuple[Tensor, Tensor]],
    steps: Sequence[tuple[str | None, str]],
    novelty: np.ndarray,
) -> dict[str, Any]:
    """A tool call, an unfamiliar step and one without text have no move, no probabilities and no marks.

    `read` has what `_read` gives for each trace, and `steps` the kind and the text of each step.
    """
    moves, marks, limit = head.record.moves, list(head.record.marks), head.record.novelty_limit
    logits, pushes = map(torch.cat, zip(*read, strict=True))
    of_moves, of_marks = np.hsplit(to_probabilities(logits, len(moves)).numpy(), [len(moves)])

    could_have_move = np.array([kind != "call" and bool(text.strip()) for kind, text in steps])
    is_unfamiliar = novelty > (np.inf if limit is None else limit)
    if head.record.latin_only:  # Novelty alone misses many short steps of Chinese.
        is_unfamiliar |= np.array([is_in_another_script(text) for _, text in steps])
    is_unfamiliar &= could_have_move
    has_move = could_have_move & ~is_unfamiliar
    is_marked = (of_marks >= np.array(list(head.record.marks.values()), np.float32)) & has_move[:, None]
    strongest, drivers = (values.numpy() for values in pushes.topk(min(_DRIVERS, pushes.shape[1])))
    is_driver = (strongest > 0) & has_move[:, None]
    columns = {
        "move": pa.array(moves).take(pa.array(of_moves.argmax(1), mask=~has_move)),
        "move_probabilities": struct_column(moves, of_moves, ~has_move),
        "marks": list_column(pa.array(marks, pa.string()).take(is_marked.nonzero()[1]), is_marked.sum(1)),
        "drivers": list_column(drivers[is_driver].astype(np.int32), is_driver.sum(1)),
        "unfamiliar": is_unfamiliar,
    }
    # Parquet cannot hold a struct without fields.
    return columns | ({"mark_probabilities": struct_column(marks, of_marks, ~has_move)} if marks else {})
