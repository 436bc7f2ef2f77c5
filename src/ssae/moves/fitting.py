"""Fitting a head. Each network leaves out a fold of the questions, on which the head is then calibrated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import optimize
from sklearn.metrics import precision_recall_curve
from torch import Tensor, nn

from ssae.console import Advance, progress
from ssae.moves.fit_config import FitConfig
from ssae.moves.labels import UNLABELLED, Example, Scheme
from ssae.sae.move_head import Ensemble, Widths, to_probabilities
from ssae.traces import FOLDS

_STRETCH, _STRETCHES_PER_BATCH = 32, 16
"""A network learns from stretches of this many steps, so it cannot come to rely on a trace's length."""
_EPOCHS, _LEAST_UPDATES = 8, 200
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 4e-3, 0.1, 20
_MARK_ODDS = -3.0
"""The log-odds that a mark starts from. Marks are rare."""
_AXES_STEPS = 10_000
"""This many steps settle the principal axes."""
_LEAST_SPREAD = 0.05
"""An input that hardly varies is scaled as if it had this spread, so that it is not blown up."""


class Prediction(NamedTuple):
    probabilities: np.ndarray
    """[steps, moves]."""
    labels: np.ndarray
    """[steps, 1 + marks], as `Scheme.labels` gives the true ones."""
    mark_probabilities: np.ndarray
    """[steps, marks]."""


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The negative log-likelihood of the moves and marks that are labelled, summed."""
    marks = labels[:, 1:]
    of_moves, of_marks = logits.tensor_split([logits.shape[1] - marks.shape[1]], 1)
    move_loss = F.cross_entropy(of_moves, labels[:, 0], ignore_index=UNLABELLED, reduction="sum")
    mark_losses = F.binary_cross_entropy_with_logits(of_marks, marks.to(logits.dtype), reduction="none")
    return move_loss + mark_losses[marks != UNLABELLED].sum()


def _threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Half the best F1. For calibrated probabilities that is the best threshold, and it varies little."""
    if not (labels == 1).any():
        return 0.5
    known = labels != UNLABELLED
    precision, recall, _ = precision_recall_curve(labels[known], probabilities[known])
    return float(np.nanmax(precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)))


@dataclass(frozen=True)
class Calibration:
    """One temperature for the moves; a line and a threshold for each mark."""

    slopes: Tensor
    shifts: Tensor
    thresholds: list[float]

    @staticmethod
    def fit(logits: Tensor, labels: np.ndarray) -> "Calibration":
        """From the `logits` of steps that their network has not seen."""
        marks = labels.shape[1] - 1
        moves = logits.shape[1] - marks

        def lines(free: Tensor) -> tuple[Tensor, Tensor]:
            log_slope, mark_log_slopes, mark_shifts = free.split([1, marks, marks])
            return torch.cat([log_slope.expand(moves), mark_log_slopes]).exp(), F.pad(mark_shifts, (moves, 0))

        @torch.enable_grad()
        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            free = torch.tensor(values, requires_grad=True)
            slopes, shifts = lines(free)
            prior = free.square().sum()  # With few labels, the logits stay nearly as they are.
            total = _loss(logits * slopes + shifts, torch.from_numpy(labels)) + prior
            return total.item(), torch.autograd.grad(total, free)[0].numpy()

        best = optimize.minimize(loss, np.zeros(1 + 2 * marks), jac=True, method="L-BFGS-B").x
        slopes, shifts = lines(torch.from_numpy(best).float())
        of_marks = (logits * slopes + shifts)[:, moves:].sigmoid().numpy()
        return Calibration(slopes, shifts, list(map(_threshold, of_marks.T, labels[:, 1:].T)))

    def predict(self, logits: Tensor) -> Prediction:
        moves = logits.shape[1] - len(self.thresholds)
        probabilities = to_probabilities(logits * self.slopes + self.shifts, moves).numpy()
        of_moves, of_marks = np.hsplit(probabilities, [moves])
        return Prediction(
            of_moves, np.column_stack([of_moves.argmax(1), of_marks >= self.thresholds]), of_marks
        )


def all_labels(examples: Sequence[Example]) -> np.ndarray:
    return np.concatenate([example.labels for example in examples])


