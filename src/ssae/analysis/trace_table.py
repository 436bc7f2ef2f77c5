"""The table of traces, on which every analysis stands: a row of sums over each trace's steps.

It is made in one pass over a store, which holds some thousands of steps in memory at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ssae.store.events import Events, StepBatch
from ssae.store.selection import Selection

Sums = Mapping[Any, sparse.csr_array]
"""Blocks of columns by any names, each [traces, columns]."""


class Tally(NamedTuple):
    """More to sum than the events."""

    columns: tuple[str, ...]
    """What it needs of the table of steps."""
    sums: Callable[[StepBatch, Events], Sums]


class TraceTable(NamedTuple):
    traces: Selection
    events: Events
    sums: Sums

    @property
    def steps(self) -> np.ndarray:
        """[traces]: how many steps count. It can be none."""
        return self.column("steps")

    @property
    def counts(self) -> sparse.csr_array:
        """[traces, events]: how many of those have each event."""
        return self.sums["events"]

    def column(self, name: Any) -> np.ndarray:
        """[traces]: a block that has one column."""
        return self.sums[name].toarray()[:, 0].astype(float)

    def where(self, chosen: np.ndarray) -> "TraceTable":
        if chosen.all():
            return self
        sums = {name: block[np.flatnonzero(chosen)] for name, block in self.sums.items()}
        return TraceTable(self.traces.where(chosen), self.events, sums)


def tabulate(
    traces: Selection, events: Events, thinking_only: bool = False, tally: Tally | None = None
) -> TraceTable:
    """Count the steps and the `events` of each of `traces`, and whatever `tally` adds."""
    parts = defaultdict(list)
    for batch in events.batches(traces, tally.columns if tally else (), thinking_only, "Counting"):
        sums = {
            "steps": batch.sum_by_trace(np.ones((len(batch.rows), 1))),
            "events": batch.sum_by_trace(events.strengths(batch.rows).sign()),
            "unfamiliar": sparse.csr_array(np.bincount(batch.trace, batch.unfamiliar)[:, None]),
            **(tally.sums(batch, events) if tally else {}),
        }
        if events.is_audited:  # A float holds the 48 bits exactly.
            sums["fingerprint"] = sparse.csr_array(batch.fingerprints[:, None].astype(float))
        for name, block in sums.items():
            parts[name].append(block)
    return TraceTable(traces, events, {name: sparse.vstack(parts.pop(name), "csr") for name in list(parts)})
