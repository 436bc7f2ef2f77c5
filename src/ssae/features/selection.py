"""Which of a feature's candidate patterns are kept: those that together predict it best."""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_

import numpy as np

from ssae.store.explanations.patterns import Pattern, Shape
from ssae.store.explanations.steps import Steps

_MOST_PATTERNS = 40
_LEAST_PRECISION = 0.2
_LEAST_GAIN = 0.004
"""A pattern must add this much F1 to be worth reading."""


def _as_bits(flags: np.ndarray) -> int:
    """Sets of steps are integers, whose unions and counts take microseconds."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def _f1(predicted: int, on: int) -> float:
    return 2 * (predicted & on).bit_count() / max(predicted.bit_count() + on.bit_count(), 1)


def _choose(matched: Mapping[Shape, int], on: int, given: int = 0) -> list[Shape]:
    """Add the most precise pattern until none helps, then drop those that the others make needless."""
    doubt = 1 + on.bit_count() / 50  # Keeps a pattern of a few steps from passing for the most precise.
    support = 2 if on.bit_count() > 4 else 1
    chosen: list[Shape] = []
    covered, left = given, sorted(matched, key=lambda shape: (len(shape), shape))
    while len(chosen) < _MOST_PATTERNS:
        f1, gains = _f1(covered, on), {}
        for shape in left:
            new = matched[shape] & ~covered
            hits, count = (new & on).bit_count(), new.bit_count()
            if hits >= support and hits / count > f1 / 2:  # Adding it raises F1 exactly when this holds.
                gains[shape] = hits / (count + doubt)
        if not gains:
            break
        chosen.append(max(gains, key=gains.__getitem__))
        covered |= matched[chosen[-1]]
        left = [shape for shape in left if matched[shape] & on & ~covered]
    for shape in sorted(chosen, key=lambda shape: matched[shape].bit_count()):
        others = given | _union(matched[other] for other in chosen if other != shape)
        if _f1(covered, on) - _f1(others, on) < _LEAST_GAIN and others:
            chosen.remove(shape)
            covered = others
    return sorted(chosen, key=lambda shape: -(matched[shape] & on).bit_count())


class SuggestedPatterns:
    """The patterns that searches have suggested for one feature, and the best of them so far."""

    def __init__(self, steps: Steps, feature: int, threshold: float) -> None:
        self._steps, self._feature, self._threshold = steps, feature, threshold
        self._matched: dict[Shape, int] = {}
        self._seen: set[Shape] = set()
        shares = self._shares()
        self._on, self._active = _as_bits(shares > threshold), _as_bits(shares > 0)
        self._chosen: list[Shape] = []
        self.f1 = 0.0

    def _shares(self) -> np.ndarray:
        return self._steps.dense(self._feature) / self._steps.maxima[self._feature]

    def _flags(self, bits: int) -> np.ndarray:
        packed = np.frombuffer(bits.to_bytes(len(self._steps) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=len(self._steps), bitorder="little").astype(bool)

    def _covered(self) -> int:
        return _union(self._matched[shape] for shape in self._chosen)

    def add(self, shapes: Iterable[Shape]) -> None:
        """Take in more candidates, and choose among all of them again."""
        for shape in set(shapes) - self._seen:
            self._seen.add(shape)
            matched = _as_bits(self._steps.index.steps_with(shape))
            if (matched & self._active).bit_count() > _LEAST_PRECISION * matched.bit_count():
                self._matched[shape] = matched
        chosen = _choose(self._matched, self._on)
        if (f1 := _f1(_union(self._matched[shape] for shape in chosen), self._on)) >= self.f1:
            self._chosen, self.f1 = chosen, f1

    def unexplained(self) -> np.ndarray:
        """[steps]: where the feature is above the threshold and no chosen pattern matches."""
        return self._flags(self._on & ~self._covered())

    def patterns(self) -> list[Pattern]:
        """Those that predict activations above the threshold, then those that predict weaker ones."""
        shares, covered, patterns = self._shares(), self._covered(), []
        weak = _choose(self._matched, self._active, covered)
        for shapes, among in ((self._chosen, self._on), (weak, self._active & ~self._on)):
            for shape in shapes:
                if steps := self._matched[shape] & among:
                    predicted = math.ceil(1e4 * shares[self._flags(steps)].mean(dtype=np.float64)) / 1e4
                    patterns.append(self._steps.index.pattern_of(shape, predicted))
        return patterns
