"""Behaviour features: the part of a code that says what a step does. They are fitted once, without labels.

A step is seen from two sides: through its own tokens, and through the separator after it, where the backbone
sums the step up. Canonical correlation finds the directions in which the two sides agree, once each
question's average and the steps' formatting are taken out. What is left varies from step to step whatever the
topic. Steps are clustered in those directions, and a feature is a step's nearness to one cluster.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ssae.backbone.batch import Batch

VIEWS = 3
USUAL_BEHAVIOURS = 64
_OPENING_TOKENS = 3
_OPENING_WEIGHT = 0.3
"""At full weight, clusters follow a step's first word more than what the step does."""
_COMPONENTS = 96
"""Principal components kept of each view."""
_RIDGE = 2.0
"""Added to each variance before whitening, as a multiple of the mean. Faint directions stay faint."""
_DIMENSIONS = 40
"""Canonical directions kept."""
_USUALLY_ACTIVE = 1 / 7
"""The share of the features that are above the threshold in an average step."""
_HEIGHT = 12.0
"""Scales cosines, so that a step's strongest behaviour is about as strong as its strongest word."""
_STARTS, _ROUNDS = 8, 30
"""k-means is run from so many starts, for so many rounds each, and the tightest result is kept."""
_TINY = 1e-8


def step_views(batch: Batch, middle: Tensor | None = None) -> Tensor:
    """[parts, VIEWS, d]: each part's mean state, the mean of its first three, and the state that closes it.

    `middle` [rows, d] stands in where the batch has no states. Then its last token closes each part.
    """
    if batch.states is not None:
        middle, closing = batch.states.middle, batch.states.closing
    else:
        assert middle is not None
        closing = middle[batch.remaining == 0]

    def mean(counted: Tensor) -> Tensor:
        cells = batch.by_part(counted)[..., None] & batch.filled[..., None]
        return (by_part * cells).sum(1) / cells.sum(1).clamp_min(1)

    by_part, in_step = batch.by_part(middle).float(), batch.position > 0
    return torch.stack(
        [mean(in_step), mean(in_step & (batch.position <= _OPENING_TOKENS)), closing.float()], 1
    )


def _principal_axes(rows: Tensor) -> Tensor:
    """[d, components], scaled so that the centred `rows` have a mean square length of 1."""
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    return axes[:, -_COMPONENTS:] / (variances.sum() + _TINY).sqrt()


def _whitening(rows: Tensor) -> Tensor:
    """[n, n], for centred `rows`."""
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    return axes * (variances.clamp_min(0) + _RIDGE * variances.mean() + _TINY).rsqrt()


def _without_topic_and_format(rows: Tensor, questions: Tensor, formats: Tensor) -> Tensor:
    formats = formats - formats.mean(0)
    rows = rows - formats @ torch.linalg.pinv(formats.T @ formats, hermitian=True) @ (formats.T @ rows)
    sums = rows.new_zeros(int(questions.max()) + 1, rows.shape[1]).index_add(0, questions, rows)
    # The 1 shrinks the average of a question with few steps, which would otherwise leave nothing of them.
    return rows - (sums / (questions.bincount()[:, None] + 1))[questions]


def _agreeing_directions(views: Tensor, questions: Tensor, formats: Tensor) -> Tensor:
    """[VIEWS d, dimensions]: the canonical directions of centred `views`, each weighted by its agreement."""
    mean, opening, closing = (_principal_axes(view) for view in views.unbind(1))
    sides = views[:, :2].flatten(1), views[:, 2]
    maps = [torch.block_diag(mean, _OPENING_WEIGHT * opening), closing]
    maps = [axes @ _whitening(side @ axes) for side, axes in zip(sides, maps, strict=True)]
    tokens, separator = (
        _without_topic_and_format(side @ axes, questions, formats)
        for side, axes in zip(sides, maps, strict=True)
    )
    left, agreement, right = torch.linalg.svd(tokens.T @ separator / len(views), full_matrices=False)
    return (torch.cat([maps[0] @ left, maps[1] @ right.T]) * agreement.sqrt())[:, :_DIMENSIONS]


def cluster_directions(points: Tensor, count: int) -> Tensor:
    """Spherical k-means: [count, dimensions], the largest cluster first. An empty cluster's row is 0."""
    generator, found = torch.Generator().manual_seed(int(torch.randint(2**31, ()))), []
    for _ in range(_STARTS):
        chosen = points[torch.randperm(len(points), generator=generator)[:count]]
        centres = F.pad(chosen, (0, 0, 0, count - len(chosen)))
        for _ in range(_ROUNDS):
            nearness, nearest = (points @ centres.T).max(1)
            centres = F.normalize(torch.zeros_like(centres).index_add(0, nearest, points))
        by_size = nearest.bincount(minlength=count).argsort(descending=True, stable=True)
        found.append((float(nearness.mean()), centres[by_size]))
    return max(found, key=lambda result: result[0])[1]


class Behaviours(nn.Module):
    """Nothing here is trained by gradients, since the loss of reconstruction would turn it into words."""

    origin: Tensor
    subspace: Tensor
    directions: Tensor
    threshold: Tensor

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        dimensions = min(_DIMENSIONS, width)
        self.register_buffer("origin", torch.zeros(VIEWS, width))
        self.register_buffer("subspace", torch.zeros(VIEWS * width, dimensions))
        self.register_buffer("directions", torch.zeros(features, dimensions))
        self.register_buffer("threshold", torch.zeros(()))

    def fit(self, views: Tensor, questions: Tensor, formats: Tensor) -> None:
        """Fit to some steps, on the CPU.

        Args:
            views: [steps, VIEWS, d], from `step_views`.
            questions: [steps], the number of each step's question, from 0.
            formats: [steps, n], from `formatting`.
        """
        origin = views.mean(0)
        views = views - origin
        subspace = _agreeing_directions(views, questions, formats)
        points = F.normalize(views.flatten(1) @ subspace)
        directions = cluster_directions(points, len(self.directions))
        cosines = (points @ directions.T).flatten()
        threshold = cosines.kthvalue(max(int(len(cosines) * (1 - _USUALLY_ACTIVE)), 1)).values.clamp_min(0)
        fitted = {"origin": origin, "subspace": subspace, "directions": directions, "threshold": threshold}
        self.load_state_dict(fitted)

    def forward(self, views: Tensor) -> Tensor:
        """[steps, VIEWS, d] to activations [steps, features], before the ReLU."""
        points = F.normalize((views - self.origin).flatten(1) @ self.subspace)
        return _HEIGHT * (points @ self.directions.T - self.threshold)
