"""Dividing traces into sets by one of their fields."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ssae.console import log
from ssae.errors import SSAEError
from ssae.store.tables import CodeStore
from ssae.traces import Trace

BUILT_IN_FIELDS = ("correct", "cut_off", "loops")
"""What the reader finds out about every trace. The data's fields of these names count where it cannot."""
_LISTED_VALUES, _LISTED_LETTERS = 12, 60

Fields = Mapping[str, Any]


class Division(NamedTuple):
    names: list[str]
    sets: np.ndarray
    """[traces]: 0 for a trace of the first set, 1 for one of the second, and -1 for one of neither."""


def _fields(metadata: Fields, built_in: Fields) -> Fields:
    return {**metadata, **{name: built_in[name] for name in BUILT_IN_FIELDS if built_in[name] is not None}}


def fields_of(traces: Iterable[Trace]) -> Iterator[Fields]:
    """The fields of each trace. One without steps has none, and so is in neither set."""
    return (_fields(trace.metadata, vars(trace)) if trace.steps else {} for trace in traces)


def stored_fields(store: CodeStore, *needed: str) -> Iterator[Fields]:
    """As `fields_of`, for the traces of a store that have steps. The store must know the `needed` fields."""
    if store.info.texts is None and (unknown := {"cut_off", "loops"}.intersection(needed)):
        raise SSAEError(
            f"{store.folder} was written by an earlier ssae, which did not record {min(unknown)}. "
            "Encode the data again into a new folder, or give the data's files."
        )
    batches = store.trace_table(["steps", "metadata", *BUILT_IN_FIELDS]).to_batches()
    rows = (row for batch in batches for row in batch.to_pylist())
    return (_fields(json.loads(row["metadata"] or "{}"), row) for row in rows if row["steps"])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def values_of(traces: Iterable[Fields], name: str, flag: str = "--by") -> list[str | None]:
    """Each trace's value of a field, as text. Some trace must have one."""
    values, known = [], set(BUILT_IN_FIELDS)
    for fields in traces:
        values.append(None if fields.get(name) is None else as_text(fields[name]))
        known.update(fields)
    if all(value is None for value in values):
        raise SSAEError(
            f"{flag} is {name!r}, but no trace has that field. They have: {', '.join(sorted(known))}."
        )
    return values


def listed(values: Iterable[str | None]) -> str:
    """The commonest values with their counts, for a message."""
    commonest = Counter(value for value in values if value is not None).most_common(_LISTED_VALUES)
    return ", ".join(f"{value[:_LISTED_LETTERS]} ({count})" for value, count in commonest)


def divide(traces: Iterable[Fields], by: str, groups: Sequence[Any] | None) -> Division:
    """Divide by the field's two values, by the two of them in `groups`, or by one against the rest."""
    values = values_of(traces, by)
    seen = Counter(value for value in values if value is not None)
    if groups is None:
        names = ["true", "false"] if set(seen) == {"true", "false"} else sorted(seen)
    else:
        # People write True for what JSON calls true.
        names = [name if name in seen else name.lower() for name in map(as_text, groups)]
    if groups is not None and len(names) == 1 and names[0] in seen and len(seen) > 1:
        set_of, names = dict.fromkeys(seen, 1) | {names[0]: 0}, [names[0], "the rest"]
    elif len(names) == len(seen.keys() & names) == 2:
        set_of = {names[0]: 0, names[1]: 1}
    else:
        raise SSAEError(
            f"{by} has the values {listed(values)}. Name two with --groups, or one to set against the rest."
        )
    sets = np.array([-1 if value is None else set_of.get(value, -1) for value in values])
    if left_out := np.count_nonzero(sets < 0):
        log.info("Traces whose %s is missing or is not compared: %d.", by, left_out)
    return Division(names, sets)
