"""Files held as they were when reading began, so that every pass over them sees the same bytes.

A pipe or a small file is copied to a temporary file. A large file is read in place, up to the size that it
had, and each block is compared with its checksum from the first pass.
"""

import io
import sys
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ssae.errors import SSAEError

STANDARD_INPUT = Path("-")
MAX_COPIED_SIZE = 128_000_000
# Each copy keeps a file open, and macOS allows a process 256 of them.
_MAX_COPIED_FILES = 32
_BLOCK = 1 << 18


class File(NamedTuple):
    """A file that can be read any number of times."""

    path: Path
    open: Callable[[], Any]
    has_changed: Callable[[], bool] = lambda: False


class _Copy:
    """The bytes of a stream, kept in a temporary file as far as anyone has asked for them."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the copy does)
        self._lock = threading.Lock()
        self._ended = False
        weakref.finalize(self, self._file.close)

    def _fill(self, wanted: float) -> int:
        self._file.seek(0, io.SEEK_END)
        while not self._ended and self._file.tell() < wanted:
            self._ended = not self._file.write(self._stream.read(_BLOCK))
        return self._file.tell()

    def size(self) -> int:
        with self._lock:
            return self._fill(float("inf"))

    def block(self, start: int) -> bytes:
        with self._lock:
            self._fill(start + _BLOCK)
            self._file.seek(start)
            return self._file.read(_BLOCK)


class _InPlace:
    """The first `size` bytes of a file, which may grow but must not be rewritten."""

    def __init__(self, path: Path, size: int) -> None:
        self._path = path.absolute()
        self._size = size
        self._checksums: dict[int, int] = {}

    def size(self) -> int:
        return self._size

    def block(self, start: int) -> bytes:
        wanted = max(min(_BLOCK, self._size - start), 0)
        with self._path.open("rb") as file:
            file.seek(start)
            block = file.read(wanted)
        checksum = zlib.crc32(block)
        if len(block) < wanted or self._checksums.setdefault(start, checksum) != checksum:
            raise SSAEError("The file was rewritten while it was being read. Run again, on a copy of it.")
        return block


class _FileCursor(io.RawIOBase):
    """One reader's position in a held file."""

    def __init__(self, held: _Copy | _InPlace) -> None:
        self._held = held
        self._position = 0
        self._start, self._block = -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = self._held.size() if whence == io.SEEK_END else self._position if whence == io.SEEK_CUR else 0
        self._position = max(base + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        skipped = self._position % _BLOCK
        if (start := self._position - skipped) != self._start:
            self._start, self._block = start, self._held.block(start)
        data = self._block[skipped : skipped + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


# A pipe gives its bytes once, so its copy serves every reader in the process.
_pipes: dict[object, _Copy] = {}


def _pipe(path: Path) -> _Copy:
    if path == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise SSAEError("The name - stands for standard input, but nothing is piped in. Name a file.")
        return _pipes.get(sys.stdin) or _pipes.setdefault(sys.stdin, _Copy(sys.stdin.buffer))
    status = path.stat()
    identity = (status.st_dev, status.st_ino)
    if identity not in _pipes:
        stream = path.open("rb")
        _pipes[identity] = _Copy(stream)
        weakref.finalize(_pipes[identity], stream.close)
    return _pipes[identity]


def _state(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def _opened(held: _Copy | _InPlace) -> io.BufferedReader:
    return io.BufferedReader(_FileCursor(held))


def _held(path: Path, copied: bool, is_alone: bool) -> File:
    if path == STANDARD_INPUT or not path.is_file():
        pipe = _pipe(path)
        if not is_alone:  # One program may fill several pipes in turn, and wait until this one is empty.
            pipe.size()
        return File(path, partial(_opened, pipe))
    state = _state(path)
    held: _Copy | _InPlace = _InPlace(path, path.stat().st_size)
    if copied:
        with path.open("rb") as stream:
            held = _Copy(stream)
            held.size()
    return File(path, partial(_opened, held), lambda: _state(path) != state)


def hold(paths: list[Path]) -> list[File]:
    """The files at `paths`, as they are now."""
    try:
        size = sum(path.stat().st_size for path in paths if path.is_file())
        copied = size <= MAX_COPIED_SIZE and len(paths) <= _MAX_COPIED_FILES
        return [_held(path, copied, len(paths) == 1) for path in paths]
    except OSError as error:
        name = error.filename or tempfile.gettempdir()
        raise SSAEError(f"{name}: The file cannot be read: {error.strerror}.") from None
