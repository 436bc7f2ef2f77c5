"""The part of a `frozen` code that says what kind of step it is.

The reconstruction loss rewards features that spell a step out, so it yields words. These features come from
two clusterings of whole steps instead, fitted once and without labels:

- by state: steps whose mean backbone state departs from their trace's in the same direction;
- by situation: steps whose wording, however different, occurs where the context calls for the same thing.

Each clustering is a tree, and each cluster in it, large or small, is a feature.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster import hierarchy
from torch import Tensor, nn

from ssae.backbone.batch import Batch

TREES = 2
_DIMENSIONS = 12
"""Each clustering uses this many leading directions. Later ones hold more topic than role."""
_TEMPERATURE = 0.08
"""Cosines to the leaves are divided by this before their softmax, so a step belongs to one leaf or a few."""
_LEAST_PROBABILITY = 0.25
_HEIGHT = 5.0
"""A role is active above the least probability, and at most about as strong as a word's feature."""
_CLUSTERED_STEPS = 4000
"""Ward's method takes memory for every pair of steps."""
_WORDS = 512
_LEAST_USES = 5
"""Wording is the commonest so many tokens, among those that so many steps have."""
_COPIED = 0.8
"""A token is content, not wording, if the question has it in this share of the steps that have it."""
_FEW_QUESTIONS = 50


class StepSummary(NamedTuple):
    """What fitting needs of the parts of one window. All vectors are standardised."""

    means: Tensor
    """[parts, embedding + middle]: over each part's tokens."""
    before: Tensor
    """[parts, middle]: the state from which the backbone predicts the part's first token."""
    question: Tensor
    """[embedding]: the mean over the question's tokens."""
    ids: list[np.ndarray]
    question_ids: np.ndarray


def _whitened(rows: Tensor, ridge: float) -> Tensor:
    """Principal components, the largest first. Those well above `ridge` times the mean get unit variance."""
    rows = rows - rows.mean(0)
    variances, directions = torch.linalg.eigh(rows.T @ rows / len(rows))
    return (rows @ directions / (variances.clamp_min(0) + ridge * variances.mean() + 1e-9).sqrt()).flip(1)


def _within_trace(pieces: Sequence[Tensor]) -> Tensor:
    """Without each trace's mean, which holds its topic."""
    return torch.cat([rows - rows.mean(0) for rows in pieces])


def _wording(sample: Sequence[StepSummary], is_number: Callable[[int], bool]) -> Tensor:
    """[parts, words]: 1 for the common tokens that are neither numbers nor copied from the question."""
    parts = [(np.unique(ids), window.question_ids) for window in sample for ids in window.ids]
    tokens = np.concatenate([ids for ids, _ in parts])
    uses = np.bincount(tokens)
    copies = np.bincount(tokens, np.concatenate([np.isin(*pair) for pair in parts]))
    common = np.flatnonzero((uses >= _LEAST_USES) & (copies < _COPIED * uses))
    by_use = common[np.argsort(-uses[common], kind="stable")]
    words = [word for word in by_use if not is_number(word)][:_WORDS]
    return torch.from_numpy(np.stack([np.isin(words or [-1], ids) for ids, _ in parts])).float()


def _by_situation(sample: Sequence[StepSummary], is_number: Callable[[int], bool]) -> Tensor:
    """Canonical correlation: what a step's wording tells of the state before it, and of its question."""
    wording = _whitened(_wording(sample, is_number), 0.1)
    questions = torch.cat([window.question.expand(len(window.ids), -1) for window in sample])
    # A few questions can be told apart by any wording, which says nothing of roles.
    distinct = len({window.question_ids.tobytes() for window in sample})
    situation = [
        _whitened(_within_trace([window.before for window in sample]), 0.5),
        _whitened(questions, 0.1) * distinct / (distinct + _FEW_QUESTIONS),
    ]
    directions, strengths, _ = torch.linalg.svd(wording.T @ torch.cat(situation, 1) / len(wording), False)
    return wording @ directions * strengths


def _by_state(sample: Sequence[StepSummary]) -> Tensor:
    return _whitened(_within_trace([window.means[:, -window.before.shape[1] :] for window in sample]), 3)


def _tree(points: Tensor, leaves: int) -> tuple[Tensor, Tensor]:
    """The top of Ward's tree: directions [leaves, dimensions], and membership [clusters, leaves]."""
    directions, members = torch.zeros(leaves, points.shape[1]), torch.zeros(2 * leaves - 2, leaves)
    points = points[:: len(points) // _CLUSTERED_STEPS + 1]
    _, nodes = hierarchy.to_tree(hierarchy.linkage(points.numpy(), "ward"), rd=True)
    splits = [node for node in nodes[: -min(leaves, len(points)) : -1] if node.dist > 1e-3]
    clusters = [child for node in splits for child in (node.left, node.right)]
    ends = [cluster.pre_order() for cluster in clusters if cluster.id not in {node.id for node in splits}]
    for leaf, steps in enumerate(ends):
        directions[leaf] = F.normalize(points[steps].mean(0), dim=0)
    for number, cluster in enumerate(clusters):
        contained = np.isin([steps[0] for steps in ends], cluster.pre_order())
        members[number, : len(ends)] = torch.from_numpy(contained)
    return directions, members


class Roles(nn.Module):
    """Nothing here is trained by gradients. The decoder learns to read these features like any other."""

    place: Tensor
    origin: Tensor
    directions: Tensor
    members: Tensor

    def __init__(self, width: int, leaves: int) -> None:
        super().__init__()
        self.features = TREES * (2 * leaves - 2)
        self.register_buffer("place", torch.zeros(width, TREES * _DIMENSIONS))
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("directions", torch.zeros(TREES, leaves, _DIMENSIONS))
        self.register_buffer("members", torch.zeros(TREES, 2 * leaves - 2, leaves))

    def fit(self, sample: Sequence[StepSummary], is_number: Callable[[int], bool]) -> None:
        means = torch.cat([window.means for window in sample])
        if len(means) < 2:
            return
        views = (_by_state(sample), _by_situation(sample, is_number))
        targets = torch.cat(
            [F.normalize(F.pad(view, (0, _DIMENSIONS))[:, :_DIMENSIONS]) for view in views], 1
        )
        # Read from the backbone's states, a role carries over to wording that the sample did not have.
        self.origin.copy_(means.mean(0))
        means = means - means.mean(0)
        gram = means.T @ means
        ridge = (0.3 * gram.diag().mean() + 1e-6) * torch.eye(len(gram))
        self.place.copy_(place := torch.linalg.solve(gram + ridge, means.T @ targets))
        for number, points in enumerate((means @ place).chunk(TREES, 1)):
            self.directions[number], self.members[number] = _tree(F.normalize(points), self.members.shape[2])

    def forward(self, rows: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """[rows, embedding + middle] to activations and triggers, each [parts, features]."""
        in_step = batch.in_step[..., None]
        places = (batch.by_part((rows - self.origin) @ self.place) * in_step).unflatten(2, (TREES, -1))
        nearness = torch.einsum("ptd,tld->ptl", F.normalize(places.sum(1), dim=2), self.directions)
        unused = ~self.members.any(1)
        probabilities = (nearness / _TEMPERATURE).masked_fill(unused, -1e4).softmax(2)
        values = _HEIGHT * (torch.einsum("ptl,tcl->ptc", probabilities, self.members) - _LEAST_PROBABILITY)
        pulls = torch.einsum("pntd,tcd->pntc", places, self.members @ self.directions)
        return values.flatten(1), pulls.flatten(2).masked_fill(~in_step, -torch.inf).argmax(1) - 1
