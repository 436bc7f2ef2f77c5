"""The store of codes: a folder of Parquet files and nothing else, with a row per step.

Each file carries the store's description in its metadata, so that pandas, Polars and DuckDB find no stray
file in the folder.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from ssae.errors import SSAEError, first_line
from ssae.files import Format, PathLike, atomic
from ssae.traces import Step, Trace
from ssae.validation import checked

FORMAT = Format("ssae-codes", 1)
PARTS = "part-*.parquet"

SCHEMA = pa.schema(
    {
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
    }
)
_OF_TRACES = [name for name in SCHEMA.names if not pa.types.is_list(SCHEMA.field(name).type)]


@dataclass(frozen=True)
class StoreInfo:
    """What a store was made from, and its size."""

    model: str
    """The model's identity."""
    data: str
    """A digest of the traces."""
    backbone: str
    dtype: str
    features: int
    traces: int
    steps: int
    parts: int
    traces_per_part: int
    ssae_version: str


def part_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05d}.parquet"


def read_info(path: Path) -> StoreInfo:
    try:
        metadata = pq.read_schema(path).metadata or {}
    except pa.ArrowException as error:
        raise SSAEError(f"{path} is damaged ({first_line(error)}). Remove it and encode again.") from None
    return checked(StoreInfo, FORMAT.loads(metadata.get(b"ssae", b"{}"), path), str(path))


def write_part(path: Path, info: StoreInfo, tables: Iterable[pa.Table]) -> None:
    schema = SCHEMA.with_metadata({"ssae": FORMAT.dumps(asdict(info))})
    with atomic(path) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def as_json(metadata: dict[str, Any]) -> str | None:
    return json.dumps(metadata, default=str) if metadata else None


def _trace_of(rows: Sequence[dict[str, Any]]) -> Trace:
    steps = (
        Step(row["text"], None, None, row["thinking"], row["label"], json.loads(row["step_metadata"] or "{}"))
        for row in rows
    )
    first = rows[0]
    return Trace(
        first["trace_id"],
        first["question"],
        tuple(steps),
        **{name: first[name] for name in ("answer", "gold", "correct")},
        metadata=json.loads(first["trace_metadata"] or "{}"),
    )


class CodeStore:
    """Reads the folder that `encode` wrote, or the store in a run's folder."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder) / "codes" if (Path(folder) / "codes").is_dir() else Path(folder)
        if not (found := sorted(self.folder.glob(PARTS))):
            raise SSAEError(f"{folder} holds no store of codes. Give the folder that `ssae encode` wrote.")
        self.info = read_info(found[0])
        self._parts = [part_path(self.folder, number) for number in range(self.info.parts)]
        if found != self._parts:
            raise SSAEError(
                f"{self.folder} has {len(found)} of its {self.info.parts} files. "
                "Run `ssae encode` again to finish it."
            )
        if strangers := [path for path in found if read_info(path) != self.info]:
            raise SSAEError(f"{strangers[0]} belongs to another store than {found[0].name}.")

    def __len__(self) -> int:
        return self.info.steps

    def tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows in order, some hundreds at a time. No trace is divided."""
        for path in self._parts:
            with pq.ParquetFile(path) as file:
                for group in range(file.num_row_groups):
                    yield file.read_row_group(group, columns)

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """All rows, in the order of the data."""
        return pa.concat_tables(self.tables(columns))

    def traces(self) -> Iterator[tuple[int, Trace]]:
        """Each trace that has steps, with its number. The store does not keep the text between steps."""
        for table in self.tables(_OF_TRACES):
            for number, rows in groupby(table.to_pylist(), lambda row: row["trace"]):
                yield number, _trace_of(list(rows))

    def trace(self, number: int) -> Trace:
        """One of `traces`, by its number."""
        if 0 <= number < self.info.traces:
            part = self._parts[number // self.info.traces_per_part]
            if rows := pq.read_table(part, columns=_OF_TRACES, filters=[("trace", "=", number)]).to_pylist():
                return _trace_of(rows)
        raise SSAEError(f"The store has no trace number {number}.")

    def matrix(self) -> sparse.csr_array:
        """The codes as [steps, features], in the order of the rows."""
        return sparse.vstack([self.codes_of(table) for table in self.tables(["features", "values"])], "csr")

    def codes_of(self, table: pa.Table) -> sparse.csr_array:
        """The codes of some rows as [rows, features]."""
        features, values = table["features"].combine_chunks(), table["values"].combine_chunks()
        starts = np.concatenate([[0], np.cumsum(features.value_lengths().to_numpy())])
        entries = (np.array(values.flatten()), np.array(features.flatten()), starts)
        return sparse.csr_array(entries, shape=(len(table), self.info.features))
