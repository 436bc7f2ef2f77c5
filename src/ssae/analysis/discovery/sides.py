"""A target as sides: traces that have some value, against others."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.store.sets import Fields, divide, in_order, is_same, listed, number_of, values_of

_MOST_VALUES = 20
FEWEST_QUESTIONS = 4
"""On each side. With fewer, half of them could not both choose a finding and test it."""


class TwoSides(NamedTuple):
    names: tuple[str, str]
    side: np.ndarray
    """[traces]: 0 for a trace on the first side, 1 for one on the second, and -1 for one on neither."""


class TargetValues:
    """Two values are set against each other, each of several against the rest, and numbers at their median.

    It learns the values from the `fields` of some traces, and can then divide any traces in the same way.
    """

    def __init__(self, fields: Sequence[Fields], name: str, groups: Sequence[Any] | None) -> None:
        self.name, self._median = name, None
        values = values_of(fields, name, flag("target"))
        counts = Counter(value for value in values if value is not None)
        numbers = [number_of(value) for value in counts]
        if len(counts) < 2:
            raise SSAEError(f"{name} has only the value {listed(values)}, so it sets no traces apart.")
        if groups is not None or len(counts) == 2:
            self._values = divide(fields, name, groups).names[: 1 if groups and len(groups) == 1 else 2]
            self._is_pair = len(self._values) == 2
        elif None not in numbers:
            ordered = sorted(float(value) for value in counts.elements())
            # Where most traces have the highest value, nothing would lie above it.
            self._median = min(ordered[(len(ordered) - 1) // 2], sorted(set(ordered))[-2:][0])
        elif len(counts) <= _MOST_VALUES:
            self._values, self._is_pair = in_order(counts), False
        else:
            raise SSAEError(
                f"{name} has {len(counts):,} values: {listed(values)}. Name two with {flag('groups')}, "
                "or one to set against the rest."
            )

    def sides(self, fields: Sequence[Fields]) -> list[TwoSides]:
        """One division for two values or for numbers, and else one for each value."""
        name, values = self.name, values_of(fields, self.name, flag("target"))
        if self._median is not None:
            numbers = (None if value is None else number_of(value) for value in values)
            side = np.array([-1 if n is None else int(float(n) <= self._median) for n in numbers])
            return [TwoSides((f"{name}>{self._median:.12g}", f"{name}<={self._median:.12g}"), side)]

        def having(given: str) -> np.ndarray:
            return np.array([value is not None and is_same(value, given) for value in values])

        if self._is_pair:
            first, second = self._values
            side = np.select([having(first), having(second)], [0, 1], -1)
            return [TwoSides((f"{name}={first}", f"{name}={second}"), side)]
        known = np.array([value is not None for value in values])
        return [
            TwoSides((f"{name}={value}", "the rest"), np.select([having(value), known], [0, 1], -1))
            for value in self._values
        ]


def has_questions(sides: TwoSides, questions: np.ndarray, fewest: int = FEWEST_QUESTIONS) -> bool:
    return all(len(np.unique(questions[sides.side == side])) >= fewest for side in (0, 1))


def testable(divisions: Sequence[TwoSides], questions: np.ndarray) -> list[TwoSides]:
    """The divisions that have enough questions on both sides. Some must."""
    kept = [sides for sides in divisions if has_questions(sides, questions)]
    lacking = [" against ".join(sides.names) for sides in divisions if not has_questions(sides, questions)]
    fault = f"A side has fewer than {FEWEST_QUESTIONS} questions in: {'; '.join(lacking)}."
    if not kept:
        raise SSAEError(f"{fault} Give more traces, or leave out {flag('target')}.")
    if lacking:
        log.warning("%s They are left out.", fault)
    return kept


def dealt(questions: np.ndarray, is_first: np.ndarray, parts: int) -> np.ndarray:
    """[traces]: the part that each one's question is dealt to. Every part gets its share of both sides."""
    question = np.unique(questions, return_inverse=True)[1]
    shares = np.bincount(question, is_first) / np.bincount(question)
    return (np.argsort(shares, kind="stable").argsort() % parts)[question]
