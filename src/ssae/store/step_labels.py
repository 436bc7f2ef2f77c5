"""What each step shows, as a set of names: by a model's head, or by the labels that came with the data."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ssae.errors import SSAEError
from ssae.store.schema import StoredTrace
from ssae.traces import Step, Trace


class Labelled(NamedTuple):
    trace: Trace
    shows: list[frozenset[str]]
    """For each step its move, its marks and its strongest behaviour feature. Empty if it has no label."""


def labelled_by_head(stored: StoredTrace, behaviours: range) -> Labelled:
    """The moves and marks that a store holds. A feature of `behaviours` is named by its number."""
    moves, marks = stored.rows["move"].to_pylist(), stored.rows["marks"].to_pylist()
    shows = []
    for move, step_marks, features in zip(moves, marks, stored.features, strict=True):
        strongest = [str(feature) for feature in features.tolist() if feature in behaviours][:1]
        shows.append(frozenset([move, *step_marks, *strongest] if move else []))
    return Labelled(stored.trace, shows)


def label_fault(trace: Trace, step: Step, field: str, wanted: str) -> SSAEError:
    place = f"Step {trace.steps.index(step)} of trace {trace.id}"
    return SSAEError(f"{place} has {step.metadata[field]!r:.80} in {field!r}. It must be {wanted}, or null.")


def require_one_for_each_step(trace: Trace, fields: Iterable[str]) -> None:
    """Refuse labels that belong to no step. A list goes to a trace's steps only if it has their length."""
    for field in fields:
        given = trace.metadata.get(field)
        if given in (None, "", []) or any(field in step.metadata for step in trace.steps):
            continue
        has = f"{len(given)} entries" if isinstance(given, list) else f"the one value {given!r:.60}"
        raise SSAEError(
            f"Trace {trace.id} has {len(trace.steps)} steps, but {has} in {field!r}. Give a list with an "
            "entry for each step, and null where a step has no label. `ssae steps` shows the steps."
        )


def given_move(trace: Trace, step: Step, field: str) -> str | None:
    value: Any = step.metadata.get(field)
    if isinstance(value, list) and len(value) <= 1:  # Some data sets give each step a list of tags.
        value = value[0] if value else None
    if not isinstance(value, str | int | None):
        raise label_fault(trace, step, field, "the name of one move")
    return None if value is None or not step.text.strip() else str(value).strip() or None


def given_mark(trace: Trace, step: Step, field: str) -> bool | None:
    value = step.metadata.get(field)
    if value not in (None, False, True):
        raise label_fault(trace, step, field, "true or false")
    return None if value is None else bool(value)


def labelled_by_fields(trace: Trace, move_field: str, marks: Iterable[str]) -> Labelled:
    """The data's own labels. A step without a move has no marks either."""
    require_one_for_each_step(trace, [move_field, *marks])
    shows = []
    for step in trace.steps:
        move = given_move(trace, step, move_field)
        marked = [mark for mark in marks if given_mark(trace, step, mark)]
        shows.append(frozenset([move, *marked] if move else []))
    return Labelled(trace, shows)
