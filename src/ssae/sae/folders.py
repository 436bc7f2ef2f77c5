"""Where a model and its parts are. Free of torch, so that results open quickly.

A part is something that was fitted to a model and travels with it, such as its checker or its labels. It is
a folder beside the model, with a JSON record whose key `model` holds the model's identity.
"""

import filecmp
import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from huggingface_hub import snapshot_download

from ssae import bundled
from ssae.console import log
from ssae.errors import SSAEError, first_line
from ssae.files import PathLike, atomic, set_aside
from ssae.records import MODEL_FORMAT
from ssae.runs import CODES, MARKS, METRICS, MODEL, RUN

CONFIG = "config.json"
CARD = "README.md"
CHECKPOINTS = "checkpoints"
_NOT_PARTS = (CODES, MARKS, "voting", "replaced")
"""These folders of a run name the model too, but they hold results on the run's data, or outdated ones."""


def resolve(name: PathLike, revision: str | None = None) -> Path:
    """The folder that `name` stands for: itself, a bundled model's, or a download from the Hub."""
    path = Path(name).expanduser()
    if path.exists():
        return path
    if name in bundled.MODELS:
        return bundled.MODELS[str(name)]
    if isinstance(name, Path) or str(name).count("/") != 1 or (path.parent.is_dir() and revision is None):
        raise SSAEError(
            f"There is no model at {name}. Give a model's or a run's folder, a Hub id, or one of "
            f"{', '.join(bundled.MODELS)}."
        )
    # The record comes first, so that a language model's id is refused before its weights are fetched.
    MODEL_FORMAT.read(_download(str(name), revision=revision, allow_patterns=CONFIG) / CONFIG)
    return _download(str(name), revision=revision, ignore_patterns=f"{CHECKPOINTS}/*")


def _download(repo_id: str, **options: str | None) -> Path:
    try:
        return Path(snapshot_download(repo_id, **options))  # type: ignore[call-overload]
    except Exception as error:  # The Hub client's HTTP errors and its other errors share no base class.
        raise SSAEError(f"{repo_id} is no folder, and no model on the Hub ({first_line(error)}).") from error


def home(folder: Path) -> Path:
    """Where new parts of the model in `folder` are kept: in its run's folder, or else in its own."""
    in_run = folder.name == MODEL and (folder.parent / RUN).exists()
    return folder.parent if in_run else folder


def find_record(name: PathLike, part: str, record: str, revision: str | None = None) -> Path | None:
    """The file `record` of a part. `name` is the part's folder, or anything that names its model.

    A run's parts outrank those that its model was copied in with.
    """
    folder = resolve(name, revision)
    places = (folder, home(folder) / part, folder / part, folder / MODEL / part)
    return next((place / record for place in places if (place / record).is_file()), None)


def copy_parts(source: Path, target: Path, identity: str) -> None:
    """Copy the card, the metrics and the parts of the model `identity` from its folder to another.

    Whatever a copy replaces is set aside.
    """
    if target.resolve() == source.resolve():
        return
    for file in (source / CARD, source / METRICS):
        if file.is_file() and _make_room(target / file.name, {file: target / file.name}):
            with atomic(target / file.name) as draft:
                shutil.copyfile(file, draft)
    for part in _parts(source, identity):
        copy_part(part, target)


def copy_part(part: Path, target: Path) -> None:
    """Copy one part into the folder of a model, unless it is there already."""
    # Subfolders and journals are the working files of an analysis, and hold the data that it read.
    files = [file for file in part.glob("[!.]*") if file.is_file() and file.suffix != ".jsonl"]
    if _make_room(target / part.name, {file: target / part.name / file.name for file in files}):
        with atomic(target / part.name) as draft:
            draft.mkdir()
            for file in files:
                shutil.copyfile(file, draft / file.name)


def _make_room(path: Path, copies: dict[Path, Path]) -> bool:
    """Whether `path` has to be written, since some of its `copies` are missing or differ from their files."""
    if all(copy.is_file() and filecmp.cmp(file, copy, shallow=False) for file, copy in copies.items()):
        return False
    if path.exists():
        set_aside(path)
    return True


def _parts(folder: Path, identity: str) -> Iterator[Path]:
    """The parts beside the model in `folder` that were made for `identity`."""
    by_name = {path.name: path for place in (folder, home(folder)) for path in sorted(place.glob("[!.]*/"))}
    for name, path in by_name.items():
        if name in _NOT_PARTS or any(path.glob("*.parquet")):
            continue
        if identity in (models := _models_named(path)):
            yield path
        elif models:
            log.warning("%s was made for other weights, so it is not copied.", path)


def _models_named(folder: Path) -> set[str]:
    models = set()
    for path in folder.glob("*.json"):
        with suppress(ValueError):  # Not every JSON file beside a model is a record.
            record = json.loads(path.read_bytes())
            if isinstance(record, dict) and "format" in record and isinstance(record.get("model"), str):
                models.add(record["model"])
    return models
