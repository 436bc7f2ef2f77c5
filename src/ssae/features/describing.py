"""From mined patterns to the full account of each feature: scores, examples, label and category."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssae.console import log, progress
from ssae.features import model_labels, taxonomy
from ssae.features.behaviour_names import name_behaviours
from ssae.features.concept_names import name_concepts, with_cues
from ssae.features.explain_config import ExplainConfig
from ssae.features.profiles import Profile, neighbours
from ssae.features.scoring import LEXICAL_F1, score
from ssae.llm import LLM
from ssae.store.code_statistics import ALWAYS_ON_RATE
from ssae.store.explanations.naming import FEWEST_QUESTIONS, FITTING
from ssae.store.explanations.record import Example, Feature, LabelScore
from ssae.store.explanations.rule_labels import rule_label
from ssae.store.explanations.steps import Steps
from ssae.store.explanations.words import words_of

_SAMPLED_STEPS = 16

Samples = Mapping[int, Sequence[Example]]
"""For each live feature but the concepts, steps drawn at random from those where it is on."""


def describe(
    features: Sequence[Feature], fitted: Steps, held_out: Steps, threshold: float, levels: Mapping[int, float]
) -> tuple[list[Feature], Samples]:
    """Complete `features`, which have their group, any patterns and any built-in label, and label them.

    `levels` has the level of each concept.
    """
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
            patterns = feature.patterns_above(threshold)
            profile = Profile(fitted, number, patterns)
            feature = replace(
                feature,
                always_on=rate > ALWAYS_ON_RATE,
                rate=rate,
                maximum=maximum,
                histogram=profile.histogram(),
                companions=companions[number],
                successors=successors[number],
            )
            advance(1)
            if number in fitted.concepts:  # The rest is told of its strong steps.
                described[number] = feature
                continue
            words = words_of(fitted, on)
            label = feature.label or rule_label(feature.group, patterns, words.typical)
            samples[number] = profile.sample(threshold, _SAMPLED_STEPS)
            feature = replace(
                feature,
                typical=float(np.median(activations[on])),
                label=label,
                label_source="rule-derived" if label and not feature.label else feature.label_source,
                word=words.best,
                lexical=words.f1 >= LEXICAL_F1 and not feature.is_of_whole_steps,
                examples=profile.across_range(),
            )
            scored = None if feature.is_of_whole_steps else score(feature, held_out, threshold)
            described[number] = replace(feature, score=scored)
    described = name_behaviours(described, fitted, held_out, threshold)
    return name_concepts(described, fitted, held_out, levels), samples


def relabel(
    features: Sequence[Feature],
    samples: Samples,
    fitted: Steps,
    held_out: Steps,
    llm: LLM,
    config: ExplainConfig,
) -> list[Feature]:
    """`features` with the labels that `llm` writes, and their scores."""
    features = list(features)
    open_to_it = [number for number in samples if features[number].label_source != "built-in"]
    open_to_it += [
        each.number for each in features if each.concept and len(each.examples) >= FEWEST_QUESTIONS
    ]
    drawn = np.random.default_rng(0).permutation(open_to_it).tolist()
    chosen = sorted(sorted(drawn, key=lambda n: not features[n].is_behaviour)[: config.llm_features])
    labels = model_labels.write_labels(llm, [features[number] for number in chosen], samples)
    for number, label in labels.items():
        source = "model-labelled" if label else "unlabelled"
        features[number] = replace(features[number], label=label, label_source=source)  # type: ignore[arg-type]
        if features[number].concept:
            features[number] = with_cues(features[number], fitted)
    if unreadable := sum(label is None and number in samples for number, label in labels.items()):
        log.warning("Features left unlabelled, since the reply was no label of 3 to 6 words: %d.", unreadable)
    labelled = [features[number] for number in chosen]
    scores = model_labels.score_labels(llm, labelled, held_out, config.threshold, config.label_tests)
    return [_with_score(feature, scores.get(feature.number)) for feature in features]


def _with_score(feature: Feature, score: LabelScore | None) -> Feature:
    """A concept stays unnamed if its name does not tell its held-out strong steps from others."""
    if feature.concept and score and score.accuracy is not None and score.accuracy < FITTING:
        feature = replace(feature, label=None, label_source="unlabelled")
    return replace(feature, label_score=score)


def categorise(
    features: Sequence[Feature], samples: Samples, categories: taxonomy.Taxonomy, llm: LLM | None
) -> list[Feature]:
    """Labels are classified as they were made: by `llm` or by rule. The unlabelled are unclassified.

    The categories are kinds of content, so behaviours have none.
    """
    live = [feature for feature in features if not feature.dead and not feature.is_of_whole_steps]
    written, derived = (
        taxonomy.cluster([feature for feature in live if feature.label_source in sources])
        for sources in (["model-labelled"], ["rule-derived", "built-in"])
    )
    titles = taxonomy.classify_by_model(llm, categories, written) if llm else []
    for members in derived:
        examples = [example for feature in members for example in samples[feature.number]]
        titles.append(taxonomy.classify_by_rule(categories, examples))
    features = list(features)
    for feature in live:
        features[feature.number] = replace(feature, category=taxonomy.UNCLASSIFIED)
    for members, title in zip(written + derived, titles, strict=True):
        for feature in members:
            features[feature.number] = replace(feature, cluster=members[0].number, category=title)
    return features
