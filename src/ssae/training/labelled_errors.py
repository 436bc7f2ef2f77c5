"""Fitting error features to the steps that the data calls right or wrong."""

import random
from collections.abc import Iterable

import numpy as np
import torch

from ssae.backbone.layout import all_parts
from ssae.console import log, progress
from ssae.errors import SSAEError, flag
from ssae.sae.encoding import chunks
from ssae.sae.error_features import ErrorFeatures
from ssae.store.corpus import Corpus, question_rank
from ssae.store.states import StateSource
from ssae.traces import question_hash

_MOST_NUMBERS = 2**29
"""The states that they are fitted to are held in memory, at 6 bytes a number."""
_WRONG_STEPS_PER_FEATURE = 2


def step_labels(corpus: Corpus, validation_share: float) -> list[list[bool | None]]:
    """Those of each trace. The validation questions get none, and so are left for the checker."""
    bound, traces = (
        corpus.validation_bound(validation_share),
        map(corpus.trace, range(len(corpus.windows_per_trace))),
    )
    return [
        [step.label for step in trace.steps] if question_rank(trace.question) >= bound else []
        for trace in traces
    ]


def require_wrong_steps(labels: Iterable[list[bool | None]], features: int) -> None:
    given = [label for of_trace in labels for label in of_trace]
    if min(given.count(True), given.count(False)) < (least := _WRONG_STEPS_PER_FEATURE * features):
        raise SSAEError(
            f"{flag('error_features', features)} needs {least} steps that are labelled right and {least} "
            f"labelled wrong, and hundreds to do well. Its training questions have {given.count(True)} and "
            f"{given.count(False)}. Name their field with {flag('labels_field')}."
        )


def fit_error_features(
    errors: ErrorFeatures, corpus: Corpus, labels: list[list[bool | None]], source: StateSource, seed: int
) -> list[str]:
    """Fit to the `labels` of `corpus`, or to those of as many random traces as fit in memory.

    Returns the hashes of the questions that have labels, on which no probe of the features may be scored.
    """
    numbers = [n for n, of_trace in enumerate(labels) if any(label is not None for label in of_trace)]
    random.Random(seed).shuffle(numbers)
    states, is_wrong = list[torch.Tensor](), list[bool]()
    with progress("Reading labelled steps", len(numbers)) as advance:
        for chunk in chunks(
            numbers, lambda number: corpus.tokens_of(range(number, number + 1)), source.model
        ):
            by_trace = [corpus.windows_of(number) for number in chunk]
            read = source.read([window for windows in by_trace for window in windows], codes_only=True)
            for number, windows, of_trace in zip(chunk, by_trace, read.split_by_trace(by_trace), strict=True):
                parts = all_parts(windows)
                sizes = parts.end - parts.start + 1
                step_of_row = parts.step.repeat(sizes)
                step_of_row[sizes.cumsum() - sizes] = -1  # A part's first row is the token before it.
                for step, label in enumerate(labels[number]):
                    if label is not None and len(rows := np.flatnonzero(step_of_row == step)):
                        states.append(of_trace.middle[rows])
                        is_wrong.append(not label)
            advance(len(chunk))
            if sum(tokens.numel() for tokens in states) > _MOST_NUMBERS:
                break
    log.info("Fitting error features to %d steps, of which %d are wrong.", len(is_wrong), sum(is_wrong))
    steps = torch.arange(len(states)).repeat_interleave(torch.tensor(list(map(len, states))))
    errors.fit(torch.cat(states), steps, torch.tensor(is_wrong))
    return sorted({f"{question_hash(corpus.trace(number).question):016x}" for number in numbers})
