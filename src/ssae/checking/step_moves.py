"""The moves and marks of the few steps that decide whether a trace stands by a false calculation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from ssae import bundled
from ssae.console import log
from ssae.errors import SSAEError
from ssae.settings import Use
from ssae.store.corpus import StoredTraces
from ssae.store.inputs import Inputs
from ssae.store.lazy_model import open_model
from ssae.traces import Trace

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_LEAD_IN = 3
"""The steps before a stretch that `think-small` reads as its context."""


def moves_in(rows: pa.Table) -> dict[int, frozenset[str]]:
    """Each step's move and marks, from one trace's rows of a store. It is empty if the store has none."""
    if "move" not in rows.column_names:
        return {}
    steps = zip(rows["move"].to_pylist(), rows["marks"].to_pylist(), strict=True)
    return {number: frozenset([move, *marks]) for number, (move, marks) in enumerate(steps) if move}


class StepMoveReader:
    """It takes them from the store that `inputs` came from, or else loads `think-small` when first asked."""

    def __init__(self, inputs: Inputs) -> None:
        self._traces, self._use = inputs.traces, Use(replace(inputs.runtime, cache=False))

    @cached_property
    def _thinking_model(self) -> "SSAE | None":
        try:
            return open_model(bundled.THINKING_MODEL, self._use)
        except SSAEError as error:
            log.warning("Corrections are told by their words alone, as think-small did not load: %s", error)
            return None

    def __call__(self, number: int, trace: Trace, steps: Sequence[int]) -> dict[int, frozenset[str]]:
        """Those of `steps` in `trace`, which has this `number` in the data."""
        if isinstance(self._traces, StoredTraces) and self._traces.store.info.head:
            return moves_in(next(self._traces.store.encoded([number])).rows)
        if self._thinking_model is None:
            return {}
        read = sorted({n for step in steps for n in range(max(step - _LEAD_IN, 0), step + 1)})
        stretch = tuple(replace(trace.steps[n], start=None, end=None) for n in read)
        (stored,) = Inputs.open(
            [Trace(trace.id, trace.question, stretch)], self._thinking_model, self._use
        ).encoded()
        return {read[place]: names for place, names in moves_in(stored.rows).items()}
