"""Traces as the page shows them, and which of a store's it shows."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import torch

from ssae.console import progress
from ssae.explorer.results import RunResults
from ssae.explorer.text import rich, rich_answer
from ssae.model.encoded import Context, EncodedTrace
from ssae.probing.checking import Checked, checked_trace
from ssae.store.corpus import question_rank
from ssae.store.inputs import Inputs
from ssae.store.states import StateSource
from ssae.traces import Trace

Shown = dict[str, Any]

_MOST_FEATURES = 64
_FIELD_LETTERS = 200
_DECODED_AT_ONCE, _DECODED_TOKENS = 48, 96


def sample(results: RunResults, most_steps: int) -> dict[int, Trace]:
    """By number. Half are a random sample that begins with the validation questions. The others hold the
    strongest steps of features, so that those link to a trace."""
    strongest = {own.examples[0].trace_id: own.rate for own in results.explanation if own.examples}
    lowest: list[tuple[float, int, Trace]] = []
    holding, too_long, steps = [], dict[int, Trace](), 0
    for number, trace in results.store.traces():
        if len(trace.steps) > most_steps:
            too_long = too_long or {number: trace}
            continue
        if trace.id in strongest:
            holding.append((number, trace))
        heapq.heappush(lowest, (-question_rank(trace.question), -number, trace))
        steps += len(trace.steps)
        while steps > most_steps:
            steps -= len(heapq.heappop(lowest)[2].steps)
    drawn = [(-number, trace) for _, number, trace in sorted(lowest, reverse=True)]
    holding.sort(key=lambda own: -strongest[own[1].id])
    half = (len(drawn) + 1) // 2
    chosen, steps = dict[int, Trace](), 0
    for number, trace in (*drawn[:half], *holding, *drawn[half:]):
        if number not in chosen and steps + len(trace.steps) <= most_steps:
            chosen[number], steps = trace, steps + len(trace.steps)
    return chosen or too_long


def heading(trace: Trace) -> Shown:
    """What the list of traces needs."""
    fields = {
        name: str(value)[:_FIELD_LETTERS]
        for name, value in trace.metadata.items()
        if isinstance(value, str | int | float)
    }
    shown = {name: getattr(trace, name) for name in ("id", "question", "answer", "gold", "correct")}
    shown |= {"rich_answer": rich_answer(trace.answer), "rich_gold": rich_answer(trace.gold)}
    return shown | {"rich": rich(trace.question), "length": len(trace.steps), "fields": fields}


def _steps(encoded: EncodedTrace, checked: Checked | None) -> Iterator[Shown]:
    for number, (step, code) in enumerate(zip(encoded.trace.steps, encoded.codes, strict=True)):
        values, features = code.topk(min(int((code > 0).sum()), _MOST_FEATURES))
        shown = {
            "text": step.text,
            "rich": None if isinstance(pieces := rich(step.text), str) else pieces,
            "thinking": step.thinking,
            "label": step.label,
            "tokens": encoded.tokens[number],
            "active": int((code > 0).sum()),
            "features": features.tolist(),
            "values": [round(value, 3) for value in values.tolist()],
            "triggers": None if encoded.triggers is None else encoded.triggers[number, features].tolist(),
        }
        if checked:
            shown |= {"score": round(checked.step_scores[number], 3)}
            shown |= {"false_calculations": checked.steps[number].false_calculations}
            shown |= {"reasons": asdict(checked.steps[number]) if number == checked.first_error else None}
        yield shown


def shown_traces(
    results: RunResults, traces: Sequence[Trace], decoded_steps: int, states: StateSource | None = None
) -> list[Shown]:
    """The first `decoded_steps` steps come with their reconstructions."""
    shown, wanted = [], list[tuple[Shown, Context, torch.Tensor]]()
    for stored in Inputs.read_by(states or results.states, traces).encoded(logprobs=True):
        if not stored.trace.steps:
            continue
        encoded = results.model.encode(stored.trace)
        checked = checked_trace(stored, results.checker, results.explanation) if results.checker else None
        steps = list(_steps(encoded, checked))
        shown.append(
            heading(encoded.trace) | {"steps": steps, "first_error": checked and checked.first_error}
        )
        if (room := decoded_steps - len(wanted)) > 0:
            wanted += zip(steps[:room], encoded.contexts, encoded.codes, strict=False)
    for (step, *_), text in zip(wanted, _decoded(results, wanted), strict=True):
        step["reconstruction"] = rich(text)
    return shown


def _decoded(results: RunResults, wanted: Sequence[tuple[Shown, Context, torch.Tensor]]) -> Iterable[str]:
    with progress("Decoding", len(wanted)) as advance:
        for first in range(0, len(wanted), _DECODED_AT_ONCE):
            steps, contexts, codes = zip(*wanted[first : first + _DECODED_AT_ONCE], strict=True)
            most = min(2 * max(len(step["tokens"]) for step in steps), _DECODED_TOKENS)
            yield from results.model.decode(contexts, torch.stack(codes), max_tokens=most)
            advance(len(steps))
