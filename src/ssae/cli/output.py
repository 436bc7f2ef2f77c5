"""Standard output as a command needs it: it takes any text, and its reader may leave early."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO


class _ReaderLeft(BaseException):
    """Nothing reads standard output any more, as after `ssae steps ... | head`."""


@contextmanager
def _noticing_a_closed_pipe() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as EINVAL.
            raise _ReaderLeft from None
        raise


class _Watched:
    """A stream whose own broken pipe can be told from that of a worker or a socket."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with _noticing_a_closed_pipe():
            return self._stream.write(text)

    def flush(self) -> None:
        with _noticing_a_closed_pipe():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def standard_output() -> Iterator[None]:
    """Escape what the output's encoding lacks, and end the block quietly once its reader has left."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with redirect_stdout(_Watched(sys.stdout)) as watched:
            try:
                yield
            except SystemExit:  # The parser has printed its help.
                watched.flush()
                raise
            watched.flush()
    except _ReaderLeft:
        # Python flushes the stream once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
