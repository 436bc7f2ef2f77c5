"""Traces as the page shows them, and which of a store's it shows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ssae.backbone.context import Context
from ssae.checking.check import Checked, checked_trace
from ssae.console import log, progress
from ssae.explorer.occurrences import rounded
from ssae.explorer.results import Results
from ssae.explorer.text import rich, rich_answer, shown_text
from ssae.moves.ribbon import Ribbon
from ssae.store.inputs import Inputs
from ssae.store.lazy_model import ModelGoneError
from ssae.store.schema import StoredTrace
from ssae.store.sets import as_text, fields_of
from ssae.store.settled import ANSWER, FLIPPED, PROBABILITY
from ssae.traces import Message, Step, Trace

Shown = dict[str, Any]

_MOST_FEATURES = 128
_BRIEF_BEHAVIOURS, _BRIEF_DRIVERS = 3, 3
"""Of a step that is shown without all its features."""
_CONTEXT_LETTERS, _BRIEF_CONTEXT_LETTERS = 4_000, 300
"""Of each thing that a tool or the user said, in a trace with all its features and in one without."""
_FIELD_LETTERS = 200
_DECODED_AT_ONCE, _DECODED_TOKENS = 48, 96
# With more than these, a browser would take over 2 seconds to open the page.
MOST_STEPS_WITH_TEXT = 120_000
_MOST_STEPS_IN_RIBBONS, _MOST_RIBBONS = 1_000_000, 10_000


def sample(results: Results, most_steps: int) -> list[int]:
    """The numbers of traces with up to `most_steps` steps in all, or of one trace if all are longer.

    Half are a random sample that begins with the validation questions. The others hold the strongest steps of
    features, so that those link to a trace.
    """
    traces = results.traces
    order = traces.hashes.argsort(kind="stable")
    order = order[traces.lengths[order] <= most_steps]
    drawn = order[traces.lengths[order].cumsum() <= most_steps].tolist()
    commonest = sorted(results.occurrences, key=lambda found: -found.steps)
    strongest = [found.strongest[0].trace for found in commonest if found.steps]
    holding = traces.numbers.searchsorted(strongest).tolist()
    half, chosen, room = (len(drawn) + 1) // 2, [], most_steps
    for row in dict.fromkeys((*drawn[:half], *holding, *drawn[half:])):
        if traces.lengths[row] <= room:
            chosen.append(row)
            room -= traces.lengths[row]
    return traces.numbers[chosen or [0]].tolist()


def _heading(results: Results, stored: StoredTrace) -> Shown:
    """What the list of traces needs."""
    trace = stored.trace
    fields = {
        name: as_text(value)[:_FIELD_LETTERS]
        for name, value in next(fields_of([trace])).items()
        if isinstance(value, str | int | float)
    }
    shown = {
        name: getattr(trace, name) for name in ("id", "question", "answer", "gold", "correct", "cut_off")
    }
    shown |= {"rich_answer": rich_answer(trace.answer), "rich_gold": rich_answer(trace.gold)}
    if legend := results.legend_of(stored.rows):
        moves, marks = (stored.rows[column].to_pylist() for column in ("move", "marks"))
        shown["ribbon"] = vars(Ribbon.of(trace, moves, marks, legend))
    return shown | {"rich": rich(trace.question), "length": len(trace.steps), "fields": fields}


def _context(context: Sequence[Message], letters: int) -> list[Shown]:
    return [{"role": role, "text": text[:letters], "length": len(text)} for role, text in context]


def _step(step: Step, context_letters: int) -> Shown:
    """A call is shown as it was written: the dollar signs of a shell are no maths."""
    shown = {"text": step.text, "call": True} if step.kind == "call" else shown_text(step.text)
    if step.metadata.get(FLIPPED) is True:
        answer, probability = step.metadata.get(ANSWER), step.metadata.get(PROBABILITY)
        shown["forced"] = {
            "answer": rich_answer(answer) if isinstance(answer, str) else None,
            "probability": probability if isinstance(probability, float) else None,
        }
    if step.context:
        shown |= {"turn": step.turn, "context": _context(step.context, context_letters)}
    return shown


def _ending(trace: Trace, letters: int) -> Shown:
    return {"final_context": _context(trace.final_context, letters)} if trace.final_context else {}


def _drivers(stored: StoredTrace) -> list[list[int]]:
    """For each step, the features that speak most for its move. An older head names none."""
    return [drivers or [] for drivers in stored.rows["drivers"].to_pylist()]


def _listed_features(stored: StoredTrace, levels: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each step, the places, numbers and activations of the features that reach their level."""
    for features, values, norm in zip(stored.features, stored.values, stored.norms, strict=True):
        places = np.flatnonzero(norm * values >= levels[features])
        yield places, features[places], norm * values[places]


def _steps(stored: StoredTrace, checked: Checked | None, levels: np.ndarray) -> Iterator[Shown]:
    tokens, triggers, norms, drivers = stored.tokens, stored.triggers, stored.norms.tolist(), _drivers(stored)
    for number, (places, features, activations) in enumerate(_listed_features(stored, levels)):
        step = stored.trace.steps[number]
        shown: Shown = {"rich": None} | _step(step, _CONTEXT_LETTERS)  # The server's routes promise this key.
        shown |= {
            "thinking": step.thinking,
            "label": step.label,
            "tokens": tokens[number],
            "active": len(features),
            "features": features[:_MOST_FEATURES].tolist(),
            "activations": rounded(activations[:_MOST_FEATURES]),
            "norm": round(norms[number], 4),
            "triggers": triggers and triggers[number][places[:_MOST_FEATURES]].tolist(),
            "drivers": drivers[number],
        }
        if checked:
            score, reasons = checked.step_scores[number], checked.steps[number]
            shown["score"] = score and round(score, 3)
            shown["false_calculations"] = reasons.false_calculations
            shown["reasons"] = asdict(reasons) if number == checked.first_error else None
        yield shown


