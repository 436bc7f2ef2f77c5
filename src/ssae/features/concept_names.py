"""What each concept feature stands for: the level of its strong steps, typical ones, and a name.

A concept is active in many steps, mostly weakly, and only its strong steps are alike. Its level is the
activation that it reaches in three quarters of the steps in which it is the strongest concept. A concept that
is only ever the best of poor matches would get a low one, so no level is below that of all concepts together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssae.console import progress
from ssae.features.behaviour_names import FOLLOWS, question_dependence
from ssae.features.profiles import Profile
from ssae.store.explanations.label_checks import check_label
from ssae.store.explanations.naming import SharedName, cues, shared_name
from ssae.store.explanations.record import Concept, Example, Feature
from ssae.store.explanations.steps import Steps

TYPICAL_STEPS = 6
_LEVEL_QUANTILE = 0.25
_LEAST_MOVE_SHARE = 0.2
_SAME_FORMAT, _RARE_FORMAT = 0.8, 0.2
"""A concept follows layout if so many of its strong steps share a format that so few of all steps have."""


def strong_levels(steps: Steps) -> dict[int, float]:
    """Each concept's level."""
    if not steps.concepts:
        return {}
    values = steps.activations[:, steps.concepts.start : steps.concepts.stop].tocsr()
    largest, leader = values.max(1).toarray().ravel(), values.argmax(1).ravel()
    lowest = np.quantile(largest, _LEVEL_QUANTILE)
    levels = {}
    for place, number in enumerate(steps.concepts):
        led = largest[leader == place]
        level = max(np.quantile(led, _LEVEL_QUANTILE), lowest) if len(led) else lowest
        levels[number] = float(np.floor(100 * float(level)) / 100)
    return levels


def typical_rows(steps: Steps, rows: np.ndarray, count: int) -> np.ndarray:
    """Some of `rows`, which come strongest first: each from another question, and spread over their range."""
    drawn = np.random.default_rng(0).permutation(len(rows))
    places = np.sort(drawn[np.unique(steps.questions[rows[drawn]], return_index=True)[1]])
    spread = np.linspace(0, len(places) - 1, min(count, len(places))).round().astype(int)
    return rows[places[spread]]


def typical_examples(steps: Steps, number: int, level: float) -> tuple[Example, ...]:
    rows = typical_rows(steps, steps.strong_rows(number, level), TYPICAL_STEPS)
    return Profile(steps, number, ()).examples_at(rows)


def _follows(steps: Steps, number: int, rows: np.ndarray) -> tuple[str, ...]:
    follows, formats = [], steps.claims.formats
    if (question_dependence(steps.dense(number), steps.questions) or 0) > FOLLOWS:
        follows.append("topic")
    if len(rows) > 1 and any((formats[rows].mean(0) >= _SAME_FORMAT) & (steps.format_shares <= _RARE_FORMAT)):
        follows.append("layout")
    return tuple(follows)


def _concept(steps: Steps, number: int, level: float) -> Concept:
    rows = steps.strong_rows(number, level)
    counts = {move: int(makes_it[rows].sum()) for move, makes_it in steps.claims.moves.items()}
    shares = {move: round(count / max(len(rows), 1), 2) for move, count in counts.items()}
    commonest = sorted(shares, key=lambda move: -shares[move])
    return Concept(
        level=level,
        strong_rate=len(rows) / len(steps),
        questions=len(set(steps.questions[rows])),
        moves={move: shares[move] for move in commonest if shares[move] >= _LEAST_MOVE_SHARE},
        follows=_follows(steps, number, rows),
    )


def _claiming(feature: Feature, name: SharedName | None) -> Feature:
    assert feature.concept is not None
    _, claims, fit, usual_fit = name or ("", (), None, None)
    return replace(feature, concept=replace(feature.concept, claims=claims, fit=fit, usual_fit=usual_fit))


def with_cues(feature: Feature, steps: Steps) -> Feature:
    """A concept whose label a language model wrote, with the words by which that is checked on other data."""
    rows = steps.strong_rows(feature.number, feature.level)
    return _claiming(feature, cues(steps.claims, rows, steps.questions))


def _named(feature: Feature, fitted: Steps, held_out: Steps) -> Feature:
    """With the name that its strong steps share, unless the held-out ones contradict that."""
    name = shared_name(fitted.claims, fitted.strong_rows(feature.number, feature.level), fitted.questions)
    if name is None:
        return feature
    named = replace(_claiming(feature, name), label=name.text, label_source="rule-derived")
    check = check_label(named, held_out, threshold=0) if len(held_out) else None
    return feature if check and not check.holds else named


def name_concepts(
    features: Sequence[Feature], fitted: Steps, held_out: Steps, levels: Mapping[int, float]
) -> list[Feature]:
    """`features`, each live concept among them with its `concept`, its typical steps, and any name."""
    named = list(features)
    levels = {number: level for number, level in levels.items() if not features[number].dead}
    with progress("Naming concepts", len(levels)) as advance:
        for number, level in levels.items():
            activations = fitted.firings(number).activations
            strong = activations[activations >= level]
            feature = replace(
                features[number],
                concept=_concept(fitted, number, level),
                typical=float(np.median(strong)) if len(strong) else level,
                examples=typical_examples(fitted, number, level),
            )
            named[number] = _named(feature, fitted, held_out)
            advance(1)
    return named
