"""Whether labels that were found on some traces hold on others, where features may fire on other things."""

from dataclasses import replace

import numpy as np

from ssae.explaining.results import Explanation, Feature, LabelCheck
from ssae.explaining.rule_labels import named_by
from ssae.explaining.scoring import words_of
from ssae.explaining.steps import Steps

CHECKED_STEPS = 20_000
"""Of more steps than this, labels are checked on a sample of questions, which bounds memory."""
_LEAST_PATTERN_F1 = 0.5
"""Patterns stand in for a label that a model wrote only if they predicted the feature this well."""


def _fitting_steps(feature: Feature, steps: Steps, threshold: float) -> np.ndarray | None:
    """[steps]: whether each holds what the feature's label names. None if tokens cannot tell that."""
    patterns = [pattern for pattern in feature.patterns if pattern.activation > threshold]
    words: list[str] = []
    if feature.label_source == "rule-derived":
        patterns, words = named_by(feature.label or "", patterns)
    elif not feature.score or feature.score.f1 < _LEAST_PATTERN_F1:
        return None
    if not patterns and not words:
        return None
    return np.any([steps.index.predict(patterns) > 0, *map(steps.index.with_word, words)], axis=0)


def check_label(
    feature: Feature, steps: Steps, threshold: float, least_step_share: float = 0
) -> LabelCheck | None:
    """Score a feature's label on `steps`. None if the label cannot be scored, or it never fires there."""
    activations = steps.dense(feature.number)
    if not feature.label or not activations.any():
        return None
    if (fits := _fitting_steps(feature, steps, threshold)) is None:
        return None
    active, usual_share = activations > 0, float(fits.mean())
    activation_share = float(np.average(fits, weights=activations.astype(np.float64)))
    step_share = float(fits[active].mean())
    return LabelCheck(
        label=feature.label,
        # Halfway from chance to a perfect fit, or a label that names a full stop would hold everywhere.
        holds=activation_share >= (1 + usual_share) / 2 and step_share >= least_step_share,
        activation_share=activation_share,
        step_share=step_share,
        usual_share=usual_share,
        steps=int(active.sum()),
        words=tuple(words_of(steps, activations > threshold * activations.max())[2]),
    )


def with_checked_labels(explanation: Explanation, steps: Steps) -> Explanation:
    """`explanation` with each feature's `label_check` made on `steps`."""
    threshold = explanation.summary.threshold
    features = (
        replace(feature, label_check=check_label(feature, steps, threshold)) for feature in explanation
    )
    return replace(explanation, features=tuple(features))
