"""Logistic regression on activations, in which features that mean nearly the same share their evidence.

Five examples touch few concepts. So the regression also reads the vector that the concepts decode to, where
neighbouring concepts point the same way. Everything is linear, and folds into one weight for each feature.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

_GROUP_LENGTHS = {"concept": 0.4, "behaviour": 0.3, "content": 0.7}
"""A step's usual length in each group of features, where that of its decoded vector is 1."""
_OTHER_LENGTH = 0.5
_PRIOR_VARIANCE = 4.0
"""Of each weight, at these lengths. It is scikit-learn's C."""
_MOST_ITERATIONS = 100


class Lesson(NamedTuple):
    """The steps that a regression learns from. Each array has an entry per step."""

    activations: sparse.csr_array
    targets: np.ndarray
    """From 0 to 1."""
    importance: np.ndarray
    offsets: np.ndarray
    """Logits that the regression adds to."""

    def where(self, chosen: np.ndarray) -> "Lesson":
        return Lesson(*(column[chosen] for column in self))

    def join(self, other: "Lesson") -> "Lesson":
        activations = sparse.vstack([self.activations, other.activations], "csr")
        return Lesson(activations, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))


class LinearScore(NamedTuple):
    weights: np.ndarray
    """[features]."""
    bias: float

    def logits(self, activations: sparse.csr_array) -> np.ndarray:
        return activations @ self.weights + self.bias


def _usual_length(rows: np.ndarray, steps: int) -> float:
    return float(np.sqrt(np.square(rows).sum() / steps)) or 1.0


@dataclass(frozen=True)
class CodeRegression:
    scales: np.ndarray
    """[features]: what each activation is multiplied by."""
    decoder: np.ndarray
    """[features, width]: to the decoded vector. Its width is 0 for a model without concepts."""
    centre: np.ndarray
    """[features]: the mean activations. Taking them off only speeds the fit."""

    @staticmethod
    def scaled_to(
        sample: sparse.csr_array, groups: Mapping[str, range], concept_decoder: np.ndarray | None
    ) -> "CodeRegression":
        """A regression for steps like those whose activations are `sample`."""
        steps, features = sample.shape
        scales, centre = np.zeros(features, np.float32), sample.mean(0).astype(np.float32)
        for name, group in groups.items():
            length = _usual_length(sample[:, group.start : group.stop].data, steps)
            scales[group] = _GROUP_LENGTHS.get(name, _OTHER_LENGTH) / length
        if concept_decoder is None:
            return CodeRegression(
                scales / _usual_length((sample * scales).data, steps), np.zeros((features, 0)), centre
            )
        decoder = np.zeros((features, concept_decoder.shape[1]), np.float32)
        decoder[groups["concept"]] = concept_decoder
        return CodeRegression(
            scales, decoder / _usual_length(sample @ decoder - centre @ decoder, steps), centre
        )

    def fit(self, lesson: Lesson) -> LinearScore:
        features = len(self.scales)
        # Centring the lesson once is quicker than decoding the weights in each iteration.
        decoded = (lesson.activations @ self.decoder - self.centre @ self.decoder).astype(np.float32)
        scaled = sparse.csr_array(lesson.activations * self.scales, dtype=np.float32)
        transposed = scaled.T.tocsr()

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            weights, bias = parameters[:-1].astype(np.float32), parameters[-1]
            logits = scaled @ weights[:features] + decoded @ weights[features:] + bias + lesson.offsets
            loss = lesson.importance @ (np.logaddexp(0, logits) - lesson.targets * logits)
            errors = (lesson.importance * (expit(logits) - lesson.targets)).astype(np.float32)
            gradient = np.concatenate([transposed @ errors, errors @ decoded]) + weights / _PRIOR_VARIANCE
            return loss + weights @ weights / (2 * _PRIOR_VARIANCE), np.append(
                gradient, errors.sum(dtype=float)
            )

        start = np.zeros(features + decoded.shape[1] + 1)
        options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-5, "maxcor": 5}
        found = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        shared = self.decoder @ found[features:-1].astype(np.float32)
        weights = (self.scales * found[:features] + shared).astype(np.float32)
        return LinearScore(weights, float(found[-1] - self.centre @ shared))
