"""Fitting the features that describe whole steps, behaviours and concepts, in one reading of a sample."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ssae.backbone.batch import Batch, States
from ssae.backbone.layout import Window
from ssae.console import log, progress
from ssae.sae.behaviours import step_views
from ssae.sae.concepts import Concepts
from ssae.sae.encoding import chunks, sorted_batches
from ssae.sae.formatting import formatting
from ssae.sae.network import Network
from ssae.sae.vectors import token_weights

AXES_STEPS = 24_000
"""So many steps settle the behaviour features, and the axes of the vectors."""
_STEPS_PER_FEATURE = 20
"""With fewer steps than this to a feature, clusters are mostly chance."""

Sample = Callable[[], Iterable[Window]]
"""Gives the same windows each time, in a random order."""


def _warn_if_few(steps: int, model: Network, group: str) -> None:
    if steps < _STEPS_PER_FEATURE * (features := len(model.groups[group])):
        log.warning(
            "%d steps are few for %d %s features. Give more, or lower --%ss.", steps, features, group, group
        )


@dataclass
class _BehaviourFit:
    model: Network
    views: list[Tensor] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def add(self, batch: Batch) -> None:
        if len(self.texts) < AXES_STEPS:
            self.views.append(step_views(batch).half().cpu())
            for window in batch.windows:
                self.texts += [
                    self.model.layout.text(window.ids[part.start : part.end]) for part in window.parts
                ]

    def finish(self, questions: Tensor) -> None:
        _warn_if_few(len(self.texts), self.model, "behaviour")
        behaviours: Any = self.model.behaviours
        formats = torch.from_numpy(formatting(self.texts))
        behaviours.fit(torch.cat(self.views).float(), questions[: len(self.texts)], formats)


@dataclass
class _ConceptFit:
    """Views are kept only until the axes are known. After that, a step is kept as its smaller vector."""

    model: Network
    concepts: Concepts
    seed: int
    views: list[Tensor] = field(default_factory=list)
    vectors: list[Tensor] = field(default_factory=list)

    def add(self, batch: Batch) -> None:
        views = self.concepts.vectors.views(batch)
        if self.vectors:
            self.vectors.append(self.concepts.vectors(views).half().cpu())
            return
        self.views.append(views.half().cpu())
        if sum(map(len, self.views)) >= AXES_STEPS:
            self._fit_axes()

    def _fit_axes(self) -> None:
        self.concepts.vectors.fit(torch.cat(self.views).float())
        on_device = (views.to(self.model.device).float() for views in self.views)
        self.vectors = [self.concepts.vectors(views).half().cpu() for views in on_device]
        self.views = []

    def finish(self, questions: Tensor) -> None:
        if not self.vectors:
            self._fit_axes()
        _warn_if_few(len(questions), self.model, "concept")
        log.info("Fitting concept features to %s steps.", f"{len(questions):,}")
        self.concepts.dictionary.cpu().fit(torch.cat(self.vectors), questions, self.seed)
        self.concepts.to(self.model.device)


def _batches(
    model: Network, sample: Sample, read: Callable[[list[Window]], States], deadline: float | None
) -> Iterator[Batch]:
    with progress("Reading steps for features", sum(len(window.parts) for window in sample())) as advance:
        for chunk in chunks(sample(), lambda window: len(window.ids), model):
            yield from (batch for _, batch in sorted_batches(model, chunk, read(chunk)))
            advance(sum(len(window.parts) for window in chunk))
            if deadline and time.monotonic() > deadline:
                return


@torch.no_grad()
def fit_step_features(
    model: Network,
    sample: Sample,
    read: Callable[[list[Window]], States],
    seed: int = 0,
    deadline: float | None = None,
    behaviours: bool = True,
) -> int:
    """Fit to the steps of `sample`, or to those that are read by the `deadline`, and return their number.

    Without `behaviours`, the model's behaviour features stay as they are.
    """
    fits: list[_BehaviourFit | _ConceptFit] = []
    if behaviours and model.groups.get("behaviour"):
        fits.append(_BehaviourFit(model))
    if concepts := model.concepts:
        weights = token_weights(sample(), model.backbone.vocabulary, lambda token: model.layout.text([token]))
        concepts.vectors.token_weights.copy_(weights)
        fits.append(_ConceptFit(model, concepts, seed))
    if not fits:
        return 0

    questions: list[int] = []
    numbers: dict[bytes, int] = {}
    for batch in _batches(model, sample, read, deadline):
        for fit in fits:
            fit.add(batch)
        for window in batch.windows:
            number = numbers.setdefault(window.ids[: window.question_tokens].tobytes(), len(numbers))
            questions += [number] * len(window.parts)
    for fit in fits:
        fit.finish(torch.tensor(questions))
    return len(questions)
