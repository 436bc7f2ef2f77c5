"""Explanations on other traces than they were made from, where a feature may fire on something else."""

from dataclasses import replace

import numpy as np

from ssae.features import taxonomy
from ssae.features.behaviour_names import check_name, typical_steps
from ssae.features.explain_config import ExplainConfig
from ssae.features.explanation import Explanation, Feature, LabelCheck
from ssae.features.profiles import Profile, neighbours
from ssae.features.rule_labels import named_by
from ssae.features.scoring import words_of
from ssae.features.steps import Selection, Steps
from ssae.store.code_statistics import ALWAYS_ON_RATE

_LEAST_EXAMPLES = 4
_LEAST_PATTERN_F1 = 0.5
"""Patterns stand in for a label that a model wrote only if they predicted the feature this well."""


def _fitting_steps(feature: Feature, steps: Steps, threshold: float) -> np.ndarray | None:
    """[steps]: whether each holds what the feature's label names. None if tokens cannot tell that."""
    patterns, words = feature.patterns_above(threshold), list[str]()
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
    """Score a feature's label on `steps`. None if it is built in or cannot be scored, or never fires."""
    if feature.is_behaviour:
        return check_name(feature, steps, threshold)
    activations = steps.dense(feature.number)
    if not feature.label or feature.label_source == "built-in" or not activations.any():
        return None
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


def carried(known: Explanation, traces: Selection) -> Explanation:
    """`known` on other `traces`: with their rates, examples and neighbours, and its labels checked."""
    steps, threshold = Steps(traces.sample(ExplainConfig.max_steps)), known.summary.threshold
    # The patterns predict shares of the old maxima, so those stay the scale.
    steps.maxima = np.array([feature.maximum or np.inf for feature in known])
    companions, successors = neighbours(steps, threshold)

    def moved(feature: Feature) -> Feature:
        profile = Profile(steps, feature.number, feature.patterns_above(threshold))
        rate, examples = len(steps.firings(feature.number).rows) / len(steps), profile.across_range()
        old_examples = tuple(example for example in feature.examples if example not in examples)
        behaviour = feature.behaviour
        if behaviour and (typical := typical_steps(steps, feature.number, threshold * feature.maximum)):
            behaviour = replace(behaviour, typical_steps=typical)
        return replace(
            feature,
            behaviour=behaviour,
            rate=rate,
            always_on=feature.always_on and rate > ALWAYS_ON_RATE,
            examples=examples + old_examples[: max(_LEAST_EXAMPLES - len(examples), 0)],
            histogram=profile.histogram(),
            companions=companions[feature.number],
            successors=successors[feature.number],
            label_check=check_label(feature, steps, threshold),
        )

    features = tuple(feature if feature.dead else moved(feature) for feature in known)
    live = [feature.as_shown() for feature in features if not feature.dead]
    shares = taxonomy.shares([share.category for share in known.summary.taxonomy], live, steps.totals)
    return replace(
        known,
        data=traces.store.info.data,
        settings={"made_from": known.data} | known.settings,
        summary=replace(known.summary, always_on=sum(feature.always_on for feature in live), taxonomy=shares),
        features=features,
    )
