"""A saved model: config.json and model.safetensors in one folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from ssae.console import log
from ssae.errors import SSAEError, first_line
from ssae.files import PathLike, atomic, file_digest
from ssae.records import MODEL_FORMAT
from ssae.sae.config import CONFIGS, ModelConfig
from ssae.sae.folders import CHECKPOINTS, CONFIG, resolve
from ssae.validation import checked

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """What config.json says, and where it lies."""

    folder: Path
    config: ModelConfig
    backbone_fingerprint: str
    weights_sha256: str
    provenance: dict[str, Any]

    @staticmethod
    def read(folder: Path) -> "SavedModel":
        record = MODEL_FORMAT.read(folder / CONFIG)
        try:
            settings = dict(record["model"])
            config = checked(CONFIGS[settings.pop("architecture")], settings, str(folder / CONFIG))
            return SavedModel(
                folder, config, record["backbone_fingerprint"], record["weights_sha256"], record["provenance"]
            )
        except KeyError as error:
            raise SSAEError(f"{folder / CONFIG} is damaged: it lacks {error}.") from None

    def weights(self) -> dict[str, Tensor]:
        return read_tensors(self.folder / WEIGHTS, self.weights_sha256)


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> str:
    """Write a safetensors file atomically, and return its SHA-256."""
    with atomic(path) as draft:
        try:
            safetensors.torch.save_file(
                {name: tensor.detach().contiguous() for name, tensor in tensors.items()}, draft
            )
        except SafetensorError as error:
            raise OSError(f"{path} cannot be written: {first_line(error)}") from error
        draft.chmod(path.parent.stat().st_mode & 0o666)  # safetensors writes for the owner alone.
        return file_digest(draft)


def read_tensors(path: Path, sha256: str) -> dict[str, Tensor]:
    if not path.is_file() or file_digest(path) != sha256:
        fault = "is truncated or damaged" if path.is_file() else "is missing"
        raise SSAEError(f"{path} {fault}. Copy or download it again.")
    return safetensors.torch.load_file(path)


def write_model(
    folder: Path,
    config: ModelConfig,
    fingerprint: str,
    weights: Mapping[str, Tensor],
    provenance: dict[str, Any],
) -> None:
    """Both files are written in full before either takes its place, and config.json goes last."""
    folder.mkdir(parents=True, exist_ok=True)
    with atomic(folder / CONFIG) as config_draft, atomic(folder / WEIGHTS) as weights_draft:
        sha256 = write_tensors(weights_draft, weights)
        record = {
            "model": config.as_record(),
            "backbone_fingerprint": fingerprint,
            "weights_sha256": sha256,
            "provenance": provenance,
        }
        MODEL_FORMAT.write(config_draft, record)


def checkpoints(folder: Path) -> list[Path]:
    """The checkpoints of a training folder, oldest first."""
    numbered = (path for path in (folder / CHECKPOINTS).glob("*") if path.name.isdigit())
    return sorted(numbered, key=lambda path: int(path.name))


def locate(name: PathLike, revision: str | None = None) -> SavedModel:
    """The model in a model's, a training's or a run's folder, under a Hub id, or the bundled one."""
    path = resolve(name, revision)
    for folder in (path, path / "model"):
        if (folder / CONFIG).is_file():
            return SavedModel.read(folder)
        if unfinished := checkpoints(folder):
            log.warning(
                "Training in %s has not finished; using its checkpoint %s.", folder, unfinished[-1].name
            )
            return SavedModel.read(unfinished[-1])
    raise SSAEError(f"{name} holds no model: it has no {CONFIG}. Give the folder that `ssae train` wrote.")
