"""A mark's record while it changes. Every change is in its file at once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ssae.errors import SSAEError
from ssae.files import file_digest, require_replaceable
from ssae.records import MARK_FORMAT
from ssae.store.marks import MarkRecord


class MarkFile:
    """A `record`, and its `path` if it has one. A file that exists there must be the one that was read."""

    def __init__(self, record: MarkRecord, path: Path | None) -> None:
        self.record, self.path = record, path
        self._written = self._digest()

    def _digest(self) -> str | None:
        return file_digest(self.path) if self.path and self.path.is_file() else None

    def change(self, **fields: Any) -> None:
        record = replace(self.record, **fields)
        if self.path:
            if self._digest() not in (self._written, None):
                raise SSAEError(
                    f"Another process has changed {self.path}, so this change is not written over its "
                    "answers. Start again, which goes on from the file as it is now."
                )
            record.write(self.path)
            self._written = self._digest()
        self.record = record

    def move_to(self, path: Path) -> None:
        if path.is_file() and path != self.path and MarkRecord.read(path) != self.record:
            raise SSAEError(
                f"{path} holds a mark already, with its labels. Give a new file, or remove this one."
            )
        require_replaceable(path, "a mark", MARK_FORMAT.name.encode())
        self.record.write(path)
        self.path = path
        self._written = self._digest()
