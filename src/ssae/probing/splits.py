"""Which steps a probe learns from, and which it is scored on. No question is on both sides."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssae.traces import FOLDS

_VALIDATION_SHARE = 0.125


class Split(NamedTuple):
    """Rows."""

    training: np.ndarray
    validation: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class Sides:
    """An entry per step."""

    questions: np.ndarray
    may_train: np.ndarray
    is_scored: np.ndarray

    @property
    def folds(self) -> np.ndarray:
        return (self.questions % np.uint64(FOLDS)).astype(int)

    @property
    def is_cross_fitted(self) -> bool:
        return bool((self.may_train & self.is_scored).any())

    def splits(self, is_labelled: np.ndarray) -> list[Split]:
        """One for each fold that has something to score, or one in all if there are test questions."""
        splits = []
        for is_out in (
            [self.folds == fold for fold in range(FOLDS)] if self.is_cross_fitted else [self.is_scored]
        ):
            learned = np.flatnonzero(is_labelled & self.may_train & ~is_out)
            scored = np.flatnonzero(is_labelled & self.is_scored & is_out)
            # The highest hashes validate. Folds come from the remainder, so the two are unrelated.
            distinct = np.unique(self.questions[learned])
            is_held = np.isin(
                self.questions[learned], distinct[int((1 - _VALIDATION_SHARE) * len(distinct)) :]
            )
            if len(scored):
                splits.append(Split(learned[~is_held], learned[is_held], scored))
        return splits
