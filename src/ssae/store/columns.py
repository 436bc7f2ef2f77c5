"""Traces to rows of the table of steps. To add columns to the store, add a function to `COLUMN_MAKERS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.console import Advance
from ssae.sae.encoded import EncodedTrace
from ssae.sae.encoding import chunks, encode_chunk, step_numbers
from ssae.sae.model import SSAE
from ssae.sae.move_inputs import step_inputs
from ssae.store.corpus import Corpus
from ssae.store.schema import NESTED, STEP_COLUMNS, Fields, as_json
from ssae.store.states import StateSource
from ssae.traces import Trace


@dataclass(frozen=True)
class Chunk:
    """Some traces, and the backbone's states for them. A trace without steps has no windows."""

    model: SSAE
    traces: list[tuple[int, Trace]]
    """Each with its number."""
    windows: list[list[Window]]
    """Each trace's."""
    states: States | None
    """Of all the windows, in order. None if no codes, log-probabilities or moves need them."""
    logprobs: bool
    """Whether `states` hold log-probabilities."""
    fields: Fields

    @cached_property
    def encoded(self) -> list[EncodedTrace]:
        laid_out = [(trace, windows) for (_, trace), windows in zip(self.traces, self.windows, strict=True)]
        return encode_chunk(self.model, laid_out, lambda _: self.states, self.logprobs)


def _lists(values: Any, lengths: Any) -> pa.ListArray:
    """A column whose rows are successive runs of `values`, of these lengths."""
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), values)


def _text_columns(chunk: Chunk) -> dict[str, Any]:
    rows = [
        {"trace": number, "trace_id": trace.id, "step": place, "step_metadata": as_json(step.metadata)}
        | {name: getattr(step, name) for name in ("text", "start", "end", "thinking", "label")}
        | {name: getattr(trace, name) for name in ("question", "answer", "gold", "correct")}
        | {"trace_metadata": None if place else as_json(trace.metadata)}  # It can be far larger than a step.
        for number, trace in chunk.traces
        for place, step in enumerate(trace.steps)
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}


def _code_columns(chunk: Chunk) -> dict[str, Any]:
    """Each step's features stand strongest first."""
    codes = torch.cat([trace.codes for trace in chunk.encoded]).numpy()
    steps, features = codes.nonzero()
    features = features[np.lexsort((-codes[steps, features], steps))]
    active = np.bincount(steps, minlength=len(codes))
    columns = {
        "features": _lists(features.astype(np.int32), active),
        "values": _lists(codes[steps, features], active),
        "norm": torch.cat([trace.norms for trace in chunk.encoded]).numpy(),
        "tokens": [tokens for trace in chunk.encoded for tokens in trace.tokens],
    }
    if triggers := [trace.triggers for trace in chunk.encoded if trace.triggers is not None]:
        columns["triggers"] = _lists(torch.cat(triggers).numpy()[steps, features], active)
    return columns


def _token_columns(chunk: Chunk) -> dict[str, Any]:
    windows = [window for windows in chunk.windows for window in windows]
    part_lengths = np.concatenate([window.lengths for window in windows])
    step_lengths = np.bincount(np.concatenate(step_numbers(chunk.windows)), part_lengths).astype(int)
    ids = [window.ids[start:end] for window in windows for start, end, *_ in window.parts.tolist()]
    columns = {"token_ids": _lists(np.concatenate(ids), step_lengths)}
    if chunk.logprobs and chunk.states:
        ends = np.cumsum(part_lengths + 1) - 1  # A part's last row predicts its end, which is no token.
        columns["token_logprobs"] = _lists(np.delete(chunk.states.logprobs.numpy(), ends), step_lengths)
        sums = [trace.logprobs for trace in chunk.encoded if trace.logprobs is not None]
        columns["logprob"] = torch.cat(sums).numpy()
    return columns


def _struct(names: Sequence[str], values: np.ndarray, is_null: np.ndarray) -> pa.Array:
    """[rows, names] as a column with a field for each name."""
    fields = [pa.array(column, mask=is_null) for column in values.T]
    return pa.StructArray.from_arrays(fields, names, mask=pa.array(is_null))