@dataclass(frozen=True)
class Fitted:
    ensemble: Ensemble
    calibration: Calibration
    left_out: list[list[Example]]
    """For each network, the traces that it has not seen."""
    left_out_logits: list[Tensor]

    def predict(self, examples: Sequence[Example]) -> Prediction:
        return self.calibration.predict(torch.cat([self.ensemble.logits(e.inputs) for e in examples]))

    def predict_left_out(self, network: int) -> Prediction:
        """One network's prediction for its own fold, calibrated on the folds of the others."""
        others = [number for number in range(len(self.left_out)) if number != network]
        logits = torch.cat([self.left_out_logits[number] for number in others])
        labels = np.concatenate([all_labels(self.left_out[number]) for number in others])
        return Calibration.fit(logits, labels).predict(self.left_out_logits[network])


def _fit_inputs(ensemble: Ensemble, examples: Sequence[Example]) -> None:
    """Standardise each number of each view, keep its principal components, and give them a spread of 1."""
    views = torch.cat([example.inputs.views for example in examples])
    views = views[torch.randperm(len(views))[:_AXES_STEPS]].float()
    ensemble.view_means = views.mean(0)
    scales = 1 / views.std(0).clamp_min(_LEAST_SPREAD)
    standard = ((views - ensemble.view_means) * scales).transpose(0, 1)
    variances, axes = torch.linalg.eigh(standard.mT @ standard / len(views))
    kept = slice(-ensemble.axes.shape[2], None)
    spread = variances[:, kept].mean().sqrt().clamp_min(_LEAST_SPREAD)
    ensemble.axes = scales[..., None] * axes[..., kept] / spread

    signals = torch.cat([example.inputs.signals for example in examples])
    ensemble.signal_means = signals.mean(0)
    ensemble.signal_scales = 1 / signals.std(0).clamp_min(_LEAST_SPREAD)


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
    network: nn.Module, examples: Sequence[Example], vectors: Tensor, epochs: int | None, advance: Advance
) -> None:
    """`vectors` has a row for each step of `examples`. `advance` is given a total of 1."""
    labels = torch.from_numpy(all_labels(examples))
    words = [buckets for example in examples for buckets in example.inputs.words]
    per_epoch = math.ceil(len(labels) / _STRETCH / _STRETCHES_PER_BATCH)
    updates = epochs * per_epoch if epochs else max(_EPOCHS * per_epoch, _LEAST_UPDATES)
    optimizer = torch.optim.AdamW(
        network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda update: min((update + 1) / _WARM_UP, 1 - update / updates)
    )
    for rows in islice(_batches([len(example.labels) for example in examples]), updates):
        logits = network(vectors[rows], [words[row] for row in rows.flatten().tolist()])
        optimizer.zero_grad()
        (_loss(logits, labels[rows.flatten()]) / rows.numel()).backward()
        optimizer.step()
        schedule.step()
        advance(1 / updates)


def _folds(examples: Sequence[Example]) -> list[list[Example]]:
    """Questions are dealt out in the order of their hashes, so that no fold is empty however few they are."""
    questions = sorted({example.question for example in examples})
    fold_of = {question: place % FOLDS for place, question in enumerate(questions)}
    return [[example for example in examples if fold_of[example.question] == fold] for fold in range(FOLDS)]


@torch.no_grad()
def fit(examples: Sequence[Example], scheme: Scheme, config: FitConfig, title: str = "Fitting") -> Fitted:
    """Fit and calibrate a head, on the CPU. `examples` must have at least `FOLDS` questions."""
    folds, moves = _folds(examples), len(scheme.moves)
    with torch.random.fork_rng(devices=[]), progress(title, config.networks) as advance:
        torch.default_generator.manual_seed(config.seed)
        state_width = examples[0].inputs.views.shape[2]
        ensemble = Ensemble(state_width, moves + len(scheme.marks), config.networks, Widths())
        _fit_inputs(ensemble, examples)
        vectors = {example: ensemble.vectors(example.inputs) for example in examples}
        for number, network in enumerate(ensemble.networks):
            seen = [example for fold in folds if fold is not folds[number] for example in fold]
            network.get_parameter("output.bias")[moves:] = _MARK_ODDS
            _train(network, seen, torch.cat([vectors[example] for example in seen]), config.epochs, advance)
    ensemble.half().float().eval()  # It is saved in 16 bits, so it is scored in them too.

    left_out = folds[: config.networks]
    logits = [torch.cat([ensemble.logits(e.inputs, only=n) for e in fold]) for n, fold in enumerate(left_out)]
    calibration = Calibration.fit(torch.cat(logits), np.concatenate(list(map(all_labels, left_out))))
    ensemble.slopes, ensemble.shifts = calibration.slopes, calibration.shifts
    return Fitted(ensemble, calibration, left_out, logits)
