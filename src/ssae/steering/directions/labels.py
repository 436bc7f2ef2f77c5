"""Which moves, marks and behaviour features each step shows: by the data's own labels, or by a model's."""

import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ssae.errors import SSAEError
from ssae.moves.annotate import annotate_each
from ssae.moves.fit_config import FitConfig
from ssae.moves.labels import UNLABELLED, Scheme
from ssae.steering.directions.directions_config import DirectionsConfig
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.traces import Trace

# Without labels, so many steps are annotated, from the openings of traces. More add few new ways to open one.
_STEPS_READ, _STEPS_PER_TRACE = 4000, 150


class Labelled(NamedTuple):
    trace: Trace
    shows: list[frozenset[str]]
    """For each step its move, its marks and its strongest behaviour feature. Empty if it has no label."""


def _by_fields(trace: Trace, scheme: Scheme) -> Labelled:
    shows = [
        frozenset(
            [scheme.moves[move], *(name for name, mark in zip(scheme.marks, marks, strict=True) if mark == 1)]
        )
        if move != UNLABELLED
        else frozenset()
        for move, *marks in scheme.labels(trace)
    ]
    return Labelled(trace, shows)


class Labels:
    """The labels of the data's steps. The model of `inputs` also judges the solutions that are sampled."""

    def __init__(self, inputs: Inputs, traces: Sequence[Trace], config: DirectionsConfig) -> None:
        self._inputs, self._traces, self._seed = inputs, traces, config.seed
        has_moves = any(step.metadata.get(config.move_field) is not None for t in traces for step in t.steps)
        is_named = config.move_field != DirectionsConfig.move_field
        self._scheme = Scheme.of(traces, FitConfig(config.move_field)) if has_moves or is_named else None

    def require_judged(self, names: Collection[str]) -> None:
        """A strength is chosen by what it does to sampled solutions, so the model has to know each name."""
        head, features = self._inputs.head, self._inputs.groups.get("behaviour", range(0))
        if head is None:
            raise SSAEError(
                "The model has no head for moves. Use think-small, or fit one with `ssae fit-moves`."
            )
        known = [*head.moves, *head.marks]
        for name in names:
            if name not in (*known, *map(str, features)):
                numbers = f", or a behaviour feature from {features[0]} to {features[-1]}" if features else ""
                raise SSAEError(
                    f"The model cannot tell {name!r} in a solution. Choose from {', '.join(known)}{numbers}. "
                    "For labels of your own, fit a head with `ssae fit-moves` and give it with -m."
                )

    def of(self, name: str) -> list[Labelled]:
        """Traces of the data whose labels include `name`."""
        if self._scheme and name in (*self._scheme.moves, *self._scheme.marks):
            return [_by_fields(trace, self._scheme) for trace in self._traces]
        return self._annotated

    def judge(self, data: Data | Iterable[Trace]) -> list[Labelled]:
        """The model's labels."""
        return [
            Labelled(
                one.trace,
                [
                    frozenset([move, *marks, *map(str, features[:1])] if move else [])
                    for move, marks, features in zip(one.moves, one.marks, one.behaviours, strict=True)
                ],
            )
            for one in annotate_each(data, self._inputs.model, cache=False)[1]
        ]

    @cached_property
    def _annotated(self) -> list[Labelled]:
        if self._inputs.is_stored:
            return self.judge(self._inputs.store)
        chosen: list[Trace] = []
        steps = 0
        for trace in random.Random(self._seed).sample(self._traces, len(self._traces)):
            if steps < _STEPS_READ and trace.steps:
                chosen.append(replace(trace, steps=trace.steps[:_STEPS_PER_TRACE]))
                steps += len(chosen[-1].steps)
        return self.judge(chosen)
