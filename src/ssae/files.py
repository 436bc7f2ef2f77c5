"""Writing that a crash cannot tear, and the checks of output files and folders."""

import errno
import hashlib
import itertools
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.errors import OutdatedError, SSAEError

PathLike = str | os.PathLike[str]

_UNFINISHED = ".unfinished-"
_LOCK = ".ssae-lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SEARCHED_BYTES = 2**24
"""How far into a file its mark is looked for. A PDF has it near its end."""


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make a failure to write name `path`. The system names no file for a full disk, or only our draft."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM or _UNFINISHED in str(error.filename):
            raise OSError(error.errno, os.strerror(error.errno or errno.EIO), str(path)) from error
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write a file or a new folder at. It becomes `path` only once it is whole."""
    draft = path.with_name(f"{_UNFINISHED}{uuid.uuid4().hex}{path.stem[-32:].replace('.', '-')}")
    try:
        with naming(path):
            yield draft
            # A full disk or a lost server may show only now, when the bytes leave the system's buffers.
            for written in filter(Path.is_file, (draft, *draft.rglob("*"))):
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
    finally:
        _remove(draft)


def drafts(folder: Path, share: str = "") -> list[Path]:
    """What killed writers left in `folder`, of files whose stems end in `share`."""
    return list(folder.glob(f"{_UNFINISHED}*{share}"))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def set_aside(path: Path) -> None:
    """Move an outdated result under replaced/. It may have cost hours, so it is for the user to delete."""
    names = (path.parent / "replaced" / f"{path.stem}-{number}{path.suffix}" for number in itertools.count(1))
    target = next(name for name in names if not name.exists())
    target.parent.mkdir(exist_ok=True)
    path.rename(target)
    log.info("The inputs of %s have changed. What it held is now in %s.", path, target)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """A short name for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """The one rule for what is stale: a result is, if an input that it records has another value now.

    Returns the differences in words, or an empty text.
    """
    recorded, now = (json.loads(json.dumps(inputs)) for inputs in (before, now))
    changed = [name for name in now if name in recorded and recorded[name] != now[name]]
    return "; ".join(f"{name} was {recorded[name]}, is {now[name]}" for name in changed)


def require_same(
    folder: Path,
    kind: str,
    before: Mapping[str, Any],
    now: Mapping[str, Any],
    mend: str = "Give a new folder.",
) -> None:
    """Refuse to go on in a folder whose result is stale. `kind` says what it holds, such as "other codes"."""
    if differences := changes(before, now):
        raise OutdatedError(f"{folder} holds {kind} ({differences}). {mend}")


def _require_writable(folder: Path) -> None:
    """Try a byte where `folder` is or will be made, so that no work is done for an output that must fail."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise SSAEError(f"The folder {folder} cannot be made, since {nearest} is a file.")
    try:
        with tempfile.TemporaryFile(dir=nearest, prefix=_UNFINISHED, buffering=0) as trial:
            trial.write(b"0")
    except OSError as error:
        fault = (
            "cannot be written" if nearest == folder else f"does not exist, and cannot be made in {nearest}"
        )
        raise SSAEError(f"The folder {folder} {fault} ({error.strerror}).") from error


def require_replaceable(path: Path, kind: str, mark: bytes) -> None:
    """Refuse an output file unless it can be written, and is new, empty or ours. Call it before the work.

    Args:
        path: The file.
        kind: What will be written, such as "a report".
        mark: Bytes that ssae puts in every such file, and that others lack.
    """
    if path.is_dir():
        raise SSAEError(f"{path} is a folder. Give the name of a file.")
    if path.is_file():
        with path.open("rb") as file:
            content = file.read(_SEARCHED_BYTES)
        if content and mark not in content:
            raise SSAEError(
                f"{path} holds something other than {kind} that ssae marked as its own. "
                "Give a new file, or remove this one."
            )
    elif path.exists():
        raise SSAEError(f"{path} is a device or a pipe. Give the name of a file.")
    _require_writable(path.parent)


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """As `atomic`, for a file that the user named. Its folder is made, and named, if it is missing."""
    if not path.parent.exists():
        log.info("The folder %s did not exist, so it is made.", path.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        yield draft


def require_free(folder: Path, marker: str, kind: str, early: tuple[str, ...] = ()) -> None:
    """Refuse an output folder unless it is new, empty, or holds a file that matches `marker`.

    The names in `early` are written before the marker, so a stopped job may have left them alone. A folder
    with no work in it must be writable. One with finished work need not be.
    """
    if folder.exists() and not folder.is_dir():
        raise SSAEError(f"{folder} is a file. Give a folder for the output.")
    others = sorted(
        p.name for p in folder.glob("*") if not p.name.startswith((_UNFINISHED, _LOCK, ".DS_Store", *early))
    )
    if any(folder.glob(marker)):
        return
    if others:
        raise SSAEError(
            f"{folder} holds something other than {kind} ({others[0]}). Give a new or empty folder."
        )
    _require_writable(folder)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock file that exists only meanwhile. It is hidden and empty, so Parquet readers skip it."""
    from filelock import FileLock, Timeout

    busy = SSAEError(f"Another process is writing {path.parent}. Wait for it, or give a new folder.")
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, blocking=False, mode=0o666))  # Colleagues share folders.
            path.stat()  # Its last holder may have removed it between our opening and our locking it.
        except (Timeout, FileNotFoundError):
            raise busy from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):  # As on NFS without its lock service.
                raise
            log.warning("%s cannot be locked. Make sure that no other process writes it.", path.parent)
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows an open file stays, and filelock removes it.
                path.unlink()


@contextmanager
def exclusive(folder: Path, share: str = "") -> Iterator[None]:
    """Make `folder`, be its only writer, and clear away what a killed one left.

    Writers with different `share`s work side by side, each on the files whose stems end in its own. A new
    folder that stays empty is removed again. A read-only one needs no lock: its results can still be used.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        yield
        return
    try:
        with _locked(folder / f"{_LOCK}{share}"):
            for draft in drafts(folder, share):
                _remove(draft)
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
