"""The errors that bad input raises, and how a message names a setting."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SHORT_FLAGS = {"model": "-m", "out": "-o"}

_on_command_line = False  # Not a context variable, which the threads of a command would not inherit.


class SSAEError(Exception):
    """Something the user can mend. The message names the cause and the mend."""


class OutdatedError(SSAEError):
    """An output folder holds the result of other inputs."""


@contextmanager
def naming_flags(on: bool = True) -> Iterator[None]:
    """Within this, messages speak to a user of the command line."""
    global _on_command_line
    before, _on_command_line = _on_command_line, on
    try:
        yield
    finally:
        _on_command_line = before


def as_flag(name: str) -> str:
    """A setting's name on the command line."""
    return _SHORT_FLAGS.get(name) or "--" + name.replace("_", "-")


def flag(name: str, value: object = None) -> str:
    """A setting as the user types it: `--split-by line` in a command, and `split_by='line'` in Python.

    Every message names its settings through this, when it is written. No finished message is rewritten, so
    the users' own text in it stays as it is. True and False stand for the two sides of a switch.
    """
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not _on_command_line:
        return f"{name}=" if value is None else f"{name}={value!r}"
    if value is False:
        return as_flag(f"no_{name}")
    return as_flag(name) if value is None or value is True else f"{as_flag(name)} {value}"


def missing_extra(extra: str, need: str) -> SSAEError:
    """The command names the extra's packages, so that it works however ssae itself was installed."""
    from importlib.metadata import requires

    wanted = [line.partition(";")[0] for line in requires("ssae") or () if line.rstrip("'\"").endswith(extra)]
    packages = " ".join(f'"{name.strip()}"' for name in wanted)
    return SSAEError(f"{need} needs the extra `{extra}`. Run: {sys.executable} -m pip install {packages}")


def is_out_of_memory(error: BaseException) -> bool:
    """Python and NumPy raise a `MemoryError`. Torch raises a `RuntimeError`, in each device's own words."""
    phrases = ("out of memory", "not enough memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
