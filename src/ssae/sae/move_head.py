"""The move head: from the codes of a trace's steps to the probability of each move and of each mark.

A calculation is part of a check only through the steps around it, so a small recurrent network sums up the
steps before and after each step. The head averages a few such networks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.errors import SSAEError
from ssae.files import atomic, set_aside
from ssae.sae.checkpoint import read_tensors, write_tensors
from ssae.sae.move_record import RECORD, WEIGHTS, HeadRecord
from ssae.sae.state_head import StateEnsemble

_DROPOUT = 0.3


class Widths(NamedTuple):
    """With the defaults, a head of five networks for `think-small` takes 2 MB."""

    step: int = 64
    context: int = 40
    """In each direction."""


class StepNetwork(nn.Module):
    """One of the networks that a head averages."""

    def __init__(self, features: int, outputs: int, widths: Widths) -> None:
        super().__init__()
        self.from_code = nn.Linear(features, widths.step)
        self.context = nn.GRU(widths.step, widths.context, batch_first=True, bidirectional=True)
        self.mix = nn.Linear(widths.step + 2 * widths.context, widths.step)
        self.output = nn.Linear(2 * widths.step + 2 * widths.context, outputs)

    def _dropped(self, values: Tensor) -> Tensor:
        """Dropout. On a CPU, `F.dropout` takes several times as long to draw its mask."""
        return values * ((torch.rand_like(values) > _DROPOUT) / (1 - _DROPOUT)) if self.training else values

    def _surroundings(self, steps: Tensor) -> Tensor:
        """What the steps before each step and those after it come to. The step itself has no part in it."""
        forwards, backwards = self.context(steps)[0].chunk(2, 2)
        return torch.cat([F.pad(forwards, (0, 0, 1, -1)), F.pad(backwards, (0, 0, -1, 1))], 2)

    def forward(self, codes: Tensor) -> Tensor:
        """[stretches, steps, features] to logits [stretches, steps, outputs], of moves and then of marks.

        Outside training, a step's logits pass gradients to its own code alone, so these show what drove them.
        """
        steps = self._dropped(F.gelu(self.from_code(codes)))
        surroundings = self._surroundings(steps if self.training else steps.detach())
        both = torch.cat([steps, self._dropped(surroundings if self.training else surroundings.detach())], 2)
        return self.output(torch.cat([both, self._dropped(F.gelu(self.mix(both)))], 2))


class Ensemble(nn.Module):
    """All the weights of a head, for codes of so many `features`."""

    slopes: Tensor
    shifts: Tensor

    def __init__(self, features: int, outputs: int, networks: int, widths: Widths) -> None:
        super().__init__()
        self.networks = nn.ModuleList(StepNetwork(features, outputs, widths) for _ in range(networks))
        # The calibration: a line for each logit.
        self.register_buffer("slopes", torch.ones(outputs))
        self.register_buffer("shifts", torch.zeros(outputs))

    @staticmethod
    def of(weights: Mapping[str, Tensor]) -> "Ensemble":
        """The ensemble that has these stored `weights`."""
        step, features = weights["networks.0.from_code.weight"].shape
        widths = Widths(step, weights["networks.0.context.weight_hh_l0"].shape[1])
        networks = sum(name.endswith(".output.bias") for name in weights)
        ensemble = Ensemble(features, len(weights["slopes"]), networks, widths)
        ensemble.load_state_dict(weights)
        return ensemble

    def forward(self, activations: Tensor, only: int | None = None) -> Tensor:
        """One trace's [steps, features] to [steps, outputs]: the networks' mean logits, or those of one."""
        networks = self.networks if only is None else [self.networks[only]]
        return torch.stack([network(activations[None])[0] for network in networks]).mean(0)

    @torch.enable_grad()
    def explained_logits(self, activations: Tensor, moves: int) -> tuple[Tensor, Tensor]:
        """The calibrated logits [steps, outputs], and how far each feature speaks for its step's move.

        That is [steps, features]: a feature's activation times the gradient of the lead that the likeliest
        move has over the others.
        """
        activations = activations.clone().requires_grad_()
        logits = self(activations) * self.slopes + self.shifts
        of_moves = logits[:, :moves]
        chosen = F.one_hot(of_moves.argmax(1), moves).bool()
        lead = of_moves[chosen] - of_moves.masked_fill(chosen, -torch.inf).logsumexp(1)
        (gradient,) = torch.autograd.grad(lead.sum(), activations)
        return logits.detach(), gradient * activations.detach()


def to_probabilities(logits: Tensor, moves: int) -> Tensor:
    """[steps, outputs]. The first `moves` columns add up to 1, and each of the others is a mark."""
    return torch.cat([logits[:, :moves].softmax(1), logits[:, moves:].sigmoid()], 1)


@dataclass(frozen=True)
class MoveHead:
    """A fitted head. It is not a `Module`, so that it stays out of its model's weights and identity."""

    record: HeadRecord
    ensemble: Ensemble | StateEnsemble

    @staticmethod
    def load(folder: Path, record: HeadRecord) -> "MoveHead":
        weights = read_tensors(folder / WEIGHTS, record.weights_sha256)
        if len(record.moves) + len(record.marks) != len(weights["slopes"]):
            raise SSAEError(f"{folder / RECORD} is damaged: its moves and marks do not fit its weights.")
        with torch.random.fork_rng(devices=[]):  # Loading must not move the caller's random numbers on.
            ensemble = Ensemble.of(weights) if record.reads == "code" else StateEnsemble(weights)
        return MoveHead(record, ensemble.eval().requires_grad_(False))


def write_head(
    folder: Path,
    ensemble: Ensemble,
    model: str,
    moves: Sequence[str],
    marks: Mapping[str, float],
    questions: Sequence[int] = (),
    novelty_limit: float | None = None,
    fitting: Mapping[str, Any] | None = None,
    latin_only: bool = False,
) -> None:
    """Write a head for the model whose identity is `model`. One that `folder` holds already is set aside."""
    with atomic(folder) as draft:
        draft.mkdir()
        weights = {name: tensor.half() for name, tensor in ensemble.state_dict().items()}
        sha256 = write_tensors(draft / WEIGHTS, weights)
        learned = tuple(sorted(questions))
        record = HeadRecord(
            model,
            tuple(moves),
            dict(marks),
            sha256,
            "code",
            learned,
            novelty_limit,
            {**(fitting or {})},
            latin_only,
        )
        record.save(draft)
        if folder.exists():
            set_aside(folder)
