"""The rows of a store of an earlier version, with the columns of the current one.

A store's description is upgraded in `ssae/upgrades.py`. Its rows are upgraded here, as they are read.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ssae.store.parts import reading
from ssae.store.schema import NESTED, STEP_COLUMNS, Fields
from ssae.traces import Step, Trace

_OF_TRACES = ["trace", "trace_id", "question", "answer", "gold", "correct", "trace_metadata"]
"""Version 1 has no table of traces. It keeps these at each trace's first step."""
_UNRECORDED = ("text", "cut_off", "loops")


def user_fields(paths: Sequence[Path]) -> Fields:
    """The user's fields in the files of a store, if it has no table of traces that knows them."""
    fields = Fields()
    for path in paths:
        with reading(path) as file:
            if NESTED in file.schema_arrow.names:
                break
            for metadata in file.read(["trace_metadata"])[0].drop_null().to_pylist():
                fields.add(Trace("", "", (), metadata=json.loads(metadata)))
    return fields


def _table_of_traces(steps: pa.Table, fields: Fields) -> pa.Array:
    _, firsts, counts = np.unique(steps["trace"].to_numpy(), return_index=True, return_counts=True)
    traces = []
    for row, count in zip(steps.take(firsts).to_pylist(), counts, strict=True):
        known: dict[str, Any] = dict.fromkeys(_UNRECORDED)
        known |= {name: row[name] for name in ("answer", "gold", "correct")}
        known["metadata"] = json.loads(row["trace_metadata"] or "{}")
        traces.append((row["trace"], Trace(row["trace_id"], row["question"], (Step(""),) * count, **known)))
    offsets = firsts.searchsorted(np.arange(len(steps) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, fields.rows(traces, [None] * len(traces)))


def upgraded_rows(file: pq.ParquetFile, group: int, columns: Sequence[str], fields: Fields) -> pa.Table:
    """Some `columns` of a row group. Those that came with a later version are null."""
    table = file.read_row_group(group, columns)
    for name in columns:
        if name in table.column_names:
            continue
        if name in STEP_COLUMNS:
            table = table.append_column(name, pa.nulls(len(table), STEP_COLUMNS[name]))
        elif name == NESTED:
            table = table.append_column(
                name, _table_of_traces(file.read_row_group(group, _OF_TRACES), fields)
            )
    return table
