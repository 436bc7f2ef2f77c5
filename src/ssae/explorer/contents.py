"""Results as the data of the page, apart from the traces."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ssae._version import __version__
from ssae.explorer.explorer_config import PageConfig
from ssae.explorer.findings import findings
from ssae.explorer.results import Results
from ssae.explorer.text import rich, with_mark
from ssae.figures import rendered
from ssae.store.explanations.record import Example, Feature
from ssae.traces import Trace

_LETTERS = 300


def _is_step_of(example: Example, trace: Trace) -> bool:
    """In the native layout an example quotes its step as it was written, such as with "Step 2:" before it."""
    if example.step >= len(trace.steps):
        return False
    text, quoted = trace.steps[example.step].text, example.before + example.trigger + example.after
    return text == quoted or (text in quoted and quoted in trace.text)


def _places(results: Results) -> dict[Example, dict[str, Any]]:
    """Where the store has each example, and what comes before it. Some may be steps of other data."""
    wanted, found = defaultdict(list), {}
    for feature in results.explanation:
        for example in feature.examples + (feature.behaviour.typical_steps if feature.behaviour else ()):
            wanted[example.trace_id].append(example)
    numbers = results.traces.numbers[[name in wanted for name in results.traces.ids]].tolist()
    for number, trace in results.store.traces(numbers):
        for example in wanted[trace.id]:
            if _is_step_of(example, trace):
                earlier = rich(trace.steps[example.step - 1].text, _LETTERS) if example.step else None
                found[example] = {
                    "trace": number,
                    "question": rich(trace.question, _LETTERS),
                    "earlier": earlier,
                }
    return found


def _feature(feature: Feature, places: dict[Example, dict[str, Any]]) -> dict[str, Any]:
    def shown(examples: Sequence[Example]) -> list[dict[str, Any]]:
        return [
            {"id": example.trace_id, "step": example.step, "activation": example.activation}
            | {"text": with_mark(example.before, example.trigger, example.after, _LETTERS)}
            | places.get(example, {})
            for example in examples
        ]

    found: dict[str, Any] = asdict(feature) | {"examples": shown(feature.examples)}
    if feature.behaviour:
        found["behaviour"]["typical_steps"] = shown(feature.behaviour.typical_steps)
    return found


def contents(results: Results, config: PageConfig) -> dict[str, Any]:
    places, run, voting = _places(results), results.run, results.voting
    return {
        "version": __version__,
        "name": results.folder.resolve().name,
        "config": results.model_record["model"],
        "training": results.model_record["provenance"].get("summary"),
        "store": asdict(results.store.info) | {"model_source": None},  # A path is not for mailing.
        "evaluation": run and run.evaluation and asdict(run.evaluation),
        "evaluated_on": run and run.evaluated_on,
        "summary": asdict(results.explanation.summary),
        "labels_came_with_model": results.explanation.is_carried,
        "features": [_feature(feature.as_shown(), places) for feature in results.explanation],
        "probing": results.probing and asdict(results.probing),
        "checker": results.checker and results.checker.labels,
        "voting": voting
        and {
            "questions": len(voting),
            "changed": sum(vote.answer != vote.majority_answer for vote in voting),
            "notes": voting.notes,
            "accuracy": voting.accuracy and asdict(voting.accuracy),
        },
        "legend": results.legend and asdict(results.legend),
        "decodes": results.decodes,
        **findings(results, config),
        "figures": {
            name: base64.b64encode(rendered(figure)).decode() for name, figure in results.figures.items()
        },
    }
