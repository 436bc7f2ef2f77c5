"""Neuron to Graph on one example: prune it, ablate what is left, and widen by substitution.

A search is a generator. It yields rewritings of its step and is sent its feature's activation on each, so
that the rewritings of many searches can share one pass.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from ssae.store.explanations.patterns import ANY, END, START, Shape, trimmed

T = TypeVar("T")
Queries = Generator[list[tuple[int, ...]], np.ndarray, T]

KEPT = 0.5
"""A pruned or widened example must keep this share of the activation."""
_MATTERS = 0.25
"""A token matters if ablating it costs this share."""
_SPAN_LENGTHS = ((1,), (2,), (3,), (4, 5), (6, 8))
"""The lengths of span to try, one pass for each tuple. Most features need a token or two."""
_FURTHEST_LEFT, _FURTHEST_RIGHT = 5, 2
"""How far from the trigger tokens are ablated. A causal model depends mostly on those to its left."""
_WIDENED_TOKENS = 2
_TRIGGER_BLOCKS = 32


class Token(NamedTuple):
    number: int
    """Its number in the `TokenIndex`, or START, END or ANY."""
    id: int | None
    """Its id for the model. The ends of a step have none."""


Propose = Callable[[Shape, int], Sequence[Token]]
"""The tokens worth trying at one place of a shape."""


def _ids(tokens: Iterable[Token]) -> tuple[int, ...]:
    return tuple(token.id for token in tokens if token.id is not None)


def _with(tokens: Sequence[Token], place: int, token: Token) -> list[Token]:
    return [*tokens[:place], token, *tokens[place + 1 :]]


class Search:
    """The search on one example.

    `step` runs from START to END, or is one part of a long step. `activation` is the feature's on the whole
    of it, and `filler` is the id of the token that replaces what is taken out.
    """

    def __init__(self, step: Sequence[Token], activation: float, filler: int, propose: Propose) -> None:
        self._step, self._activation, self._propose = step, activation, propose
        self._filler = Token(ANY, filler)

    def run(self, trigger: int | None) -> Queries[set[Shape]]:
        """The patterns that the example suggests. `trigger` is the place that set the feature off."""
        if trigger is None:
            trigger = yield from self._find_trigger()
        first, stop, activation = yield from self._prune(trigger)
        near = range(max(first, trigger - _FURTHEST_LEFT), min(stop, trigger + _FURTHEST_RIGHT + 1))
        short = stop - first <= _SPAN_LENGTHS[-1][-1]
        places = list(range(first, stop) if short else near)
        losses = np.ones(1)
        if len(places) > 1:
            ablated = [self._span(_with(self._step, place, self._filler), first, stop) for place in places]
            losses = 1 - (yield ablated) / activation
        ranked = [places[at] for at in np.argsort(-losses, kind="stable") if losses[at] >= _MATTERS]
        ranked = ranked or [trigger]

        # With fewer tokens a pattern is more general, and with a neighbour more exact. The data decides.
        choices = [ranked[:count] for count in range(1, len(ranked) + 1)]
        choices += [[trigger], *([*ranked, place] for place in (min(ranked) - 1, max(ranked) + 1))]
        shapes = {self._shape(self._step, places) for places in choices}
        if short:
            shapes |= yield from self._widen(ranked, first, stop, activation)
        return {shape for shape in map(trimmed, shapes) if shape}

    def _span(self, step: Sequence[Token], first: int, stop: int) -> tuple[int, ...]:
        """Fillers mark each cut, or the span would seem to open or close the step."""
        before, after = [self._filler] * 2 * (first > 0), [self._filler] * (stop < len(step))
        return _ids([*before, *step[first:stop], *after])

    @staticmethod
    def _shape(step: Sequence[Token], places: Sequence[int]) -> Shape:
        between = range(max(min(places), 0), min(max(places) + 1, len(step)))
        return tuple(step[place].number if place in places else ANY for place in between)

    def _find_trigger(self) -> Queries[int]:
        """The token that costs most to ablate. A long step is ablated in blocks."""
        places = [place for place, token in enumerate(self._step) if token.id is not None]
        blocks = np.array_split(places, min(len(places), _TRIGGER_BLOCKS))
        left = yield [
            _ids(
                self._filler if block[0] <= at <= block[-1] else token for at, token in enumerate(self._step)
            )
            for block in blocks
        ]
        return int(blocks[left.argmin()][-1])

    def _prune(self, trigger: int) -> Queries[tuple[int, int, float]]:
        """The shortest span around the trigger that keeps the activation, or else the whole step."""
        for lengths in _SPAN_LENGTHS:
            spans = [
                (stop - length, stop)
                for length in lengths
                for stop in range(trigger + 1, trigger + 1 + min(length, _FURTHEST_RIGHT + 1))
                if length <= stop <= len(self._step)
            ]
            if not spans:
                continue
            activations = yield [self._span(self._step, *span) for span in spans]
            if kept := [at for at in range(len(spans)) if activations[at] >= KEPT * self._activation]:
                best = min(kept, key=lambda at: (spans[at][1] - spans[at][0], -activations[at]))
                return *spans[best], float(activations[best])
        return 0, len(self._step), self._activation

    def _widen(self, ranked: Sequence[int], first: int, stop: int, activation: float) -> Queries[set[Shape]]:
        shape = self._shape(self._step, ranked)
        literal = [place for place in ranked if self._step[place].number not in (START, END)]
        rewritten = [
            _with(self._step, place, token)
            for place in literal[:_WIDENED_TOKENS]
            for token in self._propose(shape, place - min(ranked))
        ]
        if not rewritten:
            return set()
        activations = yield [self._span(step, first, stop) for step in rewritten]
        kept = compress(rewritten, activations >= KEPT * activation)
        return {self._shape(step, ranked) for step in kept}
