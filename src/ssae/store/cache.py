"""The backbone's states on disk, shared between runs.

A part's key is a hash of all its tokens, its context's tokens and its start, so any run that meets the same
step in the same context finds it. A shard is one safetensors file, written atomically and never changed.
Its `index` gives each part's first row, the row after its last, and a checksum that every reading verifies.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from ssae.backbone.batch import States
from ssae.backbone.layout import Window
from ssae.console import log
from ssae.sae.checkpoint import write_tensors
from ssae.store.cache_space import CacheSpace
from ssae.store.keys import KeyIndex, part_keys

T = TypeVar("T")

VERSION = 3


def _checksum(part: Iterable[np.ndarray]) -> int:
    """Of one part's states. It covers their types and shapes, which stand in the shard's header."""
    crc = 0
    for column in part:
        crc = zlib.crc32(column.data, zlib.crc32(f"{column.dtype.char}{column.shape}".encode(), crc))
    return crc


def _read_part(shard: Any, part: int) -> list[np.ndarray]:
    """The columns of `States` for one part of an open shard."""
    start, stop, checksum = shard.get_slice("index")[part].tolist()
    columns = [shard.get_slice(name)[start:stop] for name in ("middle", "final", "logprobs")]
    columns.append(shard.get_slice("closing")[part : part + 1])
    if _checksum(columns) != checksum:
        raise ValueError("The checksum does not match.")
    return columns


class StateCache:
    """The shards of one backbone, layer and dtype."""

    def __init__(self, space: CacheSpace) -> None:
        self.space, self.folder = space, space.folder
        self.was_damaged = False
        self._shards: list[Path] = []
        self._parts = KeyIndex()
        self.refresh()

    def refresh(self) -> None:
        """Take in the shards that other processes have written."""
        self._index(sorted(set(self.folder.glob("*.safetensors")) - set(self._shards)))

    def _read(self, path: Path, read: Callable[[Any], T]) -> T | None:
        """What `read` makes of a shard, or None if that fails. It is mapped into memory only meanwhile."""
        try:
            with safe_open(path, "np") as shard:
                return read(shard)
        except FileNotFoundError:
            pass  # Another command has dropped it to make room.
        except OSError as error:  # It may pass, so the shard stays.
            log.warning("The cache shard %s cannot be read now (%s).", path, error)
        except (SafetensorError, ValueError, TypeError, OverflowError):
            log.warning("The cache shard %s is damaged; its states will be computed again.", path)
            self.was_damaged = True
            with suppress(OSError):
                path.unlink()
        return None

    def _index(self, paths: Sequence[Path]) -> None:
        keys_by_shard = {}
        for path in paths:
            keys = self._read(path, lambda shard: shard.get_tensor("keys").astype(np.int64))
            if keys is not None:
                keys_by_shard[len(self._shards)] = keys
                self._shards.append(path)
        self._parts.add(keys_by_shard)

    def _find(self, window: Window) -> np.ndarray | None:
        """[parts, 2]: each part's shard and its place there. Those shards count as in use from now on."""
        if (places := self._parts.find(part_keys(window))) is not None:
            for number in set(places[:, 0].tolist()):
                self.space.use(self._shards[number])
        return places

    def __contains__(self, window: Window) -> bool:
        return self._find(window) is not None

    def get(self, window: Window) -> States | None:
        """The window's states, unless some are missing or damaged."""
        if (places := self._find(window)) is None:
            return None
        parts = []
        for number, group in groupby(places.tolist(), lambda place: place[0]):
            read = self._read(self._shards[number], lambda shard: [_read_part(shard, p) for _, p in group])  # noqa: B023
            if read is None:
                self._parts.forget(number)
                return None
            parts += read
        return States(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))

    def put(self, windows: Sequence[Window], states: States) -> None:
        """Write the states of `windows` as one shard."""
        keys = np.concatenate([part_keys(window) for window in windows])
        stops = np.cumsum(np.concatenate([window.lengths for window in windows]) + 1).tolist()
        *by_row, closing = (column.contiguous().numpy() for column in states)
        index = [
            (start, stop, _checksum([*(column[start:stop] for column in by_row), closing[part : part + 1]]))
            for part, (start, stop) in enumerate(pairwise([0, *stops]))
        ]
        path = self.folder / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:24]}.safetensors"
        write_tensors(path, states._asdict() | {"keys": torch.from_numpy(keys), "index": torch.tensor(index)})
        self.space.added(path)
        self._index([path])
