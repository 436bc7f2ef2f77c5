"""The move head: it gives each step of a trace the probability of each move and of each mark."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ssae.files import atomic, set_aside
from ssae.model.checkpoint import read_tensors, write_tensors
from ssae.model.move_inputs import StepInputs
from ssae.model.move_record import FORMAT, RECORD, WEIGHTS, HeadRecord


@dataclass(frozen=True)
class MoveHead:
    """A fitted head. It is not a `Module`, so that it stays out of its model's weights and identity."""

    record: HeadRecord
    network: nn.Linear

    @staticmethod
    def load(folder: Path, record: HeadRecord) -> "MoveHead":
        weights = read_tensors(folder / WEIGHTS, record.weights_sha256)
        network = nn.Linear(*reversed(weights["weight"].shape))
        network.load_state_dict(weights)
        return MoveHead(record, network)

    @torch.no_grad()
    def probabilities(self, inputs: StepInputs) -> tuple[Tensor, Tensor]:
        """Those of the moves, [steps, moves], and those of the marks, [steps, marks]."""
        logits, moves = self.network(inputs.views.float().flatten(1)), len(self.record.moves)
        return logits[:, :moves].softmax(1), logits[:, moves:].sigmoid()


def write_head(
    folder: Path,
    network: nn.Module,
    model: str,
    moves: Sequence[str],
    marks: Mapping[str, float],
    fitting: dict[str, Any],
) -> None:
    """Write a head for the model whose identity is `model`. One that `folder` holds already is set aside."""
    with atomic(folder) as draft:
        draft.mkdir()
        sha256 = write_tensors(draft / WEIGHTS, network.state_dict())
        FORMAT.write(draft / RECORD, asdict(HeadRecord(model, tuple(moves), dict(marks), sha256, fitting)))
        if folder.exists():
            set_aside(folder)
