"""Which steps a probe learns from, and which it is scored on. No question is on both sides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssae.traces import FOLDS

_VALIDATION_SHARE = 0.125


class Split(NamedTuple):
    """The rows of steps that one probe is trained on, stopped by and scored on."""

    training: np.ndarray
    validation: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class Partition:
    """The part that each step plays. Each array has an entry per step."""

    questions: np.ndarray
    """The `question_hash` of the step's question."""
    may_train: np.ndarray
    is_scored: np.ndarray

    @property
    def folds(self) -> np.ndarray:
        return (self.questions % np.uint64(FOLDS)).astype(int)

    def held_out(self) -> dict[int | None, np.ndarray]:
        """The steps that each probe must not see: each fold in turn, or under None the test questions."""
        if (self.may_train & self.is_scored).any():
            return {fold: self.folds == fold for fold in range(FOLDS)}
        return {None: self.is_scored}

    def splits(self, is_labelled: np.ndarray) -> Iterator[Split]:
        """Yield a split for each of `held_out` that has something to score."""
        for is_out in self.held_out().values():
            learned = np.flatnonzero(is_labelled & self.may_train & ~is_out)
            scored = np.flatnonzero(is_labelled & self.is_scored & is_out)
            # The highest hashes validate. Folds come from the remainder, so the two are unrelated.
            distinct = np.unique(self.questions[learned])
            highest = distinct[int((1 - _VALIDATION_SHARE) * len(distinct)) :]
            validates = np.isin(self.questions[learned], highest)
            if len(scored):
                yield Split(learned[~validates], learned[validates], scored)
