"""A run's results as the data of the page, apart from its traces."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ssae._version import __version__
from ssae.explaining.comparison import Comparison, compare_stored
from ssae.explaining.results import Example, Feature
from ssae.explorer.results import RunResults
from ssae.explorer.text import rich, with_mark
from ssae.figures import rendered

_LETTERS = 300
_LEAST_TO_COMPARE = 10


def _places(results: RunResults) -> dict[Example, dict[str, Any]]:
    """Where the store has each example, and what comes before it. The explanation may be of other data."""
    wanted, found = defaultdict(list), {}
    for feature in results.explanation:
        for example in feature.examples:
            wanted[example.trace_id].append(example)
    for number, trace in results.store.traces():
        for own in wanted.get(trace.id, ()):
            texts = [step.text for step in trace.steps[: own.step + 1]]
            if texts[own.step :] == [own.before + own.trigger + own.after]:
                earlier = rich(texts[-2], _LETTERS) if own.step else None
                found[own] = {"trace": number, "question": rich(trace.question, _LETTERS), "earlier": earlier}
    return found


def _feature(feature: Feature, places: dict[Example, dict[str, Any]]) -> dict[str, Any]:
    examples = [
        {"id": own.trace_id, "step": own.step, "activation": own.activation}
        | {"text": with_mark(own.before, own.trigger, own.after, _LETTERS)}
        | places.get(own, {})
        for own in feature.examples
    ]
    return asdict(feature) | {"examples": examples}


def _comparison(results: RunResults, by: str | None, groups: Sequence[Any] | None) -> Comparison | None:
    """By default, of right and wrong traces, if there are some of each."""
    if by is None:
        counts = Counter(trace.correct for _, trace in results.store.traces())
        if min(counts[True], counts[False]) < _LEAST_TO_COMPARE:
            return None
    return compare_stored(results.store, by or "correct", groups, results.explanation)


def contents(results: RunResults, by: str | None, groups: Sequence[Any] | None) -> dict[str, Any]:
    comparison, places, voting = _comparison(results, by, groups), _places(results), results.voting
    changed = sum(own.answer != own.majority_answer for own in voting or ())
    return {
        "version": __version__,
        "name": results.folder.resolve().name,
        "config": asdict(results.model.config),
        "training": results.model.provenance.get("summary"),
        "store": asdict(results.store.info),
        "evaluation": asdict(results.evaluation),
        "evaluated_on": results.evaluated_on,
        "summary": asdict(results.explanation.summary),
        "labels_came_with_model": results.explanation.is_carried,
        "features": [_feature(own.as_shown(), places) for own in results.explanation],
        "probing": results.probing and asdict(results.probing),
        "checker": results.checker and results.checker.labels,
        "voting": voting
        and {
            "questions": len(voting),
            "changed": changed,
            "accuracy": voting.accuracy and asdict(voting.accuracy),
        },
        "comparison": comparison and asdict(comparison) | {"by": by or "correct"},
        "figures": {name: base64.b64encode(rendered(own)).decode() for name, own in results.figures.items()},
    }
