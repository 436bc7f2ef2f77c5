"""Traces to rows of the table of steps.

To add a column, return it from a function of `DATA_COLUMNS` or `MODEL_COLUMNS`. If the stores of earlier
versions lack it, also list it in `schema.STEP_COLUMNS`: it is then null in the rows that come from those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.sae.encoded import EncodedTrace
from ssae.sae.encoding import encode_chunk, step_numbers
from ssae.sae.model import SSAE
from ssae.store.move_columns import move_columns
from ssae.store.schema import NESTED, OF_STEP, STEP_COLUMNS, Fields, as_json, list_column, vector_column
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


def _text_columns(chunk: Chunk) -> dict[str, Any]:
    rows = [
        {"trace": number, "trace_id": trace.id, "step": place, "step_metadata": as_json(step.metadata)}
        | {name: getattr(step, name) for name in OF_STEP}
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
        "features": list_column(features.astype(np.int32), active),
        "values": list_column(codes[steps, features], active),
        "norm": torch.cat([trace.norms for trace in chunk.encoded]).numpy(),
        "tokens": [tokens for trace in chunk.encoded for tokens in trace.tokens],
    }
    if triggers := [trace.triggers for trace in chunk.encoded if trace.triggers is not None]:
        columns["triggers"] = list_column(torch.cat(triggers).numpy()[steps, features], active)
    return columns


def _part_and_step_lengths(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """The number of tokens of each part, and of each step."""
    of_parts = np.concatenate([window.lengths for windows in chunk.windows for window in windows])
    return of_parts, np.bincount(np.concatenate(step_numbers(chunk.windows)), of_parts).astype(int)


def _token_column(chunk: Chunk) -> dict[str, Any]:
    windows = [window for windows in chunk.windows for window in windows]
    ids = [window.ids[start:end] for window in windows for start, end, *_ in window.parts.tolist()]
    _, step_lengths = _part_and_step_lengths(chunk)
    return {"token_ids": list_column(np.concatenate(ids), step_lengths)}


def _logprob_columns(chunk: Chunk) -> dict[str, Any]:
    if not chunk.logprobs or not chunk.states:
        return {}
    part_lengths, step_lengths = _part_and_step_lengths(chunk)
    ends = np.cumsum(part_lengths + 1) - 1  # A part's last row predicts its end, which is no token.
    sums = [trace.logprobs for trace in chunk.encoded if trace.logprobs is not None]
    return {
        "token_logprobs": list_column(np.delete(chunk.states.logprobs.numpy(), ends), step_lengths),
        "logprob": torch.cat(sums).numpy(),
    }


def _vector_columns(chunk: Chunk) -> dict[str, Any]:
    vectors = [trace.vectors for trace in chunk.encoded if trace.vectors is not None]
    novelty = [trace.novelty for trace in chunk.encoded if trace.novelty is not None]
    if not vectors:
        return {}
    return {"vector": vector_column(torch.cat(vectors).numpy()), "novelty": torch.cat(novelty).numpy()}


def _move_columns(chunk: Chunk) -> dict[str, Any]:
    head = chunk.model.move_head
    return move_columns(head, chunk.encoded, chunk.windows, chunk.states) if head else {}


def _trace_column(chunk: Chunk) -> dict[str, Any]:
    """The table of traces. One without steps stands with the next that has some, or else with the last."""
    question_tokens = [int(windows[0].parts.start[0]) if windows else None for windows in chunk.windows]
    steps = np.array([len(trace.steps) for _, trace in chunk.traces])
    first_rows = np.cumsum(steps) - steps
    places = first_rows.clip(max=first_rows[steps > 0][-1])
    rows = chunk.fields.rows(chunk.traces, question_tokens)
    return {NESTED: list_column(rows, np.bincount(places, minlength=steps.sum()))}


ColumnMaker = Callable[[Chunk], dict[str, Any]]
"""Gives columns with a value per step. Those outside `STEP_COLUMNS` must be Arrow or NumPy arrays, of the
same names and types for every chunk of one model. Those of `STEP_COLUMNS` that none gives are null."""

DATA_COLUMNS: tuple[ColumnMaker, ...] = (_text_columns, _token_column, _trace_column)
"""These need no states. They are made anew whenever a row is written."""
MODEL_COLUMNS: tuple[ColumnMaker, ...] = (_code_columns, _vector_columns, _logprob_columns, _move_columns)
"""These are computed once for a trace, and then copied. They may depend only on what `trace_key` covers."""


def _made(chunk: Chunk, makers: Sequence[ColumnMaker]) -> dict[str, pa.Array]:
    columns = {name: values for make in makers for name, values in make(chunk).items()}
    return {name: pa.array(values, STEP_COLUMNS.get(name)) for name, values in columns.items()}


def model_rows(chunk: Chunk) -> pa.Table:
    """What the model computes for each step, beside the number of the step's trace."""
    numbers = [number for number, trace in chunk.traces for _ in trace.steps]
    return pa.table({"trace": numbers} | _made(chunk, MODEL_COLUMNS))


def step_table(chunk: Chunk, computed: Sequence[pa.Table]) -> pa.Table:
    """The whole rows of `chunk`. `computed` has the `model_rows`, or the stored rows, of each trace."""
    of_data = _made(chunk, DATA_COLUMNS)
    outdated = {*of_data} if chunk.logprobs else {*of_data, "logprob", "token_logprobs"}
    kept = [rows.select([name for name in rows.column_names if name not in outdated]) for rows in computed]
    of_model = pa.concat_tables(kept, promote_options="default").combine_chunks()
    columns = dict(zip(of_model.column_names, of_model.columns, strict=True)) | of_data
    nulls = {name: pa.nulls(len(of_model), kind) for name, kind in STEP_COLUMNS.items()}
    return pa.table(nulls | columns)
