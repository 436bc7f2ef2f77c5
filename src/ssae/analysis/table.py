"""`table`: the table of traces for a user's own analysis, as a DataFrame, CSV or Parquet."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ssae import keywords
from ssae.analysis.corrections import unfamiliar_notes
from ssae.analysis.discovery.strange import Novelties
from ssae.analysis.tallies import tally
from ssae.analysis.trace_table import TraceTable
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike, output_file, require_replaceable
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.filters import Where, conditions_of, selected
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.store.spreadsheets import as_csv
from ssae.validation import typed

if TYPE_CHECKING:
    import pandas as pd

    from ssae.sae.model import SSAE

_GIVEN = ["trace", "trace_id", "question", "answer", "gold", "correct", "cut_off", "loops"]
_MARKS = {
    ".csv": b"steps,thinking_steps,tokens,thinking_tokens,first_answer_step,move_",
    ".parquet": b"ssae-table",
}
"""By these, a file is known as a table that may be replaced."""


def _measured(traces: TraceTable, thinking_only: bool) -> dict[str, pa.Array]:
    sums = {
        "unfamiliar_steps": "unfamiliar",
        "steps": "steps",
        "thinking_steps": "thinking steps",
        "tokens": "tokens",
        "thinking_tokens": "thinking tokens",
    }
    columns = {name: pa.array(traces.column(block).astype(int)) for name, block in sums.items()}
    first = traces.column("first_answer").astype(int)
    columns["first_answer_step"] = pa.array(first, mask=first < 0)
    steps = traces.steps
    for kind, count in zip(traces.events.kinds, traces.counts.toarray().T, strict=True):
        columns[f"{kind.group}_{kind.label}"] = pa.array(count / steps.clip(min=1), mask=steps == 0)
    strangeness = Novelties.of(traces.traces, thinking_only).strangeness(len(steps))
    return columns | {"strangeness": pa.array(strangeness, mask=np.isnan(strangeness))}


def _field(values: Sequence[Any]) -> pa.Array:
    """A column of one plain type if the values allow it, and otherwise of text and JSON."""
    kinds = {type(value) for value in values if value is not None}
    is_exact = all(abs(value) <= 2**53 for value in values if isinstance(value, int))
    if kinds == {bool} or (kinds <= {int, float} and is_exact):
        return pa.array(values)
    texts = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return pa.array(texts, pa.large_string())


def _as_arrow(traces: TraceTable, thinking_only: bool) -> pa.Table:
    stored = traces.traces.store.trace_table([*_GIVEN, "metadata"])
    stored = stored.filter(np.isin(stored["trace"], traces.traces.numbers))
    columns, measured = {name: stored[name] for name in _GIVEN}, _measured(traces, thinking_only)
    fields = [json.loads(text or "{}") for text in stored["metadata"].to_pylist()]
    for name in dict.fromkeys(name for of_trace in fields for name in of_trace):
        column = name
        while column in columns or column in measured:
            column = f"field_{column}"
        columns[column] = _field([of_trace.get(name) for of_trace in fields])
    return pa.table(columns | measured)


def _as_pandas(rows: pa.Table) -> "pd.DataFrame":
    """A column of whole numbers or truth values stays one where some are missing."""
    import pandas as pd

    frame, nullable = rows.to_pandas(), {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if column.null_count and column.type in nullable:
            frame[name] = frame[name].astype(nullable[column.type])
    return frame


@takes(Use)
def table(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    out: PathLike | None = None,
    where: Where = (),
    thinking_only: bool = False,
    marks: Marks = (),
    **settings: "Unpack[keywords.UseKeywords]",
) -> "pd.DataFrame":
    """A row for each trace that has steps: its fields, its lengths, and the share of each move and mark.

    `first_answer_step` is where the final answer first appears, counted from 0. `strangeness` is the share of
    steps that are unlike those the model was fitted to, if it has concept features. A field of the data that
    has the name of another column gets "field_" before it. Shares are of `steps`, and no audit corrects them.
    The `unfamiliar_steps` are not among those, and count only in the tokens.

    Args:
        data: Files, traces, a store or a run.
        model: A model with a head for moves. A store that has moves needs none. Files get `think-small`.
        out: A CSV or Parquet file to write it to as well.
        where: Conditions that the traces must meet, such as "domain=gsm8k".
        thinking_only: Leave the steps of the write-up out of the lengths and the shares.
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        settings: The other flags of `ssae table`, with underscores.
    """
    (use,) = typed(settings, Use)
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        if path.suffix.lower() not in _MARKS:
            raise SSAEError(f"{flag('out')} is {out}. Its name must end in {' or '.join(_MARKS)}.")
        require_replaceable(path, "a table", _MARKS[path.suffix.lower()])
    conditions = conditions_of(where)
    traces = tally(selected(open_moves(data, model, use, marks=marks), conditions), thinking_only)
    for note in unfamiliar_notes({"all": traces}):
        log.warning("%s", note)
    rows = _as_arrow(traces, thinking_only)
    frame = _as_pandas(rows)
    if path is not None:
        with output_file(path) as draft:
            if path.suffix.lower() == ".csv":
                draft.write_bytes(as_csv(frame).encode("utf-8-sig"))  # Excel needs the mark to read UTF-8.
            else:
                pq.write_table(rows.replace_schema_metadata({"format": _MARKS[".parquet"]}), draft)
    return frame
