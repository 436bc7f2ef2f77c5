"""Whether a feature's label holds on other traces than it was found on, where it may fire on other things."""

import numpy as np
from scipy import special

from ssae.store.explanations.claims import Claims
from ssae.store.explanations.record import Feature, LabelCheck
from ssae.store.explanations.rule_labels import named_by
from ssae.store.explanations.steps import Steps
from ssae.store.explanations.words import typical_words, words_of

LEAST_FIRINGS = 10
"""A feature that is on in fewer steps is not scored."""
_LEAST_STEPS = 20
_BY_CHANCE = 0.05
"""A carried name fails only if a sound one would fit so few steps less often than this."""
_LEAST_PATTERN_F1 = 0.5
"""Patterns stand in for a label that a model wrote only if they predicted the feature this well."""


def strongest_rows(steps: Steps, number: int, bound: float) -> np.ndarray:
    """The steps in which a feature is above `bound` and the strongest behaviour, the strongest first.

    If they are fewer than 20, the strongest of its other steps above the bound make up the number.
    """
    rows, activations, _ = steps.firings(number)
    rows, activations = rows[activations > bound], activations[activations > bound]
    leads = steps.strongest_behaviours[rows] == number
    return rows[np.lexsort((-activations, ~leads))[: max(leads.sum(), _LEAST_STEPS)]]


def is_contradicted(feature: Feature, claims: Claims, step: int) -> bool:
    """Whether one step belies what rules claim of a behaviour or a concept. No name fits all its steps."""
    evidence = feature.behaviour or feature.concept
    if not evidence or feature.label_source != "rule-derived":
        return False
    return any(fits is not None and not fits[step] for fits in map(claims.fits, evidence.claims))


def _tested(
    feature: Feature, steps: Steps, rows: np.ndarray, fits: np.ndarray | None, needed: float
) -> LabelCheck | None:
    """Whether `fits` [steps] holds in the `needed` share of `rows`. None if too few steps tell."""
    if fits is None or not feature.label or not len(rows):
        return None
    step_share = float(fits[rows].mean())
    if step_share < needed and special.bdtr(fits[rows].sum(), len(rows), needed) > _BY_CHANCE:
        return None
    if step_share >= needed and len(rows) < LEAST_FIRINGS:
        return None
    return LabelCheck(
        label=feature.label,
        holds=step_share >= needed,
        activation_share=float(
            np.average(fits[rows], weights=steps.dense(feature.number)[rows].astype(float))
        ),
        step_share=step_share,
        usual_share=float(fits.mean()),
        steps=len(rows),
        words=() if feature.concept and step_share >= needed else tuple(typical_words(steps, rows)),
    )


def _check_name(feature: Feature, steps: Steps, threshold: float) -> LabelCheck | None:
    """Test the claims of a behaviour or a concept on other `steps`."""
    evidence = feature.behaviour or feature.concept
    if not evidence or not feature.label:
        return None
    if feature.concept:
        rows = steps.strong_rows(feature.number, feature.level)
    else:
        rows = strongest_rows(steps, feature.number, threshold * feature.maximum)
        # On few traces, steps in which other behaviours lead would make up the number, and fail a sound name.
        rows = rows[steps.strongest_behaviours[rows] == feature.number]
    if len(rows) < (1 if feature.concept else LEAST_FIRINGS):
        return None
    needed = ((evidence.fit or 0) + (evidence.usual_fit or 0)) / 2
    return _tested(feature, steps, rows, steps.claims.bearing_out(evidence.claims), needed)


def _check_by_weak_patterns(feature: Feature, steps: Steps, threshold: float) -> LabelCheck | None:
    """Patterns that miss many of a feature's steps should still match about as many of them as they did."""
    assert feature.score is not None
    rows = steps.strong_rows(feature.number, threshold * feature.maximum)
    fits = steps.index.predict(feature.patterns_above(threshold)) > 0
    needed = (feature.score.recall + float(fits.mean())) / 2
    return _tested(feature, steps, rows, fits, needed) if feature.score.recall > fits.mean() else None


def _fitting_steps(feature: Feature, steps: Steps, threshold: float) -> np.ndarray | None:
    """[steps]: whether each holds what the feature's label names. None if tokens cannot tell that."""
    patterns, words = feature.patterns_above(threshold), list[str]()
    if feature.label_source == "rule-derived":
        patterns, words = named_by(feature.label or "", patterns)
    elif not feature.score:
        return None
    if not patterns and not words:
        return None
    return np.any([steps.index.predict(patterns) > 0, *map(steps.index.with_word, words)], axis=0)


def check_label(
    feature: Feature, steps: Steps, threshold: float, least_step_share: float = 0
) -> LabelCheck | None:
    """Score a feature's label on `steps`. None if it is built in or cannot be scored, or never fires."""
    if feature.is_of_whole_steps:
        return _check_name(feature, steps, threshold)
    activations = steps.dense(feature.number)
    if not feature.label or feature.label_source == "built-in" or not activations.any():
        return None
    if feature.label_source != "rule-derived" and feature.score and feature.score.f1 < _LEAST_PATTERN_F1:
        return _check_by_weak_patterns(feature, steps, threshold)
    if (fits := _fitting_steps(feature, steps, threshold)) is None:
        return None
    active = activations > 0
    step_share, usual_share = float(fits[active].mean()), float(fits.mean())
    activation_share = float(np.average(fits, weights=activations.astype(np.float64)))
    return LabelCheck(
        label=feature.label,
        # Halfway from chance to a perfect fit, or a label that names a full stop would hold everywhere.
        holds=activation_share >= (1 + usual_share) / 2 and step_share >= least_step_share,
        activation_share=activation_share,
        step_share=step_share,
        usual_share=usual_share,
        steps=int(active.sum()),
        words=tuple(words_of(steps, activations > threshold * activations.max()).typical),
    )