def _brief_steps(results: Results, stored: StoredTrace) -> Iterator[Shown]:
    """Steps with their strong concepts and their strongest few behaviours."""
    rows = zip(stored.trace.steps, _listed_features(stored, results.levels), _drivers(stored), strict=True)
    first, stop = results.behaviours.start, results.behaviours.stop
    for step, (_, features, activations), drivers in rows:
        kept = results.levels[features] > 0
        kept[np.flatnonzero((features >= first) & (features < stop))[:_BRIEF_BEHAVIOURS]] = True
        yield _step(step, _BRIEF_CONTEXT_LETTERS) | {
            "features": features[kept].tolist(),
            "activations": rounded(activations[kept]),
            "drivers": drivers[:_BRIEF_DRIVERS],
        }


def encoded(
    results: Results, inputs: Inputs, numbers: Collection[int] | None = None
) -> Iterator[StoredTrace]:
    """Traces with all that `shown_trace` needs. The model is run only for what no store holds."""
    return inputs.encoded(numbers, logprobs=results.needs_logprobs)


def _checked(results: Results, stored: StoredTrace) -> Checked | None:
    """None if the checker needs log-probabilities that `stored` lacks."""
    if results.needs_logprobs and stored.token_logprobs is None:
        return None
    return checked_trace(
        stored, results.checker, step_moves=partial(results.step_moves, stored.number, stored.trace)
    )


def _verdict(checked: Checked | None) -> Shown:
    if checked is None:
        return {}
    shown = {name: getattr(checked, name) for name in ("verdict", "verdict_step", "reasons")}
    return shown | {"slips": [asdict(slip) | {"sentence": slip.sentence} for slip in checked.slips]}


def shown_trace(results: Results, stored: StoredTrace) -> Shown:
    """A trace with all its features."""
    checked = _checked(results, stored)
    scored = checked if results.checker else None
    shown: Shown = {
        "steps": list(_steps(stored, scored, results.levels)),
        "first_error": scored and scored.first_error,
    }
    shown |= _verdict(checked) | _ending(stored.trace, _CONTEXT_LETTERS)
    # A trace that is read now gets its moves from the model's present head, which need not be the store's.
    if (legend := results.legend_of(stored.rows)) and legend != results.legend:
        shown["legend"] = asdict(legend)
    return _heading(results, stored) | shown | {"whole": True}


def listed(results: Results, whole: dict[int, Shown]) -> list[Shown]:
    """The traces of the page: those in `whole`, and if the store has moves, the ribbons of random questions.

    The first of the latter keep their text and their strongest concepts and behaviours.
    """
    traces, shown = results.traces, dict(whole)
    if results.legend:
        order = traces.hashes.argsort(kind="stable")
        order = order[~np.isin(traces.numbers[order], list(whole))][:_MOST_RIBBONS]
        steps_so_far = traces.lengths[order].cumsum()
        numbers = traces.numbers[order[steps_so_far <= _MOST_STEPS_IN_RIBBONS]].tolist()
        with_text = set(traces.numbers[order[steps_so_far <= MOST_STEPS_WITH_TEXT]].tolist())
        shown |= {number: {} for number in numbers}
        with progress("Drawing ribbons", len(numbers)) as advance:
            for stored in results.store.encoded(numbers):
                shown[stored.number] = _heading(results, stored)
                if stored.number in with_text:
                    shown[stored.number]["steps"] = list(_brief_steps(results, stored))
                    shown[stored.number] |= _ending(stored.trace, _BRIEF_CONTEXT_LETTERS)
                    shown[stored.number] |= _verdict(_checked(results, stored))
                advance(1)
    # A pool is known by the number of its first trace.
    _, firsts, pool_of_trace = np.unique(traces.keys, return_index=True, return_inverse=True)
    pools = dict(zip(traces.numbers.tolist(), traces.numbers[firsts[pool_of_trace]].tolist(), strict=True))
    return [trace | {"number": number, "pool": pools[number]} for number, trace in shown.items()]


def reconstructions(inputs: Inputs, traces: Sequence[StoredTrace], count: int) -> list[str]:
    """The first `count` steps of `traces`, decoded from their codes. Only this needs the model."""
    places = list(islice(((stored, n) for stored in traces for n in range(len(stored.trace.steps))), count))
    if not places:
        return []
    try:
        model = inputs.model
    except ModelGoneError:
        log.info("The store's model has changed or is gone, so no step is shown with its reconstruction.")
        return []
    texts: list[str] = []
    with progress("Decoding", len(places)) as advance:
        for first in range(0, len(places), _DECODED_AT_ONCE):
            batch = places[first : first + _DECODED_AT_ONCE]
            contexts = [Context.before(stored.trace, n) for stored, n in batch]
            codes = np.concatenate([stored.codes[[n]].toarray() for stored, n in batch])
            longest = max(len(stored.tokens[n]) for stored, n in batch)
            texts += model.decode(contexts, codes, max_tokens=min(2 * longest, _DECODED_TOKENS))
            advance(len(batch))
    return texts
