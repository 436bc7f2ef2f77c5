"""`CodeStore`: reading a store. It needs no model, and does not import torch."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from ssae import notebook
from ssae.console import progress
from ssae.errors import SSAEError, as_flag
from ssae.files import PathLike, changes
from ssae.records import RUN_FORMAT
from ssae.runs import CODES, RUN
from ssae.store import schema
from ssae.store.parts import PARTS, Shard, StoreInfo, read_info, reading
from ssae.store.schema import NESTED, StoredTrace
from ssae.store.upgrading import upgraded_rows, user_fields
from ssae.traces import Trace

if TYPE_CHECKING:
    import pandas as pd

_IN_A_FRAME = ("trace", "trace_id", "step", "text", "thinking", "move", "marks", "features", "values", "norm")


def _shards(folder: Path, paths: Sequence[Path]) -> dict[Shard, tuple[StoreInfo, list[Path]]]:
    """The description and the files of each shard. Each must be undamaged, whole and of the same store."""
    infos, files = dict[Shard, StoreInfo](), defaultdict[Shard, list[Path]](list)
    with progress("Checking the store", len(paths)) as advance:
        for path in paths:
            info = read_info(path)
            infos.setdefault(info.shard, info)
            differences = changes(next(iter(infos.values())).inputs(), info.inputs())
            if differences or info != infos[info.shard]:
                raise SSAEError(
                    f"{path} belongs to another store than {paths[0].name} ({differences or 'other counts'})."
                )
            files[info.shard].append(path)
            advance(1)
    for shard, info in infos.items():
        if files[shard] != [shard.path(folder, part) for part in range(info.parts)]:
            whose, option = (
                (f"Shard {shard} of ", f" {as_flag('shard')} {shard}") if shard.of > 1 else ("", "")
            )
            raise SSAEError(
                f"{whose}{folder} has {len(files[shard])} of its {info.parts} files. "
                f"Run `ssae encode{option}` again to finish it."
            )
    return {shard: (infos[shard], files[shard]) for shard in sorted(infos)}


def _may_hold(file: pq.ParquetFile, group: int, numbers: np.ndarray) -> bool:
    """Whether a row group's range of trace numbers takes in one of `numbers`, which are sorted."""
    places = {column.path: place for place, column in enumerate(file.schema)}
    column = file.metadata.row_group(group).column(
        places.get(f"{NESTED}.list.element.trace", places["trace"])
    )
    if not column.statistics:
        return True
    first, stop = numbers.searchsorted([column.statistics.min, column.statistics.max + 1])
    return first < stop


def row_group(
    file: pq.ParquetFile, group: int, columns: Sequence[str] | None, fields: schema.Fields | None = None
) -> pa.Table:
    """One row group, with `trace` and those of `columns` that a store of its model has today."""
    if not columns:
        return file.read_row_group(group)
    return upgraded_rows(file, group, list(dict.fromkeys(["trace", *columns])), fields or schema.Fields())


def row_groups(
    paths: Iterable[Path],
    columns: Sequence[str] | None,
    numbers: np.ndarray | None = None,
    fields: schema.Fields | None = None,
) -> Iterator[pa.Table]:
    """Each `row_group` of some files; or only those that may hold a trace with one of these `numbers`."""
    for path in paths:
        with reading(path) as file:
            for group in range(file.num_row_groups):
                if numbers is None or _may_hold(file, group, numbers):
                    yield row_group(file, group, columns, fields)


def _merged(shards: Sequence[Iterator[pa.Table]]) -> Iterator[pa.Table]:
    """The rows of all shards in the order of their traces, with one row group of each in memory."""
    heads = {shard: head for shard in shards if (head := next(shard, None))}
    while heads:
        # No shard can still bring a trace below the lowest of the last numbers.
        bound = min(head["trace"][-1].as_py() for head in heads.values())
        ends = {shard: head["trace"].to_numpy().searchsorted(bound, "right") for shard, head in heads.items()}
        yield pa.concat_tables(head[: ends[shard]] for shard, head in heads.items()).sort_by("trace")
        rests = {shard: head[ends[shard] :] or next(shard, None) for shard, head in heads.items()}
        heads = {shard: rest for shard, rest in rests.items() if rest}


