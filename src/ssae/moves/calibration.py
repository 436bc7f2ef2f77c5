"""From a head's logits to probabilities that mean what they say, and to a threshold for each mark."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import optimize
from sklearn.metrics import precision_recall_curve
from torch import Tensor

from ssae.moves.labels import UNLABELLED
from ssae.sae.move_head import to_probabilities


class Prediction(NamedTuple):
    probabilities: np.ndarray
    """[steps, moves]."""
    labels: np.ndarray
    """[steps, 1 + marks], as `Scheme.labels` gives the true ones."""
    mark_probabilities: np.ndarray
    """[steps, marks]."""


def _negative_log_likelihood(logits: Tensor, labels: Tensor) -> Tensor:
    """Of the moves and marks that are labelled, summed."""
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
    def fit(logits: Tensor, labels: np.ndarray, kept: Sequence[float] | None = None) -> "Calibration":
        """From the `logits` of steps that their network has not seen.

        `kept` are the thresholds of a head that is built on. Its moves and marks are calibrated already, and
        stay so, since steps that someone chose to correct are no fair sample.
        """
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
            total = _negative_log_likelihood(logits * slopes + shifts, torch.from_numpy(labels)) + prior
            return total.item(), torch.autograd.grad(total, free)[0].numpy()

        best = optimize.minimize(loss, np.zeros(1 + 2 * marks), jac=True, method="L-BFGS-B").x
        slopes, shifts = lines(torch.from_numpy(best).float())
        if kept is not None:
            slopes[: moves + len(kept)], shifts[: moves + len(kept)] = 1, 0
        of_marks = (logits * slopes + shifts)[:, moves:].sigmoid().numpy()
        thresholds = list(map(_threshold, of_marks.T, labels[:, 1:].T))
        return Calibration(slopes, shifts, [*(kept or ()), *thresholds[len(kept or ()) :]])

    def predict(self, logits: Tensor) -> Prediction:
        moves = logits.shape[1] - len(self.thresholds)
        probabilities = to_probabilities(logits * self.slopes + self.shifts, moves).numpy()
        of_moves, of_marks = np.hsplit(probabilities, [moves])
        return Prediction(
            of_moves, np.column_stack([of_moves.argmax(1), of_marks >= self.thresholds]), of_marks
        )
