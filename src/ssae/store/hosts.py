"""Reading a sentence that is in no trace.

A step's code depends on its context, so the sentence is read as one more step in several stored traces.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ssae.store.inputs import Inputs
from ssae.store.selection import Selection
from ssae.traces import Step, Trace

_DEPTHS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2)
_STEPS_BEFORE, _STEPS_AFTER = 12, 3


def _hosted(text: str, host: Trace, depth: float) -> tuple[Trace, int]:
    """A stretch of `host`, at a `depth` from 0 to 1, with `text` as one more step; and that step's place."""
    middle = int(depth * len(host.steps))
    start = max(middle - _STEPS_BEFORE, 0)
    steps = [replace(step, start=None, end=None) for step in host.steps[start : middle + _STEPS_AFTER]]
    steps.insert(middle - start, Step(text, thinking=host.steps[middle].thinking))
    return Trace(host.id, host.question, tuple(steps)), middle - start


def hosted_rows(text: str, inputs: Inputs, hosts: Selection) -> pa.Table:
    """The rows of the table of steps that `text` gets in a few of the `hosts`. It runs the model."""
    numbers = np.random.default_rng(0).permutation(hosts.numbers)[: len(_DEPTHS)]
    chosen = zip(hosts.store.traces(numbers.tolist()), _DEPTHS, strict=False)
    hosted, places = zip(*(_hosted(text, host, depth) for (_, host), depth in chosen), strict=True)
    read = zip(inputs.of(hosted).encoded(), places, strict=True)
    return pa.concat_tables(stored.rows[place : place + 1] for stored, place in read)