def _move_columns(chunk: Chunk) -> dict[str, Any]:
    """A step without text has no move, no probabilities and an empty list of marks."""
    if not (head := chunk.model.move_head) or not chunk.states:
        return {}
    moves, marks = head.record.moves, list(head.record.marks)
    with_steps = [
        (t, windows) for (_, t), windows in zip(chunk.traces, chunk.windows, strict=True) if windows
    ]
    states = chunk.states.split_by_trace([windows for _, windows in with_steps])
    by_trace = []
    for (trace, windows), trace_states in zip(with_steps, states, strict=True):
        inputs = step_inputs(trace, windows, trace_states)
        by_trace.append(np.full((len(trace.steps), len(moves) + len(marks)), np.nan, np.float32))
        by_trace[-1][inputs.steps] = head.probabilities(inputs).numpy()
    of_moves, of_marks = np.hsplit(np.concatenate(by_trace), [len(moves)])
    is_empty = np.isnan(of_moves[:, 0])
    is_marked = of_marks >= np.array(list(head.record.marks.values()), np.float32)
    columns = {
        "move": pa.array(moves).take(pa.array(of_moves.argmax(1), mask=is_empty)),
        "move_probabilities": _struct(moves, of_moves, is_empty),
        "marks": _lists(pa.array(marks, pa.string()).take(is_marked.nonzero()[1]), is_marked.sum(1)),
    }
    # Parquet cannot hold a struct without fields.
    return columns | ({"mark_probabilities": _struct(marks, of_marks, is_empty)} if marks else {})


def _trace_column(chunk: Chunk) -> dict[str, Any]:
    """The table of traces. One without steps stands with the next that has some, or else with the last."""
    question_tokens = [int(windows[0].parts.start[0]) if windows else None for windows in chunk.windows]
    steps = np.array([len(trace.steps) for _, trace in chunk.traces])
    first_rows = np.cumsum(steps) - steps
    places = first_rows.clip(max=first_rows[steps > 0][-1])
    rows = chunk.fields.rows(chunk.traces, question_tokens)
    return {NESTED: _lists(rows, np.bincount(places, minlength=steps.sum()))}


COLUMN_MAKERS: tuple[Callable[[Chunk], dict[str, Any]], ...] = (
    _text_columns,
    _code_columns,
    _token_columns,
    _move_columns,
    _trace_column,
)
"""Each gives columns with a value per step. Those outside `STEP_COLUMNS` must be Arrow or NumPy arrays, of
the same names and types for every chunk of one model. Those of `STEP_COLUMNS` that none gives are null."""


def _table(chunk: Chunk) -> pa.Table:
    columns = {name: values for make in COLUMN_MAKERS for name, values in make(chunk).items()}
    nulls = [None] * len(columns["trace"])
    usual = {name: columns.pop(name, nulls) for name in STEP_COLUMNS}
    table = pa.table(usual, schema=pa.schema(STEP_COLUMNS))
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def encode_tables(
    corpus: Corpus, states: StateSource, bundles: Sequence[range], logprobs: bool, advance: Advance
) -> Iterator[pa.Table]:
    """The rows of some `Corpus.bundles`, as many at a time as fit in memory. `advance` counts tokens."""
    model = states.model
    for chosen in chunks(bundles, corpus.tokens_of, model):
        numbers = [number for bundle in chosen for number in bundle]
        windows = [corpus.windows_of(number) for number in numbers]
        traces = [(number, corpus.trace(number)) for number in numbers]
        flat = [window for trace_windows in windows for window in trace_windows]
        needs_states = logprobs or model.reads_states or model.move_head
        read = states.read(flat, codes_only=not logprobs) if needs_states else None
        yield _table(Chunk(model, traces, windows, read, logprobs, corpus.fields))
        del read  # Or it would stay in memory while the next chunk is read.
        advance(sum(map(corpus.tokens_of, chosen)))
