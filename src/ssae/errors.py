"""The errors that bad input raises."""

import sys


class SSAEError(Exception):
    """Something the user can mend. The message names the cause and the mend."""


class OutdatedError(SSAEError):
    """An output folder holds the result of other inputs."""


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
