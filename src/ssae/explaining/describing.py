"""From mined patterns to the full account of each feature: scores, examples, label and category."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssae.codes.statistics import ALWAYS_ON_RATE
from ssae.console import log, progress
from ssae.explaining import model_labels, taxonomy
from ssae.explaining.config import ExplainConfig
from ssae.explaining.profiles import Profile, neighbours
from ssae.explaining.results import Example, Feature
from ssae.explaining.rule_labels import rule_label
from ssae.explaining.scoring import LEXICAL_F1, score, words_of
from ssae.explaining.steps import Steps
from ssae.llm import LLM

_SAMPLED_STEPS = 16

Samples = Mapping[int, Sequence[Example]]
"""For each live feature, steps drawn at random from those where it is on."""


def describe(
    features: Sequence[Feature], fitted: Steps, held_out: Steps, threshold: float
) -> tuple[list[Feature], Samples]:
    """Complete `features`, which have their group and any patterns so far, and label them by rule."""
    companions, successors = neighbours(fitted, threshold)
    described, samples = [replace(feature, dead=True) for feature in features], {}
    live = np.flatnonzero(fitted.maxima).tolist()
    with progress("Describing features", len(live)) as advance:
        for number in live:
            feature, activations, maximum = (
                features[number],
                fitted.dense(number),
                float(fitted.maxima[number]),
            )
            on, rate = activations / maximum > threshold, float((activations > 0).mean())
            patterns, words = feature.patterns_above(threshold), words_of(fitted, on)
            profile = Profile(fitted, number, patterns)
            label = rule_label(feature.group, patterns, words.typical)
            samples[number] = profile.sample(threshold, _SAMPLED_STEPS)
            feature = replace(
                feature,
                always_on=rate > ALWAYS_ON_RATE,
                rate=rate,
                maximum=maximum,
                typical=float(np.median(activations[on])),
                label=label,
                label_source="rule-derived" if label else "unlabelled",
                word=words.best,
                lexical=words.f1 >= LEXICAL_F1,
                examples=profile.across_range(),
                histogram=profile.histogram(),
                companions=companions[number],
                successors=successors[number],
            )
            described[number] = replace(feature, score=score(feature, held_out, threshold))
            advance(1)
    return described, samples


def relabel(
    features: Sequence[Feature], samples: Samples, held_out: Steps, llm: LLM, config: ExplainConfig
) -> list[Feature]:
    """`features` with the labels that `llm` writes, and their scores."""
    features = list(features)
    chosen = np.sort(np.random.default_rng(0).permutation(list(samples))[: config.llm_features]).tolist()
    labels = model_labels.write_labels(llm, [features[number] for number in chosen], samples)
    for number, label in labels.items():
        source = "model-labelled" if label else "unlabelled"
        features[number] = replace(features[number], label=label, label_source=source)  # type: ignore[arg-type]
    if unreadable := list(labels.values()).count(None):
        log.warning("Features left unlabelled, since the reply was no label of 3 to 6 words: %d.", unreadable)
    labelled = [features[number] for number in chosen]
    scores = model_labels.score_labels(llm, labelled, held_out, config.threshold, config.label_tests)
    return [replace(feature, label_score=scores.get(feature.number)) for feature in features]


def categorise(
    features: Sequence[Feature], samples: Samples, categories: taxonomy.Taxonomy, llm: LLM | None
) -> list[Feature]:
    """Labels are classified as they were made: by `llm` or by rule. The unlabelled are unclassified."""
    written, derived = (
        taxonomy.cluster([feature for feature in features if feature.label_source == source])
        for source in ("model-labelled", "rule-derived")
    )
    titles = taxonomy.classify_by_model(llm, categories, written) if llm else []
    for members in derived:
        examples = [example for feature in members for example in samples[feature.number]]
        titles.append(taxonomy.classify_by_rule(categories, examples))
    features = [
        feature if feature.dead else replace(feature, category=taxonomy.UNCLASSIFIED) for feature in features
    ]
    for members, title in zip(written + derived, titles, strict=True):
        for feature in members:
            features[feature.number] = replace(feature, cluster=members[0].number, category=title)
    return features
