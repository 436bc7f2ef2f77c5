"""Fitting a head. Each network leaves out a fold of the questions, on which the head is then calibrated."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ssae.console import Advance, progress
from ssae.moves.calibration import Calibration, Prediction
from ssae.moves.fit_config import FitConfig
from ssae.moves.labels import UNLABELLED, LabelledTrace, Scheme, all_labels
from ssae.sae.move_head import Ensemble, StepNetwork, Widths, to_probabilities
from ssae.traces import FOLDS

_STRETCH, _STRETCHES_PER_BATCH = 32, 16
"""A network learns from stretches of this many steps, so it cannot come to rely on a trace's length."""
_WEIGHT_DECAY, _WARM_UP = 0.1, 20
_FEATURE_DROPOUT = 0.2
_MARK_ODDS = -4.0
"""The log-odds that a mark starts from. Marks are rare."""
_LENGTH = 6.0
"""Each group of features is scaled to this typical length."""
_OWN_SHARE = 0.3
"""How fast a concept feature's own weights learn, beside those that it shares with similar features."""
_HELD_WEIGHT = 0.3
"""Beside a label, how much it counts that a head keeps to what it said of an unlabelled step."""


class _Schedule(NamedTuple):
    learning_rate: float
    epochs: int
    least_updates: int


_AFRESH = _Schedule(4e-3, 8, 200)
_BUILDING_ON = _Schedule(4e-4, 8, 40)


@dataclass(frozen=True)
class Reading:
    """What a head reads of each step: the code or, as a baseline, the dense vector."""

    rows_of: Callable[[LabelledTrace], sparse.csr_array]
    groups: Sequence[range]
    directions: Tensor | None = None
    """[concept features, width]: what each of the last features stands for in the step's vector."""

    def dense(self, example: LabelledTrace) -> Tensor:
        return torch.from_numpy(self.rows_of(example).toarray())


class _Change(nn.Module):
    """What training adds to the weights that read the code.

    Concept features that point the same way share most of their weights, through their directions. So what
    the labels teach of one feature carries over to its neighbours. The sum is what is saved.
    """

    def __init__(self, rows: sparse.csr_array, reading: Reading, width: int, spread: float) -> None:
        super().__init__()
        squares = np.asarray(rows.power(2).mean(0))
        self.scales = torch.zeros(rows.shape[1])
        for group in reading.groups:
            self.scales[group] = _LENGTH / max(math.sqrt(squares[group].sum()), 1e-6)
        self.own = nn.Parameter(spread * torch.randn(width, rows.shape[1]))
        self.directions = None
        if reading.directions is not None:
            concepts = slice(-len(reading.directions), None)
            vectors = rows[:: rows.shape[0] // 2000 + 1, concepts] @ reading.directions.numpy()
            length = max(float(np.sqrt(np.square(vectors).sum(1).mean())), 1e-6)
            self.directions = reading.directions * 2 * _LENGTH / length
            self.shared = nn.Parameter(spread * torch.randn(width, reading.directions.shape[1]))
            self.scales[concepts] *= _OWN_SHARE

    def forward(self, weight: Tensor) -> Tensor:
        weight = weight + self.own * self.scales
        if self.directions is None:
            return weight
        return weight + F.pad(self.shared @ self.directions.T, (weight.shape[1] - len(self.directions), 0))


@dataclass(frozen=True)
class Fitted:
    ensemble: Ensemble
    reading: Reading
    calibration: Calibration
    left_out: list[list[LabelledTrace]]
    """For each network, the traces that it has not seen."""
    left_out_logits: list[Tensor]
    kept_thresholds: Sequence[float] | None = None
    """Those of the head that it was built on, whose calibration it keeps."""

    @torch.no_grad()
    def predict(self, examples: Sequence[LabelledTrace]) -> Prediction:
        return self.calibration.predict(torch.cat([self.ensemble(self.reading.dense(e)) for e in examples]))

    def predict_left_out(self, network: int) -> Prediction:
        """One network's prediction for its own fold, calibrated on the folds of the others."""
        others = [number for number in range(len(self.left_out)) if number != network]
        logits = torch.cat([self.left_out_logits[number] for number in others])
        labels = np.concatenate([all_labels(self.left_out[number]) for number in others])
        return Calibration.fit(logits, labels, self.kept_thresholds).predict(self.left_out_logits[network])


class Start(NamedTuple):
    """A head to build on. The new one has its moves, and its marks before any others."""

    ensemble: Ensemble
    thresholds: list[float]


class _Targets(NamedTuple):
    """What a network should say of each step. Both are [steps, outputs]."""

    probabilities: Tensor
    weights: Tensor

    def loss(self, logits: Tensor, rows: Tensor, moves: int) -> Tensor:
        wanted, weights = self.probabilities[rows], self.weights[rows]
        of_moves = -wanted[:, :moves] * logits[:, :moves].log_softmax(1)
        of_marks = F.binary_cross_entropy_with_logits(logits[:, moves:], wanted[:, moves:], reduction="none")
        return (torch.cat([of_moves, of_marks], 1) * weights).sum() / len(rows)


def _targets(examples: Sequence[LabelledTrace], moves: int, held: Tensor | None) -> _Targets:
    """The labels. Where there is none, the probabilities `held` [steps, first outputs] stand in, if given."""
    labels = torch.from_numpy(all_labels(examples))
    probabilities = torch.cat([F.one_hot(labels[:, 0].clamp_min(0), moves), labels[:, 1:]], 1).float()
    is_labelled = torch.cat([labels[:, :1].expand(-1, moves), labels[:, 1:]], 1) != UNLABELLED
    weights = is_labelled.float()
    if held is not None:
        known = slice(held.shape[1])
        probabilities[:, known] = torch.where(is_labelled[:, known], probabilities[:, known], held)
        weights[:, known] = weights[:, known].clamp_min(_HELD_WEIGHT)
    return _Targets(probabilities.clamp_min(0), weights)


def _batches(lengths: Sequence[int]) -> Iterator[Tensor]:
    """Endless batches of rows, [stretches, steps]. Traces are laid end to end, in a new order each epoch."""
    by_trace, stretch = torch.arange(sum(lengths)).split(list(lengths)), min(_STRETCH, sum(lengths))
    while True:
        rows = torch.cat([by_trace[number] for number in torch.randperm(len(by_trace))])
        stretches = rows[: len(rows) - len(rows) % stretch].view(-1, stretch)
        batches = math.ceil(len(stretches) / _STRETCHES_PER_BATCH)
        yield from stretches[torch.randperm(len(stretches))].tensor_split(batches)


@torch.enable_grad()
def _train(
    network: nn.Module,
    examples: Sequence[LabelledTrace],
    reading: Reading,
    moves: int,
    config: FitConfig,
    held_outputs: int,
    advance: Advance,
) -> None:
    """Train one network. Its first `held_outputs` are those of a head that is built on."""
    assert isinstance(network, StepNetwork)
    held, schedule = None, _BUILDING_ON if held_outputs else _AFRESH
    if held_outputs:
        logits = torch.cat([network.eval()(reading.dense(example)[None])[0] for example in examples])
        held = to_probabilities(logits.detach()[:, :held_outputs], moves)
    targets = _targets(examples, moves, held)
    inputs = sparse.vstack([reading.rows_of(example) for example in examples], format="csr")
    network.requires_grad_().train().from_code.weight.requires_grad_(False)
    change = _Change(inputs, reading, network.from_code.out_features, spread=0 if held_outputs else 0.02)
    parametrize.register_parametrization(network.from_code, "weight", change)

    per_epoch = math.ceil(inputs.shape[0] / _STRETCH / _STRETCHES_PER_BATCH)
    updates = (config.epochs or 0) * per_epoch or max(schedule.epochs * per_epoch, schedule.least_updates)
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, schedule.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda update: min((update + 1) / _WARM_UP, 1 - update / updates)
    )
    for rows in islice(_batches([len(example.labels) for example in examples]), updates):
        batch = inputs[rows.flatten().numpy()]
        batch.data *= (torch.rand(batch.nnz).numpy() > _FEATURE_DROPOUT) / np.float32(1 - _FEATURE_DROPOUT)
        logits = network(torch.from_numpy(batch.toarray()).unflatten(0, rows.shape))
        optimizer.zero_grad()
        targets.loss(logits.flatten(0, 1), rows.flatten(), moves).backward()
        optimizer.step()
        rates.step()
        advance(1 / updates)
    parametrize.remove_parametrizations(network.from_code, "weight")


