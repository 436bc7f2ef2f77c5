"""A sparse dictionary of steps' vectors, learned without labels: the concept features.

The encoder has one direction for each feature. A feature's activation is the cosine of the step's vector to
it, and only the largest few stay. The decoder is linear, and gives the vector back from those.

The directions are the centres of a spherical k-means clustering, and the decoder is fitted by least squares.
A feature so stands for a whole kind of step, where training the encoder on reconstruction breaks steps into
parts: those reconstruct a little better, but are harder to name and match a behaviour less often.

Every question is as likely as any other to give a cluster its first step. Within a cluster, the steps of one
question count together only as the root of their number. A centre then follows what many questions share,
and a trace that is long or repeats itself cannot claim many.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEIGHT = 10.0
"""Scales cosines, so that a step's strongest concept is about as strong as its strongest word."""
_ROUNDS = 16
_FEWEST_QUESTIONS = 3
"""In the first half of the rounds, a cluster with fewer questions than this starts again elsewhere."""
_RIDGE = 0.02
"""The decoder's penalty, as a share of a feature's mean sum of squares."""
_STEPS_AT_ONCE = 8192


def _nearest(vectors: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([(rows.float() @ centres.T).argmax(1) for rows in vectors.split(_STEPS_AT_ONCE)])


def _centres(vectors: Tensor, questions: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """[count, width], the largest cluster first. An empty cluster's row is 0."""

    def drawn(how_many: int) -> Tensor:
        # Weighted sampling without replacement (Efraimidis and Spirakis, 2006).
        keys = torch.rand(len(vectors), generator=generator).log() * questions.bincount()[questions]
        chosen = vectors[keys.topk(min(how_many, len(keys))).indices].float()
        return F.pad(chosen, (0, 0, 0, how_many - len(chosen)))

    centres, question_count = drawn(count), int(questions.max()) + 1
    for number in range(_ROUNDS):
        cluster = _nearest(vectors, centres)
        pairs, pair, sizes = (cluster * question_count + questions).unique(
            return_inverse=True, return_counts=True
        )
        weights, sums = sizes.float().rsqrt()[pair], torch.zeros_like(centres)
        for rows in torch.arange(len(vectors)).split(_STEPS_AT_ONCE):
            sums.index_add_(0, cluster[rows], vectors[rows].float() * weights[rows, None])
        centres = F.normalize(sums)
        if number < _ROUNDS // 2:
            is_narrow = (pairs // question_count).bincount(minlength=count) < min(
                _FEWEST_QUESTIONS, question_count
            )
            centres[is_narrow] = drawn(int(is_narrow.sum()))
    return centres[cluster.bincount(minlength=count).argsort(descending=True, stable=True)]


class Dictionary(nn.Module):
    """So many `features` over vectors of unit length, with at most so many `active` in a step."""

    encoder: Tensor
    decoder: Tensor

    def __init__(self, width: int, features: int, active: int) -> None:
        super().__init__()
        self.active = min(active, features)
        self.register_buffer("encoder", torch.zeros(features, width))
        self.register_buffer("decoder", torch.zeros(features, width))

    def forward(self, vectors: Tensor) -> Tensor:
        """[steps, width] to activations [steps, features]."""
        cosines = vectors @ self.encoder.T
        largest, features = cosines.topk(self.active)
        return torch.zeros_like(cosines).scatter_(1, features, HEIGHT * largest.relu())

    @torch.no_grad()
    def fit(self, vectors: Tensor, questions: Tensor, seed: int = 0) -> None:
        """Fit to `vectors` [steps, width], which may be float16. `questions` [steps] number them from 0."""
        self.encoder.copy_(
            _centres(vectors, questions, len(self.encoder), torch.Generator().manual_seed(seed))
        )
        gram = torch.zeros(len(self.encoder), len(self.encoder))
        products = torch.zeros_like(self.decoder)
        for rows in vectors.split(_STEPS_AT_ONCE):
            activations = self(rows.float())
            gram += activations.T @ activations
            products += activations.T @ rows.float()
        penalty = _RIDGE * gram.diagonal().mean() + 1e-6
        self.decoder.copy_(torch.linalg.solve(gram + penalty * torch.eye(len(gram)), products))
