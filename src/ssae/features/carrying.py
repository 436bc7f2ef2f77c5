"""Explanations on other traces than they were made from, where a feature may fire on something else."""

from dataclasses import replace

import numpy as np

from ssae.features import taxonomy
from ssae.features.behaviour_names import typical_steps
from ssae.features.concept_names import typical_examples
from ssae.features.explain_config import ExplainConfig
from ssae.features.profiles import Profile, neighbours
from ssae.store.code_statistics import ALWAYS_ON_RATE
from ssae.store.explanations.label_checks import check_label
from ssae.store.explanations.record import Explanation, Feature
from ssae.store.explanations.steps import Steps
from ssae.store.selection import Selection

_LEAST_EXAMPLES = 4


def carried(known: Explanation, traces: Selection) -> Explanation:
    """`known` on other `traces`: with their rates, examples and neighbours, and its labels checked."""
    steps, threshold = Steps(traces.sample(ExplainConfig.max_steps)), known.summary.threshold
    # The patterns predict shares of the old maxima, so those stay the scale.
    steps.maxima = np.array([feature.maximum or np.inf for feature in known])
    companions, successors = neighbours(steps, threshold)

    def moved(feature: Feature) -> Feature:
        profile = Profile(steps, feature.number, feature.patterns_above(threshold))
        rate, concept = len(steps.firings(feature.number).rows) / len(steps), feature.concept
        if concept:
            strong = steps.strong_rows(feature.number, concept.level)
            questions = len(set(steps.questions[strong]))
            concept = replace(concept, strong_rate=len(strong) / len(steps), questions=questions)
        examples = (
            typical_examples(steps, feature.number, concept.level) if concept else profile.across_range()
        )
        old_examples = tuple(example for example in feature.examples if example not in examples)
        behaviour = feature.behaviour
        if behaviour and (typical := typical_steps(steps, feature.number, threshold * feature.maximum)):
            behaviour = replace(behaviour, typical_steps=typical)
        return replace(
            feature,
            behaviour=behaviour,
            concept=concept,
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
