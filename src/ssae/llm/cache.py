"""Replies on disk, so that a stopped job goes on where it was."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ssae.errors import SSAEError


class Reply(NamedTuple):
    text: str
    """What the model wrote, with any thinking in think tags. It is empty if the model wrote nothing."""
    cut_off: bool = False
    """Whether something other than the model or a stop string ended it: as a rule, `max_tokens`."""


class ReplyCache:
    """A file for each key, with a line for each numbered reply. Jobs may share it."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "replies" / "v1"

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.jsonl"

    def read(self, key: str) -> dict[int, Reply]:
        found: dict[int, Reply] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in self._path(key).read_bytes().split(b"\n"):
                with suppress(ValueError, KeyError, TypeError):  # A torn reply is asked for again.
                    record = json.loads(line)
                    found.setdefault(record["number"], Reply(record["text"], record["cut_off"]))
        return found

    def add(self, key: str, number: int, reply: Reply) -> None:
        path = self._path(key)
        # The line break comes first, so that a line torn by a killed writer spoils no other.
        line = "\n" + json.dumps({"number": number, **reply._asdict()})
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(line.encode())
        except OSError as error:
            raise SSAEError(
                f"Replies cannot be kept in {self._folder} ({error.strerror}). "
                "Make room there, or give another folder."
            ) from None
