"""Scores of patterns on held-out steps, beside two baselines: always saying on, and the best word."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from ssae.store.explanations.label_checks import LEAST_FIRINGS
from ssae.store.explanations.record import Feature, MeanScore, PooledScore, Score
from ssae.store.explanations.steps import Steps

LEXICAL_F1 = 0.8
_POOLED_FEATURES = 50


def f1_of(hits: float, predicted: float, actual: float) -> float:
    return float(2 * hits / max(predicted + actual, 1))


def _f1(predicted: np.ndarray, actual: np.ndarray) -> float:
    return f1_of((predicted & actual).sum(), predicted.sum(), actual.sum())


def score(feature: Feature, held_out: Steps, threshold: float) -> Score | None:
    if not len(held_out):
        return None
    shares, predicted = (
        held_out.dense(feature.number) / feature.maximum,
        held_out.index.predict(feature.patterns),
    )
    on, predicted_on = shares > threshold, predicted > threshold
    hits = int((on & predicted_on).sum())
    return Score(
        firings=int(on.sum()),
        rate=float(on.mean()),
        precision=hits / max(int(predicted_on.sum()), 1),
        recall=hits / max(int(on.sum()), 1),
        f1=_f1(predicted_on, on),
        always_on_f1=_f1(np.ones_like(on), on),
        word_f1=_f1(held_out.index.with_word(feature.word), on),
        paper_f1=_f1(predicted > 0, shares > 0),
    )


def mean_score(features: Sequence[Feature], held_out: Steps) -> MeanScore | None:
    """Features that the time budget left unsearched have no patterns to score."""
    scored = [
        feature
        for feature in features
        if feature.searched and feature.score and feature.score.firings >= LEAST_FIRINGS
    ]
    if not scored:
        return None
    totals = held_out.totals
    names = [field.name for field in fields(MeanScore)[2:]]
    return MeanScore(
        len(scored),
        float(
            totals[[feature.number for feature in scored]].sum()
            / np.delete(totals, [*held_out.behaviours, *held_out.concepts]).sum()
        ),
        **{name: float(np.mean([getattr(feature.score, name) for feature in scored])) for name in names},
    )


def pooled_score(features: Sequence[Feature], held_out: Steps) -> PooledScore | None:
    if not (chosen := sorted(features, key=lambda feature: -feature.rate)[:_POOLED_FEATURES]):
        return None
    active = np.stack([held_out.dense(feature.number) > 0 for feature in chosen])
    predicted_on = np.stack([held_out.index.predict(feature.patterns) > 0 for feature in chosen])
    if not active.any():
        return None
    hits = int((active & predicted_on).sum())
    precision, recall = hits / max(int(predicted_on.sum()), 1), hits / int(active.sum())
    return PooledScore(precision, recall, _f1(predicted_on, active), _f1(np.ones_like(active), active))
