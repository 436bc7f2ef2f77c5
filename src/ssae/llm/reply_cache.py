"""Replies on disk, so that a stopped job goes on where it was."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ssae.errors import SSAEError
from ssae.traces.steps.markup import without_think_tags

_VERSION = 2
"""Each line has its version. One without is of version 1, which could hold a server's error as a reply."""


class Reply(NamedTuple):
    text: str
    """What the model wrote, with any thinking in think tags. It is empty if the model wrote nothing."""
    cut_off: bool = False
    """Whether something other than the model or a stop string ended it: as a rule, `max_tokens`."""


class ReplyCache:
    """A file for each key, with a line for each numbered reply. Jobs may share it."""

    def __init__(self, root: Path, is_served: bool = False) -> None:
        self._folder, self._is_served = root / "replies" / "v1", is_served

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.jsonl"

    def read(self, key: str) -> dict[int, Reply]:
        found: dict[int, Reply] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in self._path(key).read_bytes().split(b"\n"):
                with suppress(ValueError, KeyError, TypeError):  # A torn reply is asked for again.
                    record = json.loads(line)
                    reply = Reply(record["text"], record["cut_off"])
                    # Version 1 kept an error as a cut-off or empty reply, so those are asked for again.
                    may_be_error = reply.cut_off or not without_think_tags(reply.text).strip()
                    if "version" in record or not (self._is_served and may_be_error):
                        found.setdefault(record["number"], reply)
        return found

    def add(self, key: str, number: int, reply: Reply) -> None:
        path = self._path(key)
        # The line break comes first, so that a line torn by a killed writer spoils no other.
        line = "\n" + json.dumps({"version": _VERSION, "number": number, **reply._asdict()})
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(line.encode())
        except OSError as error:
            raise SSAEError(
                f"Replies cannot be kept in {self._folder} ({error.strerror}). "
                "Make room there, or give another folder."
            ) from None
