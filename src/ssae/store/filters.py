"""Taking only the traces whose fields meet some conditions."""

import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.store.inputs import Inputs
from ssae.store.selection import Selection
from ssae.store.sets import Fields, fields_of, is_same, listed, number_of, stored_fields, values_of
from ssae.traces import Trace

Where = str | Sequence[str]
"""Conditions such as "model=R1". Several with `=` on one field are alternatives. The rest must hold."""

_CONDITION = re.compile(r"\s*([^=!<>~]+?)\s*(!=|<=|>=|!~|==?|[<>~])\s*(.*?)\s*", re.S)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    field: str
    relation: str
    value: str

    def holds(self, value: str | None) -> bool:
        """A trace that lacks the field meets no condition on it."""
        if value is None:
            return False
        if self.relation in _ORDERS:
            number, bound = number_of(value), number_of(self.value)
            return number is not None and bound is not None and _ORDERS[self.relation](number, bound)
        fits = (
            self.value.casefold() in value.casefold() if "~" in self.relation else is_same(value, self.value)
        )
        return fits != self.relation.startswith("!")


def conditions_of(where: Where) -> list[Condition]:
    conditions = []
    for text in [where] if isinstance(where, str) else where:
        if not (parts := _CONDITION.fullmatch(text)):
            raise SSAEError(
                f"{flag('where')} is {text!r}. Write FIELD=VALUE, or use !=, <, <=, >, >=, ~ or !~."
            )
        if parts[2] in _ORDERS and number_of(parts[3]) is None:
            raise SSAEError(f"{flag('where')} is {text!r}, but {parts[2]} needs a number after it.")
        conditions.append(Condition(parts[1], parts[2].replace("==", "="), parts[3]))
    return conditions


def _meeting(traces: Iterable[Fields], conditions: Sequence[Condition]) -> np.ndarray:
    """[traces]: whether each meets the conditions. Some trace must."""
    names = {condition.field for condition in conditions}
    # The other fields can be large, and only their names are needed, for a message.
    kept = [{name: value if name in names else None for name, value in fields.items()} for fields in traces]
    meets = np.ones(len(kept), bool)
    for name in sorted(names):
        values, alternatives = values_of(kept, name, f"The field of {flag('where')}"), []
        for condition in (condition for condition in conditions if condition.field == name):
            if not (holds := np.fromiter(map(condition.holds, values), bool)).any():
                raise SSAEError(f"No trace has {''.join(condition)}. {name} has the values {listed(values)}.")
            if condition.relation.startswith("!") and holds.sum() == len(values) - values.count(None):
                log.warning(
                    f"{flag('where', '%s')} rules out no value: %s has the values %s.",
                    "".join(condition),
                    name,
                    listed(values),
                )
            if condition.relation == "=":
                alternatives.append(holds)
            else:
                meets &= holds
        if alternatives:
            meets &= np.any(alternatives, axis=0)
    if not meets.any():
        raise SSAEError(f"No trace meets all the conditions of {flag('where')} at once.")
    return meets


@dataclass(frozen=True)
class _Chosen:
    """Some of `traces`, which can be read again and again without being held in memory."""

    traces: Iterable[Trace]
    chosen: np.ndarray

    def __iter__(self) -> Iterator[Trace]:
        return compress(self.traces, self.chosen)


def only(inputs: Inputs, chosen: np.ndarray) -> Inputs:
    """The `chosen` traces of data that is not encoded yet."""
    return inputs if chosen.all() else inputs.of(_Chosen(inputs.traces, chosen))


def filtered(inputs: Inputs, conditions: Sequence[Condition]) -> Inputs:
    """The traces that meet the conditions, of data that is not encoded yet."""
    return only(inputs, _meeting(fields_of(inputs.traces), conditions)) if conditions else inputs


def selected(inputs: Inputs, conditions: Sequence[Condition]) -> Selection:
    """The traces that meet the conditions, in a store. Of files, only these are encoded."""
    if not inputs.is_stored or not conditions:
        return Selection.of(filtered(inputs, conditions).store)
    fields = stored_fields(inputs.store, *(condition.field for condition in conditions))
    return Selection.of(inputs.store).where(_meeting(fields, conditions))


def selected_fields(traces: Selection, needed: str) -> Iterator[Fields]:
    """The fields of each of `traces`."""
    places = set(traces.places.tolist())
    return (fields for place, fields in enumerate(stored_fields(traces.store, needed)) if place in places)
