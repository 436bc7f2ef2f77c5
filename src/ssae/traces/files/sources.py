"""From what the user typed to the files and Hub data sets that it means."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from ssae import bundled
from ssae.errors import SSAEError
from ssae.traces.files.rows import Notice
from ssae.traces.files.snapshots import STANDARD_INPUT

Name: TypeAlias = str | os.PathLike[str]
"""A file, a folder, a pattern such as `runs/*.jsonl`, a Hub id, a bundled set's name, or `-`."""

_DATA_FILE = re.compile(
    r"\.(?:jsonl?|ndjson|parquet|pq|arrow|csv|tsv|txt|eval|traj)(?:\.(?:gz|bz2|xz|zst))?$", re.I
)
# Beside other data, these are mostly notes, summaries and backups.
_DATA_IF_ALONE = re.compile(r"\.(?:xlsx|zip|md)$", re.I)
_NOT_DATA = re.compile(
    r"readme|licen[cs]e|(?:dataset_infos?|dataset_dict|state|logs|eval-set|results_\d{4}-\d\d-\d\dT.*)\.json$",
    re.I,
)
_HUB_PREFIX = re.compile(r"hf://datasets/|https://huggingface\.co/datasets/")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_AS_A_PATH = re.compile(r"\A(?:~|\.{0,2})[/\\]\S|\A[a-z]:[/\\]|\A\S+://|\.[a-z]\w{0,7}\Z|[/\\]\Z", re.I)
_AS_A_SENTENCE = re.compile(r"\s.*[.?!]\W*\Z|[。？！，]|, ")
_WORDS_OF_A_TEXT = 4
_GIVE_AS_TEXT = 'If it is a text, give `ssae.make_trace("", text)` from Python.'


def is_text(entry: object) -> bool:
    """Whether a string is plainly a text: it names no file, and reads as a sentence rather than a path."""
    if not isinstance(entry, str) or not entry.strip():
        return False
    if "\n" in entry.strip():
        return True
    # `Path` raises on a name that is too long, or that has a tilde and no known user.
    path = os.path.expanduser(entry)  # noqa: PTH111
    if _AS_A_PATH.search(entry) or os.path.lexists(path.partition("/")[0]) or any(glob.iglob(path)):  # noqa: PTH207
        return False
    return bool(_AS_A_SENTENCE.search(entry)) or len(entry.split()) >= _WORDS_OF_A_TEXT


def are_texts(entries: Sequence[object]) -> bool:
    """Whether some are plainly texts, and none of the others, such as "Wait", may name a file."""
    others = [entry for entry in entries if not is_text(entry)]
    return len(others) < len(entries) and not any(
        not isinstance(entry, str)
        or _AS_A_PATH.search(entry)
        or os.path.lexists(entry)
        or entry in bundled.DATA
        for entry in others
    )


def resolve(entries: Iterable[Name], notice: Notice) -> list[Path | str]:
    """The files (as paths) and Hub ids (as strings) that `entries` name, in a fixed order."""
    found: dict[Path | str, Path | str] = {}
    for entry in entries:
        for item in _expand(entry, notice):
            identity = item.resolve() if isinstance(item, Path) else item
            if identity in found:
                notice("files named twice and read once")
            found.setdefault(identity, item)
    return list(found.values())


def _expand(entry: Name, notice: Notice) -> Sequence[Path | str]:
    if not isinstance(entry, str | os.PathLike):
        raise SSAEError(f"The data has both names of files and a {type(entry).__name__}. Give one kind.")
    name = os.fspath(entry)
    if not name:
        raise SSAEError("The name of the data is empty. Name a file, a folder or a Hub data set.")
    if is_text(entry):
        raise SSAEError(f"The data has both names of files and a text, {name[:40]!r}. Give one kind.")
    if "\n" in name or any(len(part.encode(errors="replace")) > 255 for part in Path(name).parts):
        raise SSAEError(f"{name[:40]!r}... is no name of a file. {_GIVE_AS_TEXT}")
    if prefix := _HUB_PREFIX.match(name):
        return [name[prefix.end() :].strip("/")]
    path = Path(name).expanduser()
    if path == STANDARD_INPUT:
        return [path]
    if path.is_dir():
        return _files_in(path, notice)
    if path.exists():
        return [path]
    if entry in bundled.DATA:
        return [bundled.DATA[name]]
    if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207  (the pattern may be absolute)
        return [file for match in matches for file in _expand(match, notice)]
    # A mistyped path should get its own message at once, not a trip to the Hub.
    if (
        isinstance(entry, str)
        and _HUB_ID.fullmatch(name)
        and not _DATA_FILE.search(name)
        and not path.parent.exists()
    ):
        return [name]
    raise SSAEError(
        f"{name}: there is no such file or folder. Check the path; a Hub data set is named owner/name."
        + (f" {_GIVE_AS_TEXT}" if " " in name and not _AS_A_PATH.search(name) else "")
    )


def _files_in(folder: Path, notice: Notice) -> list[Path]:
    inside = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if not path.is_dir()]
    return [folder / name for name in data_files(inside, folder, notice)]


def data_files(inside: list[str], holder: Path, notice: Notice) -> list[str]:
    """Those of the paths in a folder or an archive that are named like data."""
    visible = [name for name in inside if not re.search(r"(?:^|/)(?:\.(?!/)|~\$|__MACOSX)", name)]
    usable = [name for name in visible if not _NOT_DATA.match(name.rpartition("/")[2])]
    chosen = list(filter(_DATA_FILE.search, usable)) or list(filter(_DATA_IF_ALONE.search, usable))
    if not chosen:
        raise SSAEError(f"{holder}: it holds no JSON, Parquet, table or text file. Name the file itself.")
    for _ in range(len(visible) - len(chosen)):
        notice(f"files in {holder} left out, since their names are not those of data")
    return chosen
