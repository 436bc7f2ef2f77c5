"""Traces as the page shows them, and which of a store's it shows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np

from ssae.console import progress
from ssae.explorer.results import Results
from ssae.explorer.text import rich, rich_answer
from ssae.model.context import Context
from ssae.probing.checking import Checked, checked_trace
from ssae.store.inputs import Inputs
from ssae.store.schema import StoredTrace
from ssae.traces import Trace

Shown = dict[str, Any]

_MOST_FEATURES = 64
_FIELD_LETTERS = 200
_DECODED_AT_ONCE, _DECODED_TOKENS = 48, 96


def sample(results: Results, most_steps: int) -> list[int]:
    """The numbers of traces with up to `most_steps` steps in all, or of one trace if all are longer.

    Half are a random sample that begins with the validation questions. The others hold the strongest steps of
    features, so that those link to a trace.
    """
    traces, ids = results.traces, results.traces.ids
    order = traces.hashes.argsort(kind="stable")
    order = order[traces.lengths[order] <= most_steps]
    drawn = order[traces.lengths[order].cumsum() <= most_steps].tolist()
    rates = {
        feature.examples[0].trace_id: feature.rate for feature in results.explanation if feature.examples
    }
    holding = sorted((row for row, name in enumerate(ids) if name in rates), key=lambda row: -rates[ids[row]])
    half, chosen, room = (len(drawn) + 1) // 2, [], most_steps
    for row in dict.fromkeys((*drawn[:half], *holding, *drawn[half:])):
        if traces.lengths[row] <= room:
            chosen.append(row)
            room -= traces.lengths[row]
    return traces.numbers[chosen or [0]].tolist()


def heading(trace: Trace) -> Shown:
    """What the list of traces needs."""
    fields = {
        name: str(value)[:_FIELD_LETTERS]
        for name, value in trace.metadata.items()
        if isinstance(value, str | int | float)
    }
    shown = {
        name: getattr(trace, name) for name in ("id", "question", "answer", "gold", "correct", "cut_off")
    }
    shown |= {"rich_answer": rich_answer(trace.answer), "rich_gold": rich_answer(trace.gold)}
    return shown | {"rich": rich(trace.question), "length": len(trace.steps), "fields": fields}


def _steps(stored: StoredTrace, checked: Checked | None) -> Iterator[Shown]:
    tokens, features, values, triggers = stored.tokens, stored.features, stored.values, stored.triggers
    for number, step in enumerate(stored.trace.steps):
        shown = {
            "text": step.text,
            "rich": None if isinstance(pieces := rich(step.text), str) else pieces,
            "thinking": step.thinking,
            "label": step.label,
            "tokens": tokens[number],
            "active": len(features[number]),
            "features": features[number][:_MOST_FEATURES].tolist(),
            "values": [round(value, 3) for value in values[number][:_MOST_FEATURES].tolist()],
            "triggers": triggers and triggers[number][:_MOST_FEATURES].tolist(),
        }
        if checked:
            score, reasons = checked.step_scores[number], checked.steps[number]
            shown["score"] = score and round(score, 3)
            shown["false_calculations"] = reasons.false_calculations
            shown["reasons"] = asdict(reasons) if number == checked.first_error else None
        yield shown


def encoded(
    results: Results, inputs: Inputs, numbers: Collection[int] | None = None
) -> Iterator[StoredTrace]:
    """Traces with all that `shown_trace` needs. The model is run only for what no store holds."""
    return inputs.encoded(numbers, logprobs=results.checker is not None)


def shown_trace(results: Results, stored: StoredTrace) -> Shown:
    checked = checked_trace(stored, results.checker, None) if results.checker else None
    steps = list(_steps(stored, checked))
    return heading(stored.trace) | {"steps": steps, "first_error": checked and checked.first_error}


def reconstructions(inputs: Inputs, traces: Sequence[StoredTrace], count: int) -> list[str]:
    """The first `count` steps of `traces`, decoded from their codes. Only this needs the model."""
    places = list(islice(((stored, n) for stored in traces for n in range(len(stored.trace.steps))), count))
    texts: list[str] = []
    with progress("Decoding", len(places)) as advance:
        for first in range(0, len(places), _DECODED_AT_ONCE):
            batch = places[first : first + _DECODED_AT_ONCE]
            contexts = [Context.before(stored.trace, n) for stored, n in batch]
            codes = np.concatenate([stored.codes[[n]].toarray() for stored, n in batch])
            longest = max(len(stored.tokens[n]) for stored, n in batch)
            texts += inputs.model.decode(contexts, codes, max_tokens=min(2 * longest, _DECODED_TOKENS))
            advance(len(batch))
    return texts
