"""The output folder of training: what it was started with, its checkpoints, and its metrics log."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from ssae.errors import SSAEError, flag
from ssae.files import atomic, drafts, require_free, require_same
from ssae.records import TRAINER_STATE_FORMAT, TRAINING_FORMAT
from ssae.runs import METRICS
from ssae.sae import checkpoint
from ssae.sae.model import SSAE
from ssae.training.controller import Controller
from ssae.training.plan import Plan

INPUTS = "training.json"
_STATE = "trainer.json"
_OPTIMIZER = "optimizer.safetensors"
_CHECKPOINTS_KEPT = 2  # If the last is damaged, the one before it is left.


@dataclass
class TrainerState:
    """With the weights and the optimiser's moments, all that a resumed run needs."""

    plan: Plan
    controller: Controller
    idle: list[int]
    """For each feature, the steps since it last fired."""
    update: int = 0
    seconds: float = 0.0
    validations: int = 0
    validated_at: int = 0
    """The update of the last validation."""
    unlogged: list[dict[str, float]] = field(default_factory=list)
    """The figures of each update since the last line of the log."""


@dataclass(frozen=True)
class Resumed:
    """What the last checkpoint holds."""

    state: TrainerState
    weights: dict[str, Tensor]
    optimizer: dict[str, Tensor]
    metrics_bytes: int


class TrainingFolder:
    """The `out` of `train`. Only the main process writes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        require_free(path, INPUTS, "the output of `ssae train`")

    @property
    def finished(self) -> bool:
        return (self.path / checkpoint.CONFIG).exists()

    @property
    def _has_work(self) -> bool:
        return self.finished or bool(checkpoint.checkpoints(self.path))

    def earlier_defaults(self) -> dict[str, Any]:
        """The defaults that the work in this folder was begun under, where today's may differ."""
        return TRAINING_FORMAT.read(self.path / INPUTS)["earlier_defaults"] if self._has_work else {}

    def begin(self, inputs: Mapping[str, Any]) -> None:
        """Record what training starts from. If there is earlier work, it must have had the same."""
        if not self._has_work:
            TRAINING_FORMAT.write(self.path / INPUTS, {"inputs": inputs, "earlier_defaults": {}})
            return
        before = TRAINING_FORMAT.read(self.path / INPUTS)["inputs"]
        mend = f"Give a new folder, with {flag('init', self.path)} to start from these weights."
        require_same(self.path, "a training with other inputs", before, inputs, mend)

    def resume(self) -> Resumed | None:
        if not (saved := checkpoint.checkpoints(self.path)):
            return None
        try:
            record = TRAINER_STATE_FORMAT.read(saved[-1] / _STATE)
            weights = checkpoint.SavedModel.read(saved[-1]).weights()
            optimizer = checkpoint.read_tensors(saved[-1] / _OPTIMIZER, record["optimizer_sha256"])
        except SSAEError as error:
            raise SSAEError(
                f"{error} Or remove {saved[-1]} to go back to the checkpoint before it."
            ) from None
        state = record["state"]
        state |= {"plan": Plan(**state["plan"]), "controller": Controller(**state["controller"])}
        return Resumed(TrainerState(**state), weights, optimizer, record["metrics_bytes"])

    def save(
        self, model: SSAE, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], state: TrainerState
    ) -> None:
        """A checkpoint: a model's folder that also holds the trainer's state."""
        target = self.path / checkpoint.CHECKPOINTS / f"{state.update:08d}"
        for draft in drafts(target.parent):
            shutil.rmtree(draft)
        with atomic(target) as draft:
            checkpoint.write_model(draft, model.config, model.backbone.fingerprint, weights, model.provenance)
            record = {
                "state": asdict(state),
                "optimizer_sha256": checkpoint.write_tensors(draft / _OPTIMIZER, optimizer),
                "metrics_bytes": (self.path / METRICS).stat().st_size,
            }
            TRAINER_STATE_FORMAT.write(draft / _STATE, record)
        for old in checkpoint.checkpoints(self.path)[:-_CHECKPOINTS_KEPT]:
            shutil.rmtree(old)

    def finish(self, model: SSAE, weights: Mapping[str, Tensor]) -> None:
        checkpoint.write_model(self.path, model.config, model.backbone.fingerprint, weights, model.provenance)
        shutil.rmtree(self.path / checkpoint.CHECKPOINTS, ignore_errors=True)

    def rewind_log(self, size: int) -> None:
        """Drop the lines of updates that were lost, since they will be made again."""
        path = self.path / METRICS
        path.touch()
        os.truncate(path, min(size, path.stat().st_size))

    def log(self, record: Mapping[str, Any]) -> None:
        with (self.path / METRICS).open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps(record) + "\n")
