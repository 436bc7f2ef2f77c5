"""Reconstructions to look at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ssae.model.base import SSAE
from ssae.traces import Trace


@dataclass(frozen=True)
class Reconstruction:
    question: str
    earlier_steps: Sequence[str]
    original: str
    decoded: str
    decoded_with_other_code: str


def reconstruct(model: SSAE, traces: Sequence[Trace]) -> list[Reconstruction]:
    """One step of each trace, drawn at random, decoded from its own code and from the next trace's."""
    random = np.random.default_rng(0)
    shortened = [Trace(t.id, t.question, t.steps[: random.integers(len(t.steps)) + 1]) for t in traces]
    encoded = model.encode(shortened)
    contexts, codes = [own.contexts[-1] for own in encoded], torch.stack([own.codes[-1] for own in encoded])
    decoded = model.decode(contexts * 2, torch.cat([codes, codes.roll(-1, 0)]), max_tokens=96)
    return [
        Reconstruction(context.question, context.steps, trace.steps[-1].text, own, other)
        for trace, context, own, other in zip(
            shortened, contexts, decoded, decoded[len(traces) :], strict=False
        )
    ]
