"""The errors that bad input raises."""


class SSAEError(Exception):
    """Something the user can mend. The message names the cause and the mend."""


class OutdatedError(SSAEError):
    """An output folder holds the result of other inputs."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
