"""The move head: it gives each step of a trace the probability of each move and of each mark.

A calculation is `verify` only through the steps around it, so a small recurrent network reads the steps in
both directions. The head averages a few such networks.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.errors import SSAEError
from ssae.files import atomic, set_aside
from ssae.sae.behaviours import VIEWS
from ssae.sae.checkpoint import read_tensors, write_tensors
from ssae.sae.move_inputs import BUCKETS, SIGNALS, StepInputs
from ssae.sae.move_record import RECORD, WEIGHTS, HeadRecord

_WORD_SPREAD = 0.05
"""Words start faint, since the states say more and are harder to memorise."""
_DROPOUT = 0.3


class Widths(NamedTuple):
    """With the defaults, a head of five networks on SmolLM2-135M stays under 2.5 MB."""

    components: int = 160
    """Principal components kept of each view."""
    step: int = 128
    context: int = 48
    """In each direction."""
    word: int = 16


class StepNetwork(nn.Module):
    """One of the networks that a head averages."""

    def __init__(self, widths: Widths, outputs: int) -> None:
        super().__init__()
        self.from_vector = nn.Linear(VIEWS * widths.components + SIGNALS, widths.step)
        self.words = nn.EmbeddingBag(BUCKETS, widths.word, mode="sum")
        self.from_words = nn.Linear(widths.word, widths.step, bias=False)
        self.context = nn.GRU(widths.step, widths.context, batch_first=True, bidirectional=True)
        self.output = nn.Linear(widths.step + 2 * widths.context, outputs)
        nn.init.normal_(self.words.weight, std=_WORD_SPREAD)

    def _dropped(self, values: Tensor) -> Tensor:
        """Dropout. On a CPU, `F.dropout` takes several times as long to draw its mask."""
        return values * ((torch.rand_like(values) > _DROPOUT) / (1 - _DROPOUT)) if self.training else values

    def forward(self, vectors: Tensor, words: Sequence[np.ndarray]) -> Tensor:
        """[stretches, steps, width] to logits [stretches * steps, outputs], of moves and then of marks.

        `words` has the buckets of each step, one stretch after the other.
        """
        counts = torch.tensor([len(buckets) for buckets in words])
        weights = self._dropped(counts.rsqrt().repeat_interleave(counts))
        bags = self.words(torch.from_numpy(np.concatenate(words)), counts.cumsum(0) - counts, weights)
        steps = self.from_vector(self._dropped(vectors)) + self.from_words(bags).view(*vectors.shape[:2], -1)
        steps = self._dropped(F.gelu(steps))
        context = self._dropped(self.context(steps)[0])
        return self.output(torch.cat([steps, context], 2)).flatten(0, 1)


class Ensemble(nn.Module):
    """All the weights of a head, for states of `state_width` numbers."""

    view_means: Tensor
    axes: Tensor
    signal_means: Tensor
    signal_scales: Tensor
    slopes: Tensor
    shifts: Tensor

    def __init__(self, state_width: int, outputs: int, networks: int, widths: Widths) -> None:
        super().__init__()
        widths = widths._replace(components=min(widths.components, state_width))
        self.networks = nn.ModuleList(StepNetwork(widths, outputs) for _ in range(networks))
        self.register_buffer("view_means", torch.zeros(VIEWS, state_width))
        self.register_buffer("axes", torch.eye(state_width, widths.components).repeat(VIEWS, 1, 1))
        self.register_buffer("signal_means", torch.zeros(SIGNALS))
        self.register_buffer("signal_scales", torch.ones(SIGNALS))
        # The calibration: a line for each logit.
        self.register_buffer("slopes", torch.ones(outputs))
        self.register_buffer("shifts", torch.zeros(outputs))

    def vectors(self, inputs: StepInputs) -> Tensor:
        """[steps, width]: the principal components of the views, and the signals."""
        components = torch.einsum("svd,vdc->svc", inputs.views.float() - self.view_means, self.axes)
        return torch.cat(
            [components.flatten(1), (inputs.signals - self.signal_means) * self.signal_scales], 1
        )

    @torch.no_grad()
    def logits(self, inputs: StepInputs, only: int | None = None) -> Tensor:
        """[steps, outputs], before calibration: the mean of the networks, or those of `only` one."""
        if not inputs.words:
            return torch.zeros(0, len(self.slopes))
        vectors, networks = (
            self.vectors(inputs)[None],
            self.networks if only is None else [self.networks[only]],
        )
        return torch.stack([network(vectors, inputs.words) for network in networks]).mean(0)


def to_probabilities(logits: Tensor, moves: int) -> Tensor:
    """[steps, outputs]. The first `moves` columns add up to 1, and each of the others is a mark."""
    return torch.cat([logits[:, :moves].softmax(1), logits[:, moves:].sigmoid()], 1)


@dataclass(frozen=True)
class MoveHead:
    """A fitted head. It is not a `Module`, so that it stays out of its model's weights and identity."""

    record: HeadRecord
    ensemble: Ensemble

    @staticmethod
    def load(folder: Path, record: HeadRecord) -> "MoveHead":
        weights = read_tensors(folder / WEIGHTS, record.weights_sha256)
        networks = sum(name.endswith(".output.bias") for name in weights)
        outputs = len(record.moves) + len(record.marks)
        if outputs != len(weights["slopes"]):
            raise SSAEError(f"{folder / RECORD} is damaged: its moves and marks do not fit its weights.")
        _, state_width, components = weights["axes"].shape
        step, word = weights["networks.0.from_words.weight"].shape
        widths = Widths(components, step, weights["networks.0.context.weight_hh_l0"].shape[1], word)
        with torch.random.fork_rng(devices=[]):  # Loading must not move the caller's random numbers on.
            ensemble = Ensemble(state_width, outputs, networks, widths)
        ensemble.load_state_dict(weights)
        return MoveHead(record, ensemble.eval())

    def probabilities(self, inputs: StepInputs) -> Tensor:
        """[steps, moves + marks], calibrated."""
        ensemble = self.ensemble
        return to_probabilities(
            ensemble.logits(inputs) * ensemble.slopes + ensemble.shifts, len(self.record.moves)
        )


def write_head(
    folder: Path,
    ensemble: Ensemble,
    model: str,
    moves: Sequence[str],
    marks: Mapping[str, float],
    fitting: dict[str, Any],
) -> None:
    """Write a head for the model whose identity is `model`. One that `folder` holds already is set aside."""
    with atomic(folder) as draft:
        draft.mkdir()
        weights = {name: tensor.half() for name, tensor in ensemble.state_dict().items()}
        sha256 = write_tensors(draft / WEIGHTS, weights)
        HeadRecord(model, tuple(moves), dict(marks), sha256, fitting).save(draft)
        if folder.exists():
            set_aside(folder)
