"""Results as the data of the page, apart from the traces."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ssae._version import __version__
from ssae.analysis.discovery.record import Discovery, stored_discoveries
from ssae.explorer.explorer_config import PageConfig
from ssae.explorer.findings import findings
from ssae.explorer.occurrences import Occurrences
from ssae.explorer.results import Results
from ssae.explorer.text import shown_text
from ssae.figures import rendered
from ssae.store.explanations.record import Feature

_EXAMPLE_KINDS = ("strongest", "typical_steps", "random")
_STEP_LETTERS, _CONTEXT_LETTERS = 600, 200

Place = tuple[int, int]
"""A trace's number and a step."""


def _rows_at(results: Results, places: set[Place], columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    if not places:
        return
    keys = np.sort([trace << 32 | step for trace, step in places])
    for table in results.store.tables(["trace", "step", *columns], {trace for trace, _ in places}):
        found = table["trace"].to_numpy() << 32 | table["step"].to_numpy()
        yield from table.filter(keys.take(keys.searchsorted(found), mode="clip") == found).to_pylist()


def _trigger_span(row: dict[str, Any], feature: int) -> tuple[int, ...]:
    """Where in a step's text the token lies that set a feature off. Empty if that is not known."""
    tokens, triggers = row["tokens"], row["triggers"]
    trigger = triggers[row["features"].index(feature)] if triggers else -1
    # In the native layout the tokens are of the step as it was written, such as with "Step 2:" before it.
    if trigger < 0 or (offset := "".join(tokens).find(row["text"])) < 0:
        return ()
    start = sum(map(len, tokens[:trigger])) - offset
    return max(start, 0), max(start + len(tokens[trigger]), 0)


def _feature(feature: Feature, here: Occurrences, rows: dict[Place, dict[str, Any]]) -> dict[str, Any]:
    """What the explanation says of a feature, with this store's counts and steps in place of its own.

    A step is [trace, step, activation], and then the start and the end of the token that set the feature off.
    """
    behaviour = feature.behaviour and replace(feature.behaviour, typical_steps=())
    shown: dict[str, Any] = vars(feature) | {"behaviour": behaviour, "dead": not here.steps} | vars(here)
    del shown["examples"], shown["typical"]
    for kind in _EXAMPLE_KINDS:
        shown[kind] = [
            step if feature.is_of_whole_steps else step + _trigger_span(rows[step[:2]], feature.number)
            for step in shown[kind]
        ]
    return shown


def _features(results: Results) -> list[dict[str, Any]]:
    pairs = list(zip(results.shown_labels, results.occurrences, strict=True))
    of_tokens = (here for feature, here in pairs if not feature.is_of_whole_steps)
    places = {step[:2] for here in of_tokens for kind in _EXAMPLE_KINDS for step in getattr(here, kind)}
    found = _rows_at(results, places, ["text", "tokens", "features", "triggers"])
    rows = {(row["trace"], row["step"]): row for row in found}
    threshold = results.explanation.summary.threshold
    # A behaviour's name was found on the steps in which it is above this activation.
    return [
        _feature(feature, here, rows)
        | {"named_from": threshold * feature.maximum if feature.behaviour else 0}
        for feature, here in pairs
    ]


def quotes(results: Results, data: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """The features' steps, and the step before each, of the traces whose text `data` lacks."""
    held = {trace["number"] for trace in data["traces"] if "steps" in trace}
    examples = (step for feature in data["features"] for kind in _EXAMPLE_KINDS for step in feature[kind])
    places = {(trace, step) for trace, step, *_ in examples if trace not in held}
    earlier = {(trace, step - 1) for trace, step in places if step}
    found: dict[int, dict[str, Any]] = defaultdict(lambda: {"steps": {}})
    for row in _rows_at(results, places | earlier, ["trace_id", "question", "text"]):
        trace, is_example = found[row["trace"]], (row["trace"], row["step"]) in places
        if "id" not in trace:
            question = shown_text(row["question"], _CONTEXT_LETTERS)
            trace |= {"id": row["trace_id"], "question": question["text"], "rich": question.get("rich")}
        text = row["text"]
        if not is_example and len(text) > _CONTEXT_LETTERS:
            text = "…" + text[-_CONTEXT_LETTERS:]
        trace["steps"][row["step"]] = shown_text(text, _STEP_LETTERS)
    return found


def _discovery(found: Discovery) -> dict[str, Any]:
    features = [replace(feature, steps=()) for feature in found.features]
    return vars(found) | {"headline": found.headline, "features": features}


def contents(results: Results, config: PageConfig) -> dict[str, Any]:
    run, voting = results.run, results.voting
    return {
        "version": __version__,
        "name": results.folder.resolve().name,
        "model_name": results.bundled_name,
        "config": results.model_record["model"],
        "training": results.model_record["provenance"].get("summary"),
        "store": replace(results.store.info, model_source=None),  # A path is not for mailing.
        "evaluation": run and run.evaluation,
        "evaluated_on": run and run.evaluated_on,
        "summary": results.explanation.summary,
        "labels_came_with_model": results.explanation.is_carried,
        "features": _features(results),
        "probing": results.probing,
        "checker": results.checker and results.checker.labels,
        "voting": voting
        and {
            "questions": len(voting),
            "changed": sum(vote.answer != vote.majority_answer for vote in voting),
            "notes": voting.notes,
            "accuracy": voting.accuracy,
        },
        "settling": results.settling and {"llm": results.settling.llm, "findings": results.settling.findings},
        "legend": results.legend,
        "decodes": results.decodes,
        "discoveries": list(map(_discovery, stored_discoveries(results.inputs.given_store or results.store))),
        **findings(results, config),
        "figures": {
            name: base64.b64encode(rendered(figure)).decode() for name, figure in results.figures.items()
        },
    }
