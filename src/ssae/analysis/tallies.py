"""One pass over a store, which keeps a few numbers of each step: all that `stats` needs."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssae.console import progress
from ssae.store.events import Events, in_thinking
from ssae.store.first_answer import first_answer_in, is_declined
from ssae.store.schema import NESTED
from ssae.store.selection import Selection

_COLUMNS = ["trace", "thinking", "move", "marks", "token_ids", "text", NESTED]

Columns = dict[str, np.ndarray]


class Tallies(NamedTuple):
    """The steps of some traces. Steps without text are left out."""

    traces: Selection
    moves: tuple[str, ...]
    marks: tuple[str, ...]
    by_step: Columns
    """trace (its place in `traces`), named [steps, moves + marks], tokens, thinking, after (the answer)."""
    by_trace: Columns
    """loops, unmarked (no step is marked as thinking), declined, and found (the first answer was)."""


def _read(table: pa.Table, events: Events, numbers: np.ndarray) -> tuple[Columns, Columns]:
    """The shares of `by_step` and `by_trace` for the rows of some whole traces."""
    trace_of_row = table["trace"].to_numpy()
    texts, thinking = table["text"].to_pylist(), table["thinking"].to_pylist()
    rows = pa.Table.from_struct_array(table[NESTED].combine_chunks().flatten())
    after, by_trace = np.zeros(len(table), bool), []
    for trace in rows.select(["trace", "steps", "question", "answer", "cut_off", "loops"]).to_pylist():
        if not trace["steps"]:
            continue
        start = int(trace_of_row.searchsorted(trace["trace"]))
        steps = slice(start, start + trace["steps"])
        first, declined = None, False
        if not (trace["cut_off"] or trace["loops"]):
            first = first_answer_in(trace["question"], trace["answer"], texts[steps], thinking[steps])
            declined = is_declined(trace["answer"], texts[steps])
        if first is not None:
            after[start + first + 1 : steps.stop] = True
        by_trace.append((trace["loops"], not any(thinking[steps]), declined, first is not None))
    named = events.named(table)
    by_step = {
        "trace": numbers.searchsorted(trace_of_row).astype(np.int32),
        "named": named,
        "tokens": pc.list_value_length(table["token_ids"]).to_numpy(),
        "thinking": in_thinking(table),
        "after": after,
    }
    return (
        {name: values[named.any(1)] for name, values in by_step.items()},
        dict(zip(("loops", "unmarked", "declined", "found"), np.array(by_trace, bool).T, strict=True)),
    )


def tally(traces: Selection) -> Tallies:
    """Read the traces, whose store must have moves."""
    events, parts = Events.of(traces.store), []
    with progress("Counting", int(traces.lengths.sum())) as advance:
        for table in traces.store.tables(_COLUMNS, traces.numbers):
            wanted = np.isin(table["trace"], traces.numbers)
            if wanted.any():
                parts.append(_read(table if wanted.all() else table.filter(wanted), events, traces.numbers))
            advance(int(wanted.sum()))
    by_step, by_trace = (
        {name: np.concatenate([part[name] for part in shares]) for name in shares[0]}
        for shares in zip(*parts, strict=True)
    )
    return Tallies(traces, events.moves, events.marks, by_step, by_trace)
