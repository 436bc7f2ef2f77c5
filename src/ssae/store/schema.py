"""The two tables of a store: their columns, and the way between their rows and traces.

Polars reads every file below a folder as one table, so the table of traces cannot have files of its own. Its
rows are nested in the column `traces` of the table of steps. A trace's row stands at its step 0, and the row
of a trace without steps stands with that of a neighbour.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ssae.traces import Message, Step, Trace

_CONTEXT = pa.list_(pa.struct({"role": pa.string(), "text": pa.string()}))
STEP_COLUMNS = {
    "trace": pa.int64(),
    "trace_id": pa.string(),
    "step": pa.int32(),
    "question": pa.string(),
    "text": pa.string(),
    "features": pa.list_(pa.int32()),
    "values": pa.list_(pa.float32()),
    "triggers": pa.list_(pa.int32()),
    "tokens": pa.list_(pa.string()),
    "norm": pa.float32(),
    "logprob": pa.float32(),
    "thinking": pa.bool_(),
    "label": pa.bool_(),
    "answer": pa.string(),
    "gold": pa.string(),
    "correct": pa.bool_(),
    "step_metadata": pa.string(),
    "trace_metadata": pa.string(),
    "start": pa.int32(),
    "end": pa.int32(),
    "token_ids": pa.list_(pa.int32()),
    "token_logprobs": pa.list_(pa.float32()),
    "vector": pa.binary(),
    "novelty": pa.float32(),
    "drivers": pa.list_(pa.int32()),
    "unfamiliar": pa.bool_(),
    "turn": pa.int32(),
    "kind": pa.string(),
    "context": _CONTEXT,
}
TRACE_COLUMNS = {
    "trace": pa.int64(),
    "trace_id": pa.string(),
    "question": pa.string(),
    "text": pa.string(),
    "answer": pa.string(),
    "gold": pa.string(),
    "correct": pa.bool_(),
    "cut_off": pa.bool_(),
    "loops": pa.bool_(),
    "steps": pa.int32(),
    "question_tokens": pa.int32(),
    "metadata": pa.string(),
    "final_context": _CONTEXT,
}
NESTED = "traces"
OF_STEP = ("text", "start", "end", "thinking", "label", "turn", "kind", "context")
"""The columns that hold the attribute of `Step` of the same name."""
COLUMNS_OF_TRACES = [NESTED, "trace", *OF_STEP, "step_metadata"]
"""The columns of the table of steps that `traces_in` needs."""

_SHARED = ("question", "text", "answer", "gold", "correct", "cut_off", "loops")
_MOST_FIELDS = 200  # Data whose keys are ids would otherwise get a column for each.
_FIELD_TYPES = {
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.string(),
}


def as_json(metadata: Mapping[str, Any]) -> str | None:
    return json.dumps(metadata, default=str) if metadata else None


class Fields:
    """Learns which of the user's fields can be columns: those that always hold one kind of plain value."""

    def __init__(self) -> None:
        self._kinds: dict[str, set[type]] = defaultdict(set)

    def add(self, trace: Trace) -> None:
        for name, value in trace.metadata.items():
            if value is not None and (name in self._kinds or len(self._kinds) < _MOST_FIELDS):
                is_huge = isinstance(value, int) and abs(value) > 2**53  # A float64 would round it.
                self._kinds[name].add(object if is_huge else type(value))

    def _columns(self) -> Iterator[tuple[str, str, pa.DataType]]:
        """Each such field, with its column's name and type. DuckDB takes names in any case for the same."""
        taken = {"", *TRACE_COLUMNS}
        for name, kinds in self._kinds.items():
            if kind := _FIELD_TYPES.get(frozenset(kinds)):
                column = str(name)
                while column.lower() in taken:
                    column = f"field_{column}"
                taken.add(column.lower())
                yield name, column, kind

    def rows(self, traces: Sequence[tuple[int, Trace]], question_tokens: Sequence[int | None]) -> pa.Array:
        """The rows of the table of traces, as an array of structs."""
        fields = list(self._columns())
        rows = [
            {"trace": number, "trace_id": trace.id, "steps": len(trace.steps), "question_tokens": tokens}
            | {name: getattr(trace, name) for name in _SHARED}
            | {"metadata": as_json(trace.metadata), "final_context": trace.final_context}
            | {column: trace.metadata.get(name) for name, column, _ in fields}
            for (number, trace), tokens in zip(traces, question_tokens, strict=True)
        ]
        return pa.array(rows, pa.struct(TRACE_COLUMNS | {column: kind for _, column, kind in fields}))


def _context(messages: list[dict[str, Any]] | None) -> tuple[Message, ...]:
    return tuple(Message(**message) for message in messages or ())


def _step(row: Mapping[str, Any]) -> Step:
    fields: dict[str, Any] = {name: row[name] for name in OF_STEP}
    # A store from before runs has nulls for these.
    fields |= {"turn": row["turn"] or 0, "kind": row["kind"] or "text", "context": _context(row["context"])}
    return Step(**fields, metadata=json.loads(row["step_metadata"] or "{}"))


