"""Error features: the only ones that are learned from labels. Each marks a kind of token that looks wrong.

An error shows at one or two tokens, and a step's mean state drowns them. So each token gets a linear score,
and the step's log-odds of being wrong are the soft maximum of these (log-sum-exp). That is trained on labels
of whole steps, and finds the tokens by itself.

The states of the highest-scored tokens of wrong steps are then clustered. In a step, only the feature of the
cluster nearest to its highest-scored token is active, as strongly as those log-odds lie above a floor.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import optimize
from torch import Tensor, nn

from ssae.backbone.batch import Batch
from ssae.sae.behaviours import cluster_directions

ERROR_QUESTIONS = "error_questions"
"""In a model's provenance, the hashes of the questions whose labels its error features learned from."""

_PENALTY = 0.2
"""The L2 penalty, for states with a mean square length of 1."""
_UPDATES = 40
_FLOOR = -4.0
"""A step with lower log-odds of being wrong has no error feature."""
_HEIGHT = 4.0
"""One error feature stands beside dozens of concepts, and a probe penalises all weights alike."""
_TINY = 1e-6


def _maximum(scores: Tensor, step: Tensor, steps: int) -> Tensor:
    """[tokens] to [steps], by each token's `step`."""
    return scores.new_zeros(steps).scatter_reduce(0, step, scores, "amax", include_self=False)


def _soft_maximum(scores: Tensor, step: Tensor, steps: int) -> Tensor:
    largest = _maximum(scores.detach(), step, steps)
    return largest + scores.new_zeros(steps).index_add(0, step, (scores - largest[step]).exp()).log()


class ErrorFeatures(nn.Module):
    origin: Tensor
    spread: Tensor
    direction: Tensor
    bias: Tensor
    centres: Tensor
    offsets: Tensor

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("direction", torch.zeros(width))
        self.register_buffer("bias", torch.zeros(()))
        self.register_buffer("centres", torch.zeros(features, width))
        self.register_buffer("offsets", torch.zeros(features))

    def labels(self) -> dict[int, str]:
        return {number: f"the most suspect token, of kind {number}" for number in range(len(self.centres))}

    def forward(self, batch: Batch, states: Tensor) -> tuple[Tensor, Tensor]:
        """From `states` [rows, d] to activations and the tokens that gave them, each [parts, features]."""
        rows = (states.float() - self.origin) / self.spread
        scores = batch.by_part(rows @ self.direction).masked_fill(~batch.in_step, -1e4)
        strongest = scores.argmax(1, keepdim=True)
        kind = (
            F.normalize(rows[batch.grid.gather(1, strongest)[:, 0]]) @ self.centres.T - self.offsets
        ).argmax(1)
        strength = _HEIGHT * (scores.logsumexp(1) + self.bias - _FLOOR).relu()
        return F.one_hot(kind, len(self.centres)) * strength[:, None], (strongest - 1).expand(
            -1, len(self.centres)
        )

    @torch.enable_grad()
    def fit(self, states: Tensor, step: Tensor, is_wrong: Tensor) -> None:
        """Fit on the CPU to `states` [tokens, d], the `step` of each, and `is_wrong` [steps]."""
        rows = states.float()
        origin, spread = rows.mean(0), rows.std(0).clamp_min(_TINY) * rows.shape[1] ** 0.5
        rows.sub_(origin).div_(spread)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
            odds = _soft_maximum(rows @ weights[:-1], step, len(is_wrong)) + weights[-1]
            value = F.binary_cross_entropy_with_logits(odds, is_wrong.float(), reduction="sum")
            value = value + _PENALTY * weights[:-1].square().sum() / 2
            return value.item(), torch.autograd.grad(value, weights)[0].double().numpy()

        start = np.append(np.zeros(rows.shape[1]), _FLOOR)
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _UPDATES}).x
        direction, bias = torch.tensor(found[:-1], dtype=torch.float32), torch.tensor(found[-1])
        scores = rows @ direction
        largest = _maximum(scores, step, len(is_wrong))
        suspects = F.normalize(rows[(scores == largest[step]) & is_wrong[step]])
        centres = cluster_directions(F.normalize(suspects - suspects.mean(0)), len(self.centres))
        fitted = {
            "origin": origin,
            "spread": spread,
            "direction": direction,
            "bias": bias,
            "centres": centres,
        }
        self.load_state_dict(fitted | {"offsets": centres @ suspects.mean(0)})
