"""The losses. Each is a value per step, so a batch can be divided among passes and devices at will."""

from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.sae.network import Output

_REVIVED_PER_STEP = 2  # Few, so that different idle features are drawn to different steps.
_REVIVAL_MARGIN = 0.3  # They aim above the threshold, or they would stall just below it.


def step_losses(batch: Batch, output: Output) -> tuple[Tensor, Tensor]:
    """The mean NLL of a step's tokens and its end (Eq. 4), and the L1 of its code (Eq. 5)."""
    return batch.sum_by_part(output.nll) / batch.sizes, output.codes.sum(1)


def revival_losses(activations: Tensor, threshold: Tensor, idle: Tensor) -> Tensor:
    """How far the `idle` features nearest to firing in each step are from it.

    Below the threshold a feature gets no gradient, and would stay dead. This one teaches it the steps that it
    already leans toward, and ends as soon as it fires.
    """
    if not idle.any():
        return activations.new_zeros(len(activations))
    gaps = threshold[:, idle] + _REVIVAL_MARGIN - activations[:, idle]
    return gaps.topk(min(_REVIVED_PER_STEP, gaps.shape[1]), largest=False).values.relu().sum(1)


def overflow_losses(activations: Tensor, threshold: Tensor) -> Tensor:
    """The L1 of the features that only `max_active` keeps out of a code, on the code's scale.

    Eq. 5 does not see them. Left alone they drift up, until the limit sets the sparsity and Eq. 7 does not.
    """
    scale = (activations - threshold).detach().relu().norm(dim=1).clamp_min(1)
    return (activations.relu() * (activations <= threshold)).sum(1) / scale