def traces_in(table: pa.Table) -> Iterator[tuple[dict[str, Any], Trace]]:
    """The traces that some rows of the table of steps hold, each after its row in the table of traces."""
    rows = table.select(COLUMNS_OF_TRACES[1:]).to_pylist()
    steps = {number: tuple(map(_step, group)) for number, group in groupby(rows, lambda row: row["trace"])}
    for row in table[NESTED].combine_chunks().flatten().to_pylist():
        known = {name: row[name] for name in _SHARED} | {"metadata": json.loads(row["metadata"] or "{}")}
        # The table has nulls for what an old store did not record, and a `Trace` has defaults.
        known |= {"text": row["text"] or "", "cut_off": bool(row["cut_off"]), "loops": bool(row["loops"])}
        known["final_context"] = _context(row.get("final_context"))
        yield row, Trace(row["trace_id"], steps=steps.get(row["trace"], ()), **known)


def list_column(values: Any, lengths: Any) -> pa.ListArray:
    """A column whose rows are successive runs of `values`, of these lengths."""
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), values)


def struct_column(names: Sequence[str], values: np.ndarray, is_null: np.ndarray) -> pa.Array:
    """[rows, names] as a column with a field for each name."""
    fields = [pa.array(column, mask=is_null) for column in values.astype(np.float32).T]
    return pa.StructArray.from_arrays(fields, names, mask=pa.array(is_null))


def with_columns(table: pa.Table, columns: Mapping[str, Any]) -> pa.Table:
    """`table` with more columns. Those that it has already are replaced."""
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def vector_column(vectors: np.ndarray) -> pa.Array:
    """[rows, width] with a signed byte for each number. Vectors have unit length, so no scale is kept."""
    largest = np.abs(vectors).max(1, keepdims=True).clip(min=1e-12)
    return pa.array([row.tobytes() for row in np.rint(127 * vectors / largest).astype(np.int8)], pa.binary())


def vectors_in(table: pa.Table) -> np.ndarray | None:
    """The vectors of some rows, as [rows, width]. None if their model has no concept features."""
    if not len(table) or "vector" not in table.column_names or table["vector"].null_count:
        return None
    vectors = np.frombuffer(b"".join(table["vector"].to_pylist()), np.int8).reshape(len(table), -1)
    return vectors / np.linalg.norm(vectors.astype(np.float32), axis=1, keepdims=True).clip(min=1)


def codes_in(table: pa.Table, features: int) -> sparse.csr_array:
    """The codes of some rows of the table of steps, as [rows, features]."""
    active, values = table["features"].combine_chunks(), table["values"].combine_chunks()
    starts = np.concatenate([[0], np.cumsum(active.value_lengths().to_numpy())])
    entries = (np.array(values.flatten()), np.array(active.flatten()), starts)
    return sparse.csr_array(entries, shape=(len(table), features))


@dataclass(frozen=True, eq=False)
class StoredTrace:
    """A trace with all that a store holds of it. Each list has an entry per step."""

    number: int
    trace: Trace
    rows: pa.Table
    """Its rows of the table of steps, for the columns that have no attribute here."""
    codes: sparse.csr_array
    """[steps, features]."""
    question_tokens: int | None
    """The number of tokens before its first step. None in version 1."""

    def _arrays(self, column: str) -> Any:
        return None if self.rows[column].null_count else list(self.rows[column].to_numpy())

    @property
    def norms(self) -> np.ndarray:
        """[steps]: a code times its norm gives the activations before normalisation."""
        return self.rows["norm"].to_numpy()

    @property
    def activations(self) -> sparse.csr_array:
        """[steps, features]: the codes times their norms. These can be compared between steps."""
        return sparse.csr_array(self.codes * self.norms[:, None])

    @property
    def vectors(self) -> np.ndarray | None:
        """[steps, width]: the dense vectors. None for a model without concept features."""
        return vectors_in(self.rows)

    @property
    def novelty(self) -> np.ndarray | None:
        """[steps]: above 1, a step is unlike nearly all that the model was fitted to. None likewise."""
        return None if self.vectors is None else self.rows["novelty"].to_numpy()

    @property
    def tokens(self) -> list[list[str]]:
        """Each step's text, cut at its token boundaries."""
        return self.rows["tokens"].to_pylist()

    @property
    def features(self) -> list[np.ndarray]:
        """The active features, strongest first. `values` and `triggers` follow this order."""
        return self._arrays("features")

    @property
    def values(self) -> list[np.ndarray]:
        return self._arrays("values")

    @property
    def triggers(self) -> list[np.ndarray] | None:
        """The index in `tokens` that set each feature off. None for `paper`."""
        return self._arrays("triggers")

    @property
    def token_ids(self) -> list[np.ndarray] | None:
        """None in version 1."""
        return self._arrays("token_ids")

    @property
    def token_logprobs(self) -> list[np.ndarray] | None:
        """None in version 1, and in a store of codes only."""
        return self._arrays("token_logprobs")


def stored_traces(table: pa.Table, features: int) -> Iterator[StoredTrace]:
    """The traces that some rows of the table of steps hold, those without steps too."""
    codes, start = codes_in(table, features), 0
    for row, trace in traces_in(table):
        steps = slice(start, start + len(trace.steps))
        yield StoredTrace(row["trace"], trace, table[steps], codes[steps], row["question_tokens"])
        start = steps.stop
