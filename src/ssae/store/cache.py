"""The backbone's states on disk, shared between runs.

A part's key is a hash of all its tokens, its context's tokens and its start, so any run that meets the same
step in the same context finds it. A shard is one safetensors file, written atomically and never changed.
"""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from ssae.console import log
from ssae.files import drafts
from ssae.model.batch import States
from ssae.model.checkpoint import write_tensors
from ssae.model.layout import Window

VERSION = 2
_ENTRY = np.dtype([("shard", np.int32), ("row", np.int64), ("part", np.int32)])
_ABANDONED_SECONDS = 24 * 3600


def _keys(window: Window) -> np.ndarray:
    read, keys, done = hashlib.blake2b(digest_size=8), [], 0
    ids = window.closed_ids
    for start, end, _, _, closing in window.parts.tolist():
        read.update(ids[done:end].tobytes())
        key, done = read.copy(), end
        key.update(ids[end : closing + 1].tobytes() + start.to_bytes(4, "little"))
        keys.append(key.digest())
    return np.frombuffer(b"".join(keys), np.int64)


class StateCache:
    """The shards of one backbone, layer and dtype."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards: list[Path] = []
        self._keys = np.empty(0, np.int64)  # Sorted arrays: a dict would take ten times the memory.
        self._entries = np.empty(0, _ENTRY)
        self._open = lru_cache(512)(lambda path: safe_open(path, "np"))
        for draft in drafts(folder):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()
        self.refresh()

    def refresh(self) -> None:
        """Take in the shards that other processes have written."""
        self._index(sorted(set(self.folder.glob("*.safetensors")) - set(self._shards)))

    def _index(self, paths: Sequence[Path]) -> None:
        keys, entries = [self._keys], [self._entries]
        for path in paths:
            try:
                shard = self._open(path)
                own, rows = shard.get_tensor("keys"), shard.get_tensor("rows")
            except OSError as error:  # It may pass, so the shard stays.
                log.warning("The cache shard %s cannot be read now (%s).", path, error)
                continue
            except SafetensorError:
                log.warning("The cache shard %s is damaged; its states will be computed again.", path)
                with suppress(OSError):
                    path.unlink()
                continue
            keys.append(own)
            entries.append(
                np.rec.fromarrays([np.full(len(own), len(self._shards)), rows, np.arange(len(own))], _ENTRY)
            )
            self._shards.append(path)
        merged = np.concatenate(keys)
        order = merged.argsort(kind="stable")
        self._keys, self._entries = merged[order], np.concatenate(entries)[order]

    def _find(self, window: Window) -> np.ndarray | None:
        keys = _keys(window)
        at = np.searchsorted(self._keys, keys)
        return self._entries[at] if at.max() < len(self._keys) and (self._keys[at] == keys).all() else None

    def __contains__(self, window: Window) -> bool:
        return self._find(window) is not None

    def get(self, window: Window) -> States | None:
        if (entries := self._find(window)) is None:
            return None
        runs: list[list[int]] = []  # A window's parts nearly always lie end to end, and make one run.
        for (shard, row, _), length in zip(entries.tolist(), window.lengths.tolist(), strict=True):
            if not runs or (runs[-1][0], runs[-1][2]) != (shard, row):
                runs.append([shard, row, row])
            runs[-1][2] += length + 1

        def column(name: str) -> Any:
            return np.concatenate([self._open(self._shards[s]).get_slice(name)[a:b] for s, a, b in runs])

        closing = [self._open(self._shards[s]).get_slice("closing")[part] for s, _, part in entries.tolist()]
        columns = (column("middle"), column("final"), column("logprobs"), np.stack(closing))
        return States(*map(torch.from_numpy, columns))

    def put(self, windows: Sequence[Window], states: States) -> None:
        keys = np.concatenate([_keys(window) for window in windows])
        sizes = np.concatenate([window.lengths for window in windows]).astype(np.int64) + 1
        index = {"keys": torch.from_numpy(keys), "rows": torch.from_numpy(np.cumsum(sizes) - sizes)}
        path = self.folder / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:24]}.safetensors"
        write_tensors(path, states._asdict() | index)
        self._index([path])
