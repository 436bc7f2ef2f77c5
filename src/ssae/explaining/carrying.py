"""An explanation that came with a model, on other traces than it was made from."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ssae.codes.statistics import ALWAYS_ON_RATE
from ssae.explaining.job import begin_explanation, store_for
from ssae.explaining.label_checks import check_label
from ssae.explaining.profiles import Profile, neighbours
from ssae.explaining.results import Explanation, Feature
from ssae.explaining.steps import Steps
from ssae.store.inputs import Inputs

_LEAST_EXAMPLES = 4


def carry_over(known: Explanation, inputs: Inputs, folder: Path) -> Explanation:
    """Labels, patterns and their scores stay. How often and where a feature fires is taken from `inputs`."""
    begin_explanation(inputs, folder)
    steps = Steps(store := store_for(inputs, folder), np.arange(store.info.traces))
    steps.maxima = np.array([own.maximum or np.inf for own in known])
    threshold = known.summary.threshold
    companions, successors = neighbours(steps, threshold)

    def carried(own: Feature) -> Feature:
        profile = Profile(steps, own.number, [one for one in own.patterns if one.activation > threshold])
        rate, examples = len(steps.firings(own.number).rows) / len(steps), profile.across_range()
        return replace(
            own,
            rate=rate,
            always_on=own.always_on and rate > ALWAYS_ON_RATE,
            examples=examples + own.examples[: max(_LEAST_EXAMPLES - len(examples), 0)],
            histogram=profile.histogram(),
            companions=companions[own.number],
            successors=successors[own.number],
            label_check=check_label(own, steps, threshold),
        )

    features = [own if own.dead else carried(own) for own in known]
    totals = steps.activations.sum(0, dtype=np.float64) * [not own.dead for own in known]

    def share(category: str) -> float:
        return float(
            totals[[own.as_shown().category == category for own in features]].sum() / (totals.sum() or 1)
        )

    taxonomy = tuple(replace(own, activation_share=share(own.category)) for own in known.summary.taxonomy)
    explanation = replace(
        known,
        data=inputs.corpus.digest,
        settings=known.settings | {"made_from": known.settings.get("made_from", known.data)},
        summary=replace(known.summary, always_on=sum(own.always_on for own in features), taxonomy=taxonomy),
        features=tuple(features),
    )
    explanation.save(folder)
    return explanation
