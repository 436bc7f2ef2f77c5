"""The size limit of the cache, which states and codes share.

The cache is made of shards: files that are written atomically and never changed, so commands share them
without locks. A shard's modification time says when it was last used, and the least recently used go first.

A command that uses a folder of shards holds a lease on it: a locked file whose name says since when. The
shards of that folder that were used since then are not dropped. The system frees a killed command's lock.
"""

import os
import time
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ssae.backbone.runtime import Runtime
from ssae.files import digest, drafts

_KEY = "[0-9a-f]" * 16
_SHARDS = (f"states-v*/*-{_KEY}/*.safetensors", f"stores/{_KEY}/*.parquet")
"""Nothing else is ever dropped, since --cache-dir may be a folder with other things in it."""
_LEASES = "leases"
_ABANDONED_SECONDS = 24 * 3600
_SLACK = 0.05
"""While all that is left is in use, the cache is measured again only after growing by this share."""


class _CachedFile(NamedTuple):
    used: int
    size: int
    path: Path


def _cached_files(root: Path) -> list[_CachedFile]:
    """All shards, the least recently used first."""
    found = []
    for pattern in _SHARDS:
        for path in root.glob(pattern):
            with suppress(OSError):  # Another command may have dropped it just now.
                status = path.stat()
                found.append(_CachedFile(status.st_mtime_ns, status.st_size, path))
    return sorted(found)


def _lease_prefix(folder: Path) -> str:
    return digest(folder.parts[-2:])


def _is_held(lease: Path) -> bool:
    """The lease of a command that was killed is removed."""
    try:
        with FileLock(lease, blocking=False, mode=0o666), suppress(OSError):
            lease.unlink()
    except OSError:
        return True
    return False


def _leased_since(root: Path) -> dict[str, int]:
    """For the `_lease_prefix` of each folder in use, when the earliest of its running commands began."""
    since: dict[str, int] = {}
    for lease in (root / _LEASES).glob(f"{_KEY}-{'[0-9]' * 20}-*.lock"):
        if _is_held(lease):
            prefix, began, _ = lease.name.split("-", 2)
            since[prefix] = min(int(began), since.get(prefix, int(began)))
    return since


def _shrink(root: Path, most_bytes: float) -> int:
    """Drop shards until the rest has at most `most_bytes` or is in use. Returns the size of the rest."""
    files = _cached_files(root)
    size, since = sum(file.size for file in files), _leased_since(root)
    for file in files:
        if size <= most_bytes:
            break
        began = since.get(_lease_prefix(file.path.parent))
        with suppress(OSError):
            if began is None or file.path.stat().st_mtime_ns < began:
                file.path.unlink()
                size -= file.size
    return size


def _end_lease(lock: FileLock, process: int) -> None:
    if os.getpid() == process:  # A forked worker must not end its parent's lease.
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


class CacheSpace:
    """One folder of shards. Those that pass through `use` or `added` stay as long as this object lives."""

    def __init__(self, runtime: Runtime, kind: str, name: str) -> None:
        self.folder = runtime.cache_root / kind / name
        self._root, self._limit = runtime.cache_root, runtime.cache_bytes
        self._used: set[Path] = set()
        self._room = 0.0
        """How many more bytes may be added before the cache has to be measured again."""
        for draft in drafts(self.folder):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()

    def _take_lease(self) -> None:
        name = f"{_lease_prefix(self.folder)}-{time.time_ns():020d}-{uuid.uuid4().hex}.lock"
        lock = FileLock(self._root / _LEASES / name, blocking=False, mode=0o666, thread_local=False)
        with suppress(OSError):  # Without it, a shard that is dropped meanwhile is computed again.
            lock.acquire()
            weakref.finalize(self, _end_lease, lock, os.getpid())

    def use(self, shard: Path) -> None:
        """Note that this command needs `shard`."""
        if shard in self._used:
            return
        if not self._used:
            self._take_lease()
        self._used.add(shard)
        now = time.time_ns()
        with suppress(OSError):
            os.utime(shard, ns=(now, now))

    def make_room(self, needed: int) -> None:
        """Drop what has to go for `needed` more bytes to fit within the limit."""
        size = _shrink(self._root, self._limit - needed)
        self._room = self._limit - size if size <= self._limit else _SLACK * self._limit

    def added(self, shard: Path) -> None:
        """Note that this command has written `shard`."""
        self._used.discard(shard)
        self.use(shard)
        self._room -= shard.stat().st_size
        if self._room < 0:
            self.make_room(0)
