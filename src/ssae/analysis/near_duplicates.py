"""Concepts that are strong in the same steps, and so are one finding."""

from collections.abc import Sequence

import numpy as np

from ssae.store.explanations.steps import Steps

_SAME_STEPS = 0.5
_FEWEST_SHARED = 3


def repeated(steps: Steps, numbers: Sequence[int], levels: np.ndarray) -> dict[int, int]:
    """For each concept that repeats an earlier one of `numbers`, that one.

    It does so if half of its strong steps are the earlier one's too. A concept that repeats another is
    repeated by none, so that no chain joins concepts that share nothing.
    """
    kept, found = dict[int, set[int]](), {}
    for number in numbers:
        rows = set(steps.strong_rows(number, levels[number]).tolist())
        shared = {earlier: len(rows & theirs) for earlier, theirs in kept.items()}
        if shared and max(shared.values()) >= max(_SAME_STEPS * len(rows), _FEWEST_SHARED):
            found[number] = max(shared, key=shared.__getitem__)
        else:
            kept[number] = rows
    return found