def _folds(examples: Sequence[LabelledTrace]) -> list[list[LabelledTrace]]:
    """Questions are dealt out in the order of their hashes, so that no fold is empty however few they are."""
    questions = sorted({example.question for example in examples})
    fold_of = {question: place % FOLDS for place, question in enumerate(questions)}
    return [[example for example in examples if fold_of[example.question] == fold] for fold in range(FOLDS)]


def _first_weights(features: int, scheme: Scheme, config: FitConfig, start: Start | None) -> Ensemble:
    """A new ensemble, or a copy of the one to build on, with its calibration inside and any new marks."""
    moves, outputs = len(scheme.moves), len(scheme.moves) + len(scheme.marks)
    if start is None:
        ensemble = Ensemble(features, outputs, config.networks, Widths())
        for network in ensemble.networks:
            network.get_parameter("from_code.weight").zero_()
            network.get_parameter("output.bias")[moves:] = _MARK_ODDS
        return ensemble
    weights = copy.deepcopy(start.ensemble.state_dict())
    slopes, shifts = weights["slopes"], weights["shifts"]
    new = outputs - len(slopes)
    for name, values in weights.items():
        if name.endswith(".output.weight"):
            weights[name] = F.pad(values * slopes[:, None], (0, 0, 0, new))
        elif name.endswith(".output.bias"):
            weights[name] = F.pad(values * slopes + shifts, (0, new), value=_MARK_ODDS)
    return Ensemble.of(weights | {"slopes": torch.ones(outputs), "shifts": torch.zeros(outputs)})


@torch.no_grad()
def fit(
    examples: Sequence[LabelledTrace],
    scheme: Scheme,
    config: FitConfig,
    reading: Reading,
    start: Start | None = None,
    title: str = "Fitting",
) -> Fitted:
    """Fit and calibrate a head, on the CPU. `examples` must have at least `FOLDS` questions."""
    folds, moves = _folds(examples), len(scheme.moves)
    held_outputs = len(start.ensemble.slopes) if start else 0
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        ensemble = _first_weights(reading.rows_of(examples[0]).shape[1], scheme, config, start)
        left_out = folds[: len(ensemble.networks)]
        with progress(title, len(left_out)) as advance:
            for network, unseen in zip(ensemble.networks, left_out, strict=True):
                seen = [example for fold in folds if fold is not unseen for example in fold]
                _train(network, seen, reading, moves, config, held_outputs, advance)
    ensemble.half().float().eval()  # It is saved in 16 bits, so it is scored in them too.

    logits = [
        torch.cat([ensemble(reading.dense(e), only=n) for e in fold]) for n, fold in enumerate(left_out)
    ]
    kept = start.thresholds if start else None
    calibration = Calibration.fit(torch.cat(logits), np.concatenate(list(map(all_labels, left_out))), kept)
    ensemble.slopes, ensemble.shifts = calibration.slopes, calibration.shifts
    return Fitted(ensemble, reading, calibration, left_out, logits, kept)
