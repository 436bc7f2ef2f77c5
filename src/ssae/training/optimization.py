"""The model and its optimiser under accelerate: on one device, under DDP, or sharded by FSDP."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from accelerate.tracking import get_available_trackers
from torch import Tensor
from torch.distributed.checkpoint import state_dict as full

from ssae.errors import SSAEError
from ssae.parallel import Group
from ssae.sae.model import SSAE
from ssae.training.training_config import TrainConfig

_GATHERED = full.StateDictOptions(full_state_dict=True, cpu_offload=True)


def require_trackers(names: tuple[str, ...]) -> None:
    """accelerate would skip a missing tracker in silence."""
    installed = [str(tracker) for tracker in get_available_trackers()] if names else []
    for name in names:
        if name not in installed:
            raise SSAEError(
                f"The tracker {name!r} is unknown to accelerate, or not installed. Install it first."
            )


class Optimization:
    def __init__(self, model: SSAE, config: TrainConfig, group: Group, folder: Path) -> None:
        self._config, self._names = config, model.saved_names()
        # The models set their own precision, so that training and inference compute the same way.
        self.accelerator = Accelerator(
            cpu=group.size > 1 and model.device.type == "cpu",
            device_placement=False,
            mixed_precision="no",
            log_with=list(config.trackers) or None,
            project_dir=folder / "trackers",
        )
        self.sharded = self.accelerator.distributed_type == DistributedType.FSDP
        if self.sharded and not self.accelerator.is_fsdp2:
            raise SSAEError("FSDP version 1 is not supported. Set fsdp_version to 2 in accelerate's config.")
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.parameters = sum(parameter.numel() for parameter in trained)
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, config.learning_rate, betas=(0.9, 0.95), fused=not self.sharded)
        self.network, self._optimizer = self.accelerator.prepare(model, optimizer)

    @contextmanager
    def tracking(self, inputs: Mapping[str, Any]) -> Iterator[None]:
        """Open the trackers for a run with these inputs."""
        self.accelerator.init_trackers("ssae", {name: str(value) for name, value in inputs.items()})
        try:
            yield
        finally:
            for tracker in self.accelerator.trackers:
                tracker.finish()

    def accumulating(self, last: bool) -> AbstractContextManager[Any]:
        """Under FSDP every pass is synchronised; otherwise each rank would hold whole gradients."""
        return nullcontext() if last or self.sharded else self.accelerator.no_sync(self.network)

    def clip(self) -> float:
        """Clip the gradient, and return its norm from before."""
        return float(self.accelerator.clip_grad_norm_(self.network.parameters(), self._config.clip))

    def step(self, learning_rate: float) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()

    def weights(self) -> dict[str, Tensor]:
        """Whole tensors on the main rank. Every rank must call this, and `moments`."""
        state: Any = full.get_model_state_dict(self.network, options=_GATHERED)
        return {name: state[name] for name in self._names if name in state}

    def moments(self) -> dict[str, Tensor]:
        state: Any = full.get_optimizer_state_dict(self.network, self._optimizer.optimizer, options=_GATHERED)
        by_parameter = state.get("state", {})
        return {f"{name}/{kind}": t for name, moments in by_parameter.items() for kind, t in moments.items()}

    def load_moments(self, moments: Mapping[str, Tensor]) -> None:
        optimizer = self._optimizer.optimizer
        state: Any = full.get_optimizer_state_dict(self.network, optimizer)
        state["state"] = {}
        for key, tensor in moments.items():
            name, kind = key.rsplit("/", 1)
            state["state"].setdefault(name, {})[kind] = tensor.clone()
        options = full.StateDictOptions(full_state_dict=True)
        full.set_optimizer_state_dict(self.network, optimizer, state, options=options)
