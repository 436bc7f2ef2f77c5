"""Which moves, marks and behaviour features each step shows: by the data's own labels, or by a model's."""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from ssae.errors import SSAEError, flag
from ssae.steering.directions.directions_config import DirectionsConfig
from ssae.store.inputs import Inputs
from ssae.store.step_labels import Labelled, labelled_by_fields, labelled_by_head
from ssae.traces import Trace

# Without labels, so many steps are annotated, from the openings of traces. More add few new ways to open one.
_STEPS_READ, _STEPS_PER_TRACE = 4000, 150


def _by_head(inputs: Inputs) -> list[Labelled]:
    behaviours = inputs.groups.get("behaviour", range(0))
    return [labelled_by_head(stored, behaviours) for stored in inputs.encoded()]


class Labels:
    """The labels of the data's steps. The model of `inputs` also judges the solutions that are sampled."""

    def __init__(self, inputs: Inputs, traces: Sequence[Trace], config: DirectionsConfig) -> None:
        self._inputs, self._traces, self._seed = inputs, traces, config.seed
        self._move_field = config.move_field
        is_named = config.move_field != DirectionsConfig.move_field
        if is_named and not any(config.move_field in step.metadata for t in traces for step in t.steps):
            raise SSAEError(
                f"No step has the field {config.move_field!r}. {flag('move_field')} must name a list with "
                "an entry for each of a row's steps."
            )

    def require_judged(self, names: Collection[str]) -> None:
        """A strength is chosen by what it does to sampled solutions, so the model has to know each name."""
        head, features = self._inputs.head, self._inputs.groups.get("behaviour", range(0))
        if head is None:
            raise SSAEError(
                "Steered solutions are judged by a model with a head for moves. Give it with "
                f"{flag('model')}."
            )
        known = list(chain(*self._inputs.names))
        for name in names:
            if name not in (*known, *map(str, features)):
                numbers = f", or a behaviour feature from {features[0]} to {features[-1]}" if features else ""
                raise SSAEError(
                    f"The model cannot tell {name!r} in a solution. Choose from "
                    f"{', '.join(known)}{numbers}. For a behaviour of your own, run `ssae teach` and give "
                    f"its file with {flag('marks')}."
                )

    def of(self, name: str) -> list[Labelled]:
        """The data's traces, under their own labels if those have `name` and no taught mark outranks them."""
        taught = [mark.name for mark in self._inputs.marks.values() if mark.weights]
        if name in taught:
            return self._annotated
        marks = [mark for mark in self._inputs.names[1] if mark not in taught]
        given = [labelled_by_fields(trace, self._move_field, marks) for trace in self._traces]
        if any(name in labels for one in given for labels in one.shows):
            return given
        return self._annotated

    def judge(self, traces: Sequence[Trace]) -> list[Labelled]:
        """The model's labels."""
        return _by_head(self._inputs.of(traces))

    @cached_property
    def _annotated(self) -> list[Labelled]:
        if self._inputs.is_stored:
            return _by_head(self._inputs)
        chosen: list[Trace] = []
        steps = 0
        for trace in random.Random(self._seed).sample(self._traces, len(self._traces)):
            if steps < _STEPS_READ and trace.steps:
                chosen.append(replace(trace, steps=trace.steps[:_STEPS_PER_TRACE]))
                steps += len(chosen[-1].steps)
        return self.judge(chosen)
