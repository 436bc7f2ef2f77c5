"""Dividing traces into sets by one of their fields."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.store.tables import CodeStore
from ssae.traces import Trace
from ssae.traces.trace import BUILT_IN_FIELDS

_LISTED_VALUES, _LISTED_LETTERS = 12, 60
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)

Fields = Mapping[str, Any]


class Division(NamedTuple):
    names: list[str]
    sets: np.ndarray
    """[traces]: 0 for a trace of the first set, 1 for one of the second, and -1 for one of neither."""


def _fields(metadata: Fields, built_in: Fields) -> Fields:
    return {**metadata, **{name: built_in[name] for name in BUILT_IN_FIELDS if built_in[name] is not None}}


def fields_of(traces: Iterable[Trace]) -> Iterator[Fields]:
    """The fields of each trace. One without steps has none, and so is in neither set."""
    return (trace.fields if trace.steps else {} for trace in traces)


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


def number_of(text: str) -> Decimal | None:
    """The number that a text spells, exactly, so that two long ids stay apart. None if it spells none."""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def is_same(value: str, given: str) -> bool:
    """Whether a user's text names a value. People write True for what JSON calls true, and 1 for 1.0."""
    if value == given or (value in ("true", "false") and value == given.lower()):
        return True
    return (number := number_of(given)) is not None and number == number_of(value)


def in_order(values: Iterable[str]) -> list[str]:
    """The distinct values. Numbers come first, by size, and "step-500" stands before "step-1000"."""

    def key(value: str) -> tuple[bool, Decimal | str, str]:
        number = number_of(value)
        padded = re.sub(r"(?<![\d.])\d+", lambda digits: digits[0].zfill(20), value)
        return number is None, padded if number is None else number, value

    return sorted(set(values), key=key)


def spelled_alike(values: Sequence[str | None]) -> list[str | None]:
    """`values`, with each number spelled as it is the first time, so that 1 and 1.0 are one group."""
    firsts, spelling = dict[Decimal, str](), dict[str | None, str]()
    for value in dict.fromkeys(values):
        if value is not None and (number := number_of(value)) is not None:
            spelling[value] = firsts.setdefault(number, value)
    return [spelling.get(value, value) for value in values]


def values_of(traces: Iterable[Fields], name: str, setting: str | None = None) -> list[str | None]:
    """Each trace's value of a field, as text. Some trace must have one; `setting` names it otherwise."""
    values, known = [], set(BUILT_IN_FIELDS)
    for fields in traces:
        values.append(None if fields.get(name) is None else as_text(fields[name]))
        known.update(fields)
    if all(value is None for value in values):
        raise SSAEError(
            f"{setting or flag('by')} is {name!r}, but no trace has that field. "
            f"They have: {', '.join(sorted(known))}."
        )
    return spelled_alike(values)


def listed(values: Iterable[str | None]) -> str:
    """The commonest values with their counts, for a message."""
    commonest = Counter(value for value in values if value is not None).most_common(_LISTED_VALUES)
    return ", ".join(f"{value[:_LISTED_LETTERS]} ({count})" for value, count in commonest)


def divide(traces: Iterable[Fields], by: str, groups: Sequence[Any] | None) -> Division:
    """Divide by the field's two values, by the two of them in `groups`, or by one against the rest."""
    values = values_of(traces, by)
    seen = Counter(value for value in values if value is not None)
    if groups is None:
        names = ["true", "false"] if set(seen) == {"true", "false"} else in_order(seen)
    else:
        names = [
            next((value for value in seen if is_same(value, name)), name) for name in map(as_text, groups)
        ]
    if groups is not None and len(names) == 1 and names[0] in seen and len(seen) > 1:
        set_of, names = dict.fromkeys(seen, 1) | {names[0]: 0}, [names[0], "the rest"]
    elif len(names) == len(seen.keys() & names) == 2:
        set_of = {names[0]: 0, names[1]: 1}
    else:
        raise SSAEError(
            f"{by} has the values {listed(values)}. Name two with {flag('groups')}, or one to set against "
            "the rest."
        )
    sets = np.array([-1 if value is None else set_of.get(value, -1) for value in values])
    if left_out := np.count_nonzero(sets < 0):
        log.info("Traces whose %s is missing or is not compared: %d.", by, left_out)
    return Division(names, sets)
