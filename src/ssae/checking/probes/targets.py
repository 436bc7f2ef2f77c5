"""What a probe predicts, and how its predictions are scored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ssae import resampling
from ssae.resampling import Metric

_PRIOR_STEPS = 512  # Enough contexts to tell how the backbone tends to open a step.
_UNIFORM_SHARE = 0.05  # So that no token is impossible.


class ProbeTask(NamedTuple):
    """A target, prepared for one probe from that probe's training steps."""

    wanted: Tensor
    """[steps]: classes, or standardised values."""
    naive: Tensor
    """[outputs]: the best output for a probe that is shown nothing."""
    loss: Callable[[Tensor, Tensor], Tensor]
    predictions: Callable[[Tensor, np.ndarray], np.ndarray]
    """From the outputs for some steps to what `ProbeTarget.metrics` takes, [steps, 2]."""


@dataclass(frozen=True)
class ProbeTarget(ABC):
    name: str
    labels: str
    """Where its values come from."""
    values: np.ndarray
    """[steps]; NaN where a step has none."""

    headline: ClassVar[str]

    @abstractmethod
    def task(self, rows: np.ndarray) -> ProbeTask: ...

    @abstractmethod
    def metrics(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, Metric]: ...


class Amount(ProbeTarget):
    """A number, which is predicted by regression."""

    headline = "rmse"

    def task(self, rows: np.ndarray) -> ProbeTask:
        centre, spread = self.values[rows].mean(), self.values[rows].std() or 1.0
        return ProbeTask(
            torch.from_numpy((self.values - centre) / spread).float(),
            torch.zeros(1),
            lambda outputs, wanted: F.mse_loss(outputs[:, 0], wanted),
            lambda outputs, _: outputs.double().numpy() * spread + centre,
        )

    def metrics(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, Metric]:
        squared = resampling.mean((predictions[:, 0] - self.values[rows]) ** 2)
        return {"rmse": squared.then(np.sqrt, (0, np.inf))}


def _log_shares(classes: np.ndarray, count: int) -> Tensor:
    seen = torch.from_numpy(np.bincount(classes, minlength=count) + 0.5).float()
    return (seen / seen.sum()).log()


class Choice(ProbeTarget):
    """Classes numbered from 0. Predictions are the true class's log-probability, and the likeliest class."""

    headline = "balanced_accuracy"

    def task(self, rows: np.ndarray) -> ProbeTask:
        classes = np.nan_to_num(self.values).astype(int)

        def predictions(outputs: Tensor, scored: np.ndarray) -> np.ndarray:
            logprobs = outputs.log_softmax(1).numpy()
            return np.stack([logprobs[np.arange(len(scored)), classes[scored]], logprobs.argmax(1)], 1)

        naive = _log_shares(classes[rows], classes.max() + 1)
        return ProbeTask(torch.from_numpy(classes), naive, F.cross_entropy, predictions)

    def metrics(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, Metric]:
        truth, predicted = self.values[rows], predictions[:, 1]
        return {
            "accuracy": resampling.mean(truth == predicted),
            "balanced_accuracy": resampling.balanced_accuracy(truth, predicted),
        }


class Verdict(ProbeTarget):
    """1 or 0. Predictions are the log-odds of 1, and how far they lie above the training steps' odds."""

    headline = "auroc"

    def task(self, rows: np.ndarray) -> ProbeTask:
        odds = _log_shares(self.values[rows].astype(int), 2).diff()
        return ProbeTask(
            torch.from_numpy(self.values).float(),
            odds,
            lambda outputs, wanted: F.binary_cross_entropy_with_logits(outputs[:, 0], wanted),
            lambda outputs, _: torch.cat([outputs, outputs - odds], 1).numpy(),
        )

    def metrics(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, Metric]:
        # Folds differ in their share of wrong steps. Unless that is taken out, a constant ranks below chance.
        truth, (odds, evidence) = self.values[rows], predictions.T
        return {
            "auroc": resampling.auroc(truth, evidence),
            "accuracy": resampling.mean(truth == (odds > 0)),
            "balanced_accuracy": resampling.balanced_accuracy(truth, evidence > 0),
        }


@dataclass(frozen=True)
class FirstToken(ProbeTarget):
    """A token of the vocabulary. Those that open fewer than two training steps share one output.

    Its probability is divided among them in one way for every step and input: by the training steps' counts,
    by how the backbone tends to open a step, and evenly.
    """

    openings: Callable[[np.ndarray], np.ndarray]
    """From rows to the backbone's mean probability of each token as their first, [vocabulary]."""

    headline = "perplexity"

    def task(self, rows: np.ndarray) -> ProbeTask:
        tokens = np.nan_to_num(self.values).astype(int)
        prior = self.openings(rows[:: len(rows) // _PRIOR_STEPS + 1])
        counts = np.bincount(tokens[rows], minlength=len(prior))
        common, is_rare = np.flatnonzero(counts > 1), counts < 2
        classes = np.full(len(prior), len(common))
        classes[common] = np.arange(len(common))
        # By Good and Turing, tokens seen once will come back about as often as those seen twice did.
        once, twice = (counts == 1).sum(), (counts == 2).sum()
        again = 2 * twice / max(2 * twice + once, 1) * (once > 0)
        unseen = (1 - _UNIFORM_SHARE) * prior / prior[is_rare].sum() + _UNIFORM_SHARE / is_rare.sum()
        share_of_class = np.where(is_rare, again * counts / max(once, 1) + (1 - again) * unseen, 1)

        def predictions(outputs: Tensor, scored: np.ndarray) -> np.ndarray:
            logprobs, truth = outputs.log_softmax(1).numpy(), tokens[scored]
            predicted = np.append(common, -1)[logprobs[:, : max(len(common), 1)].argmax(1)]
            of_truth = logprobs[np.arange(len(truth)), classes[truth]] + np.log(share_of_class[truth])
            return np.stack([of_truth, predicted], 1)

        naive = _log_shares(classes[tokens[rows]], len(common) + 1)
        return ProbeTask(torch.from_numpy(classes[tokens]), naive, F.cross_entropy, predictions)

    def metrics(self, rows: np.ndarray, predictions: np.ndarray) -> dict[str, Metric]:
        likelihood = resampling.mean(predictions[:, 0])
        return {
            "perplexity": likelihood.then(lambda mean: np.exp(-mean), (1, np.inf)),
            "accuracy": resampling.mean(predictions[:, 1] == self.values[rows]),
        }
