"""Fitting a new model's behaviour features to a sample of the data."""

import time
from collections.abc import Sequence
from typing import Any

import torch

from ssae.backbone.layout import Window
from ssae.console import log, progress
from ssae.sae.behaviours import step_views
from ssae.sae.encoding import chunks, sorted_batches
from ssae.sae.formatting import formatting
from ssae.sae.model import SSAE
from ssae.store.states import StateSource

_STEPS_PER_FEATURE = 20
"""With fewer steps than this to a feature, clusters are mostly chance."""


@torch.no_grad()
def fit_behaviours(
    model: SSAE, windows: Sequence[Window], states: StateSource, deadline: float | None = None
) -> int:
    """Fit to the steps of `windows`, or to those that are read by the `deadline`, and return their number."""
    views, texts, questions = [], list[str](), list[int]()
    question_numbers: dict[bytes, int] = {}
    with progress("Fitting behaviour features", len(windows)) as advance:
        for chunk in chunks(windows, lambda window: len(window.ids), model):
            for _, batch in sorted_batches(model, chunk, states.read(chunk, codes_only=True)):
                views.append(step_views(batch).half().cpu())
                for window in batch.windows:
                    asked = window.ids[: window.question_tokens].tobytes()
                    questions += [question_numbers.setdefault(asked, len(question_numbers))] * len(
                        window.parts
                    )
                    texts += [model.layout.text(window.ids[part.start : part.end]) for part in window.parts]
            advance(len(chunk))
            if deadline and time.monotonic() > deadline:
                break
    if len(texts) < _STEPS_PER_FEATURE * (features := len(model.groups["behaviour"])):
        log.warning(
            "%d steps are few for %d behaviour features. Give more, or lower --behaviours.",
            len(texts),
            features,
        )
    behaviours: Any = model.behaviours
    behaviours.fit(torch.cat(views).float(), torch.tensor(questions), torch.from_numpy(formatting(texts)))
    return len(texts)
