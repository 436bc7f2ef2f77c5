"""Replies on disk, so that a stopped job goes on where it was."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import diskcache

from ssae.errors import SSAEError, first_line

FOLDER = "replies"
_MOST_BYTES = 2**32
"""Past this size, the oldest replies are dropped."""


class Reply(NamedTuple):
    text: str
    """What the model wrote, with any thinking in think tags. It is empty if the model wrote nothing."""
    cut_off: bool = False
    """Whether something other than the model or a stop string ended it: as a rule, `max_tokens`."""
    probability: float | None = None
    """That of a forced answer, where the model tells it."""
    thinking: dict[str, Any] | None = None
    """How its thinking ended and what that cost, if it was watched by a `Stopper`."""


class _TextOnly(diskcache.Disk):
    """Values are text in the database. Colleagues share folders, so nothing in one is ever unpickled."""

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        return value if mode == diskcache.core.MODE_RAW else None

    def remove(self, file_path: str) -> None:
        """No value has a file, so a row that names one is not ours to follow."""


class ReplyCache:
    """Numbered replies under keys. Jobs may share it."""

    def __init__(self, root: Path) -> None:
        self._folder = root / FOLDER

    @cached_property
    def _cache(self) -> diskcache.Cache:
        # SQLite's write-ahead log and memory maps do not work on a cluster's network file system.
        return diskcache.Cache(
            self._folder,
            disk=_TextOnly,
            size_limit=_MOST_BYTES,
            sqlite_journal_mode="truncate",
            sqlite_mmap_size=0,
        )

    @contextmanager
    def _opened(self) -> Iterator[diskcache.Cache]:
        """The database is closed between uses, since Windows cannot remove an open one."""
        try:
            with self._cache as cache:
                yield cache
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            raise SSAEError(
                f"Replies cannot be kept in {self._folder} ({first_line(error)}). "
                "Make room there, delete that folder if it is damaged, or give another."
            ) from None

    def read(self, keys: Iterable[str], numbers: range) -> Iterator[dict[int, Reply]]:
        """For each of `keys`, those of its replies with these `numbers` that are there."""
        with self._opened() as cache:
            for key in keys:
                found = {number: cache.get(f"{key}/{number}") for number in numbers}
                yield {number: Reply(*json.loads(text)) for number, text in found.items() if text}

    def add(self, key: str, number: int, reply: Reply, job: str | None) -> None:
        with self._opened() as cache:
            cache.set(f"{key}/{number}", json.dumps(reply), tag=job)

    def forget(self, job: str) -> None:
        with self._opened() as cache:
            cache.evict(job)