class CodeStore(notebook.Tabular):
    """A store: a table of steps with their codes, and a table of traces.

    Args:
        folder: The folder that `encode` wrote, or a run's.
        shard: Open only this shard, given as "I/N". Without it, all shards must be there.
    """

    def __init__(self, folder: PathLike, shard: str | None = None) -> None:
        given = Path(folder).expanduser()
        self.folder = given / CODES if (given / CODES).is_dir() else given
        pattern = f"part-*{Shard.parse(shard).suffix}.parquet" if shard else PARTS
        if not (paths := sorted(self.folder.glob(pattern))):
            raise SSAEError(f"{folder} holds no store of codes. Give what `ssae encode` or `run` wrote.")
        shards = _shards(self.folder, paths)
        infos = [info for info, _ in shards.values()]
        self._files = [files for _, files in shards.values()]
        self.info = infos[0]
        if not shard:
            count = self.info.shard.of
            if missing := [f"{n}/{count}" for n in range(count) if (n, count) not in shards]:
                raise SSAEError(
                    f"{self.folder} lacks these shards: {', '.join(missing)}. "
                    f"Run `ssae encode --shard {missing[0]}`, and so on, with the same data and model."
                )
            counts = ["traces", "steps", "parts", *["cut_off"] * (self.info.cut_off is not None)]
            totals: dict[str, Any] = {name: sum(getattr(info, name) for info in infos) for name in counts}
            self.info = replace(self.info, shard=Shard(), **totals)

    def __len__(self) -> int:
        return self.info.steps

    @property
    def paths(self) -> list[Path]:
        """The files of all shards."""
        return list(chain(*self._files))

    @cached_property
    def _fields(self) -> schema.Fields:
        return user_fields(self.paths)

    @property
    def columns(self) -> list[str]:
        """The names of the columns of the table of steps."""
        with reading(self._files[0][0]) as file:
            return file.schema_arrow.names

    @property
    def has_token_ids(self) -> bool:
        """A store of version 1 has none."""
        return "token_ids" in self.columns

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The moves and the marks that its steps can have. Without a head there are none."""
        if not self.info.head:
            return (), ()
        structs = next(self.tables(["move_probabilities", "mark_probabilities"])).columns
        moves, *marks = (tuple(struct.type.names) for struct in structs)
        return moves, marks[0] if marks else ()

    def tables(
        self, columns: Sequence[str] | None = None, numbers: Collection[int] | None = None
    ) -> Iterator[pa.Table]:
        """The table of steps in order, some hundreds of rows at a time. No trace is divided.

        Args:
            columns: The columns to read; all by default. Those that an older store lacks are null.
            numbers: Skip the tables that hold none of the traces with these numbers.
        """
        wanted = None if numbers is None else np.sort(np.fromiter(numbers, np.int64))
        shards = [row_groups(paths, columns, wanted, self._fields) for paths in self._files]
        for table in shards[0] if len(shards) == 1 else _merged(shards):
            yield table.select([name for name in columns if name in table.column_names]) if columns else table

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The table of steps, in the order of the data, with all its columns or with `columns`."""
        return pa.concat_tables(self.tables(columns))

    def trace_table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The table of traces, in the order of the data, with all its columns or with `columns`."""
        structs = (table[NESTED].combine_chunks().flatten() for table in self.tables([NESTED]))
        tables = map(pa.Table.from_struct_array, structs)
        return pa.concat_tables(table.select(columns or table.column_names) for table in tables)

    def traces(
        self, numbers: Collection[int] | None = None, empty: bool = False
    ) -> Iterator[tuple[int, Trace]]:
        """Each trace with its number. Version 1 kept no whole text, no `cut_off` and no trace without steps.

        Args:
            numbers: Give only the traces with these numbers.
            empty: Also give the traces that have no steps.
        """
        columns = schema.COLUMNS_OF_TRACES
        wanted = None if numbers is None else set(numbers)
        for row, trace in chain.from_iterable(map(schema.traces_in, self.tables(columns, wanted))):
            if (trace.steps or empty) and (wanted is None or row["trace"] in wanted):
                yield row["trace"], trace

    def trace(self, number: int) -> Trace:
        """The trace with this number."""
        for _, trace in self.traces([number], empty=True):
            return trace
        raise SSAEError(f"The store has no trace number {number}.")

    def encoded(self, numbers: Collection[int] | None = None) -> Iterator[StoredTrace]:
        """Each trace with its codes and tokens, in order; or only the traces with these `numbers`."""
        wanted = None if numbers is None else set(numbers)
        for table in self.tables(list(dict.fromkeys([*schema.STEP_COLUMNS, *self.columns, NESTED])), wanted):
            found = schema.stored_traces(table, self.info.features)
            yield from (stored for stored in found if wanted is None or stored.number in wanted)

    def matrix(self) -> sparse.csr_array:
        """The codes as [steps, features], in the order of the rows."""
        return sparse.vstack([self.codes_of(table) for table in self.tables(["features", "values"])], "csr")

    def codes_of(self, table: pa.Table) -> sparse.csr_array:
        """The codes of some rows of the table of steps, as [rows, features]."""
        return schema.codes_in(table, self.info.features)

    def _frame(self, tables: Iterable[pa.Table]) -> "pd.DataFrame":
        frame = pa.concat_tables(tables).to_pandas()
        values = zip(frame.pop("values"), frame.pop("norm"), strict=True)
        frame["activations"] = [code * norm for code, norm in values]
        traces = dict(self.traces(set(frame["trace"])))
        own = (
            traces[number].fields | traces[number].steps[step].metadata
            for number, step in zip(frame["trace"], frame["step"], strict=True)
        )
        return notebook.with_fields(zip(frame.to_dict("records"), own, strict=True))

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each step, with its features and their activations. `table` gives every other column."""
        return self._frame(self.tables(_IN_A_FRAME))

    def _repr_html_(self) -> str:
        first = self._frame([next(self.tables(_IN_A_FRAME))])
        return notebook.preview(f"The store {self.folder}", first, len(self))


def _is_store(path: object) -> bool:
    """Whether it names a store or a run. Spark, too, calls its files part-*.parquet."""
    if not isinstance(path, str | os.PathLike) or not os.path.isdir(os.path.expanduser(path)):  # noqa: PTH111, PTH112
        return False  # It may be a long text, or start with a tilde, on both of which `Path` raises.
    folder = Path(path).expanduser()
    for part in sorted(folder.glob(PARTS))[:2]:  # One may be damaged.
        with suppress(SSAEError), reading(part) as file:
            return b"ssae" in (file.metadata.metadata or {})
    with suppress(SSAEError):  # A folder of data may have a file of that name too.
        return RUN_FORMAT.read(folder / RUN) is not None
    return False


def find_store(data: object) -> CodeStore | None:
    """The store that `data` is or names, itself or through its run. None for any other data."""
    if isinstance(data, CodeStore):
        return data
    entries: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not (stores := [entry for entry in entries if _is_store(entry)]):
        return None
    if len(entries) > 1:
        raise SSAEError(f"{stores[0]} is a store, which cannot be joined with other data. Give it alone.")
    return CodeStore(stores[0])
