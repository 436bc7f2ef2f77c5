"""An audit: true labels for a random sample of steps, each with the probability that it had to be drawn.

It holds no prediction, so it stays valid when its mark learns more, as long as the mark never learns from it.
It speaks only for the traces that it was drawn from, and knows those by their text.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_EVEN_SHARE = 0.2
"""This share of an audit is drawn without regard to scores, to meet the steps that a mark is blind to."""


@dataclass(frozen=True)
class AuditedStep:
    trace: int
    """The `fingerprint` of its trace."""
    step: int
    label: bool
    inclusion: float
    """The probability that it had to be among the audited steps."""
    taught: bool = False
    """It had a label before the audit was drawn. It counts for rates, and not for precision and recall."""


@dataclass(frozen=True)
class Audit:
    frame: tuple[int, ...]
    """The `fingerprint` of each trace that it was drawn from."""
    steps: tuple[AuditedStep, ...]
    labeller: str | None = None
    """Who gave the labels. Corrected rates are those that this labeller would find."""


def fingerprint(question: str, texts: Iterable[str]) -> int:
    """48 bits that name a trace by its question and its steps, in any file or store."""
    return int.from_bytes(hashlib.sha256(json.dumps([question, *texts]).encode()).digest()[:6])


def sampling_sizes(probabilities: np.ndarray) -> np.ndarray:
    """[steps]: each step's share of an audit, from the probability that it has the mark.

    A rare mark's rate has the least variance if steps are drawn by the root of that probability.
    """
    roots = np.sqrt(probabilities.astype(float)).clip(min=1e-12)
    return (1 - _EVEN_SHARE) * roots / roots.sum() + _EVEN_SHARE / len(roots)
