"""Keys for what the backbone reads, and an index of the files that hold the results."""

import hashlib
import json
from collections.abc import Mapping, Sequence

import numpy as np

from ssae.backbone.layout import Window
from ssae.traces import Trace


def part_keys(window: Window) -> np.ndarray:
    """[parts]: a hash of each part's tokens, its context's tokens and its start."""
    read, keys, done = hashlib.blake2b(digest_size=8), [], 0
    ids = window.closed_ids
    for start, end, _, _, closing in window.parts.tolist():
        read.update(ids[done:end].tobytes())
        key, done = read.copy(), end
        key.update(ids[end : closing + 1].tobytes() + start.to_bytes(4, "little"))
        keys.append(key.digest())
    return np.frombuffer(b"".join(keys), np.int64)


def trace_key(trace: Trace, windows: Sequence[Window]) -> int:
    """A hash of all that a model reads of a trace. Its id, its place and its fields do not count."""
    key = hashlib.blake2b(json.dumps([step.text for step in trace.steps]).encode(), digest_size=8)
    if calls := [number for number, step in enumerate(trace.steps) if step.kind == "call"]:
        key.update(json.dumps(calls).encode())  # They get no move.
    for window in windows:
        key.update(window.ids.tobytes() + window.parts.tobytes())
    return int.from_bytes(key.digest(), signed=True)


class KeyIndex:
    """For each key, the number of a file that has it, and its place among the keys of that file."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.int64)  # Sorted arrays: a dict would take ten times the memory.
        self._places = np.empty((0, 2), np.int32)

    def add(self, keys_by_file: Mapping[int, np.ndarray]) -> None:
        places = [self._places]
        for file, keys in keys_by_file.items():
            within = np.arange(len(keys), dtype=np.int32)
            places.append(np.stack([np.full_like(within, file), within], 1))
        merged = np.concatenate([self._keys, *keys_by_file.values()])
        order = merged.argsort(kind="stable")
        self._keys, self._places = merged[order], np.concatenate(places)[order]

    def find(self, keys: np.ndarray) -> np.ndarray | None:
        """[keys, 2]: the file and the place of each. None unless all are there."""
        at = np.searchsorted(self._keys, keys)
        return self._places[at] if at.max() < len(self._keys) and (self._keys[at] == keys).all() else None

    def forget(self, file: int) -> None:
        others = self._places[:, 0] != file
        self._keys, self._places = self._keys[others], self._places[others]
