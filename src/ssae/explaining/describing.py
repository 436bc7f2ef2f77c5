"""From mined patterns to the full account of each feature: scores, examples, label and category."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssae.codes.statistics import ALWAYS_ON_RATE
from ssae.console import log, progress
from ssae.explaining import model_labels, taxonomy
from ssae.explaining.config import ExplainConfig
from ssae.explaining.mining import Mined
from ssae.explaining.profiles import Profile, neighbours
from ssae.explaining.results import Example, Feature
from ssae.explaining.rule_labels import rule_label
from ssae.explaining.scoring import LEXICAL_F1, score, words_of
from ssae.explaining.steps import Steps
from ssae.llm import LLM

_SAMPLE = 16

Samples = Mapping[int, Sequence[Example]]
"""For each live feature, steps drawn at random from those where it is on."""


def describe(
    mined: Mapping[int, Mined], fitted: Steps, held_out: Steps, threshold: float, roles: int
) -> tuple[list[Feature], Samples]:
    """Every feature, with a rule-derived label. The last `roles` of them are role features."""
    features = [
        Feature(number, number >= fitted.features - roles, dead=True) for number in range(fitted.features)
    ]
    (companions, successors), samples = neighbours(fitted, threshold), {}
    with progress("Describing features", len(mined)) as advance:
        for number, (patterns, searched) in mined.items():
            activations, maximum = fitted.dense(number), float(fitted.maxima[number])
            on, rate = activations / maximum > threshold, float((activations > 0).mean())
            strong = [pattern for pattern in patterns if pattern.activation > threshold]
            profile, (word, word_f1, words) = Profile(fitted, number, strong), words_of(fitted, on)
            label = rule_label(strong, words, features[number].role)
            samples[number] = profile.sample(threshold, _SAMPLE)
            features[number] = replace(
                features[number],
                dead=False,
                always_on=rate > ALWAYS_ON_RATE,
                rate=rate,
                maximum=maximum,
                typical=float(np.median(activations[on])),
                label=label,
                label_source="rule-derived" if label else "unlabelled",
                word=word,
                lexical=word_f1 >= LEXICAL_F1,
                patterns=tuple(patterns),
                searched=searched,
                score=score(held_out, number, patterns, word, maximum, threshold) if len(held_out) else None,
                examples=profile.across_range(),
                histogram=profile.histogram(),
                companions=companions[number],
                successors=successors[number],
            )
            advance(1)
    return features, samples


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
