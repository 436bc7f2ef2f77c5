"""The rows of traces that a model has encoded before, in the files of a store or in the cache.

They are found by `trace_key`, so it does not matter where a trace stands in the data now.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ssae._version import __version__
from ssae.backbone.layout import TokenLayout
from ssae.backbone.runtime import Runtime
from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.files import atomic, digest
from ssae.records import CODES_FORMAT
from ssae.sae.model import SSAE
from ssae.store.cache_space import CacheSpace
from ssae.store.keys import KeyIndex, trace_key
from ssae.store.parts import read_info, reading
from ssae.store.schema import COLUMNS_OF_TRACES, STEP_COLUMNS, traces_in
from ssae.store.tables import row_group

_KEY = "trace_key"


def by_trace(table: pa.Table) -> list[pa.Table]:
    """The rows of each trace in a table of steps."""
    _, firsts, steps = np.unique(table["trace"].to_numpy(), return_index=True, return_counts=True)
    return [table.slice(first, count) for first, count in zip(firsts, steps, strict=True)]


class KnownRows:
    """Groups of rows, each of which is read as a whole. The one that was read last stays in memory."""

    def __init__(self) -> None:
        self._index = KeyIndex()
        self._last: tuple[int, list[pa.Table]] = (-1, [])

    def _read(self, group: int) -> pa.Table | None:
        raise NotImplementedError

    def _find(self, key: int) -> tuple[int, int] | None:
        places = self._index.find(np.array([key], np.int64))
        return None if places is None else tuple(places[0].tolist())

    def __contains__(self, key: int) -> bool:
        return self._find(key) is not None

    def get(self, key: int) -> pa.Table | None:
        """The rows of the trace with this key, if they are there."""
        if (found := self._find(key)) is None:
            return None
        group, place = found
        if self._last[0] != group:
            if (table := self._read(group)) is None:
                self._index.forget(group)
                return None
            self._last = group, by_trace(table)
        return self._last[1][place]


class StoredRows(KnownRows):
    """The rows in some files of a store. Their traces are laid out again, to tell what the model read."""

    def __init__(self, paths: Sequence[Path], layout: TokenLayout) -> None:
        super().__init__()
        self._groups: list[tuple[Path, int]] = []
        keys = {}
        with progress("Reading the stored traces", len(paths)) as advance:
            for path in paths:
                read_info(path)  # Damage must not be copied into a file with a sound checksum.
                with reading(path) as file:
                    for group in range(file.num_row_groups):
                        traces = (trace for _, trace in traces_in(row_group(file, group, COLUMNS_OF_TRACES)))
                        found = [trace_key(trace, layout.lay_out(trace)) for trace in traces if trace.steps]
                        keys[len(self._groups)] = np.array(found, np.int64)
                        self._groups.append((path, group))
                advance(1)
        self._index.add(keys)

    def _read(self, group: int) -> pa.Table:
        path, within = self._groups[group]
        with reading(path) as file:
            return file.read_row_group(within)


def _shard_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:24]}.parquet"


class CachedRows(KnownRows):
    """The cached rows of one model, head and dtype. A shard is named by the checksum of its content."""

    def __init__(self, model: SSAE, logprobs: bool, runtime: Runtime) -> None:
        super().__init__()
        head, backbone = model.move_head, model.backbone
        reader = [
            model.identity(),
            head and head.record.identity,
            backbone.settings_digest,
            backbone.precision,
        ]
        writer = [__version__, CODES_FORMAT.version, list(STEP_COLUMNS), logprobs]
        self._space = CacheSpace(runtime, "stores", digest([reader, writer]))
        self._shards = sorted(self._space.folder.glob("*.parquet"))
        self._can_grow = True
        keys = {}
        for number, path in enumerate(self._shards):
            if (table := _read_shard(path, keys_only=True)) is not None:
                firsts = np.unique(table["trace"].to_numpy(), return_index=True)[1]
                keys[number] = table[_KEY].to_numpy()[firsts]
        self._index.add(keys)

    def _find(self, key: int) -> tuple[int, int] | None:
        if (found := super()._find(key)) is not None:
            self._space.use(self._shards[found[0]])
        return found

    def _read(self, group: int) -> pa.Table | None:
        table = _read_shard(self._shards[group])
        return None if table is None else table.drop_columns(_KEY)

    def put(self, rows: pa.Table, keys: np.ndarray) -> None:
        """Write `rows` as one shard. `keys` [traces] has the key of each trace number."""
        if not self._can_grow:
            return
        sink = pa.BufferOutputStream()
        pq.write_table(rows.append_column(_KEY, [keys[rows["trace"].to_numpy()]]), sink, compression="zstd")
        content = sink.getvalue().to_pybytes()
        path = self._space.folder / _shard_name(content)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as draft:
                draft.write_bytes(content)
            self._space.added(path)
        except (OSError, SSAEError) as error:
            self._can_grow = False
            log.warning(
                f"The cache cannot grow (%s), so these codes are not kept; see {flag('cache_dir')}.", error
            )


def _read_shard(path: Path, keys_only: bool = False) -> pa.Table | None:
    """None if it is gone, unreadable or damaged. Its keys alone are read without verifying the checksum."""
    try:
        if keys_only:
            with path.open("rb") as source:
                return pq.ParquetFile(source).read(["trace", _KEY]).select(["trace", _KEY])
        if _shard_name(content := path.read_bytes()) == path.name:
            return pq.ParquetFile(pa.BufferReader(content)).read()
    except (OSError, pa.ArrowException, KeyError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None):  # It is the system's, and may pass. pyarrow's own have no number.
            return None
    log.warning("The cache shard %s is damaged; its codes will be computed again.", path)
    with suppress(OSError):
        path.unlink()
    return None
