"""Statistics over a stream of codes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

ALWAYS_ON_RATE = 0.9
_JACCARD_STEPS = 2000


@dataclass(frozen=True)
class Sparsity:
    l0: float
    """Active features per step."""
    l1: float
    dead: float
    """The share of features that never fire."""
    always_on: float
    """The share that fire in more than 90% of steps."""
    activation_ratio: float
    """L0 over the number of features (Table 3)."""
    jaccard: float | None
    """Mean overlap of two steps' sets of active features (Table 3), over all pairs of up to 2,000 steps."""


def mean_jaccard(active: sparse.csr_array) -> float | None:
    """`active` is [steps, features] of 0 and 1. Two empty sets count as no overlap."""
    if active.shape[0] < 2:
        return None
    shared = (active @ active.T).toarray()
    sizes = np.diag(shared)
    overlap = shared / np.maximum(sizes[:, None] + sizes - shared, 1)
    return float(overlap[np.triu_indices(len(sizes), 1)].mean())


class CodeStatistics:
    """Takes codes a batch at a time, in memory that does not grow."""

    def __init__(self, features: int) -> None:
        self.steps = 0
        self.firings = np.zeros(features, np.int64)
        self._l1 = 0.0
        self._random = np.random.default_rng(0)
        self._sample = sparse.csr_array((0, features), dtype=np.float32)
        self._lots = np.empty(0)

    def add(self, codes: sparse.csr_array) -> None:
        active = (codes > 0).astype(np.float32)
        self.steps += codes.shape[0]
        self.firings += np.bincount(active.indices, minlength=len(self.firings))
        self._l1 += float(codes.sum(dtype=np.float64))
        # The steps with the lowest lots are a uniform sample of all so far.
        lots = np.concatenate([self._lots, self._random.random(codes.shape[0])])
        kept = lots.argsort()[:_JACCARD_STEPS]
        self._sample, self._lots = sparse.vstack([self._sample, active], "csr")[kept], lots[kept]

    def result(self) -> Sparsity:
        rates = self.firings / self.steps
        return Sparsity(
            l0=float(rates.sum()),
            l1=self._l1 / self.steps,
            dead=float((rates == 0).mean()),
            always_on=float((rates > ALWAYS_ON_RATE).mean()),
            activation_ratio=float(rates.mean()),
            jaccard=mean_jaccard(self._sample),
        )
