"""Where a feature fires: examples from across its range, and the features around it."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ssae.store.explanations.patterns import Pattern
from ssae.store.explanations.record import Example, Related
from ssae.store.explanations.steps import Steps

_STRONGEST = 4
_BANDS = 5
_RELATED = 5
_LEAST_TOGETHER = 3
_LEAST_CORRELATION = 0.05
_BLOCK = 512
"""Features whose correlations with all others are held in memory at once."""


class Profile:
    """One live feature over the fitted steps. `patterns` are those that predict it to be on."""

    def __init__(self, steps: Steps, feature: int, patterns: Sequence[Pattern]) -> None:
        self._steps, self._random = steps, np.random.default_rng(feature)
        self._firings = steps.firings(feature)
        self._shares = self._firings.activations / steps.maxima[feature]
        index = steps.index
        self._matches = [
            (index.matches(index.shape_of(pattern)) + pattern.at_start, pattern) for pattern in patterns
        ]

    def histogram(self) -> tuple[int, ...]:
        return tuple(np.histogram(self._shares.clip(max=1), 10, (0, 1))[0].tolist())

    def across_range(self) -> tuple[Example, ...]:
        """The strongest steps, and then a random one from each fifth of the range."""
        order = np.argsort(-self._shares, kind="stable")
        chosen, rest = order[:_STRONGEST].tolist(), order[_STRONGEST:]
        bands = np.ceil(self._shares[rest].clip(max=1) * _BANDS)
        chosen += [self._random.choice(rest[bands == band]) for band in np.unique(bands)[::-1]]
        return tuple(map(self._example, chosen))

    def sample(self, threshold: float, count: int) -> list[Example]:
        """Steps drawn at random from those where it is on."""
        drawn = self._random.permutation(np.flatnonzero(self._shares > threshold))[:count]
        return list(map(self._example, drawn))

    def examples_at(self, rows: np.ndarray) -> tuple[Example, ...]:
        """The steps in `rows`, in all of which it is active."""
        return tuple(map(self._example, np.searchsorted(self._firings.rows, rows)))

    def _span(self, row: int, trigger: int) -> tuple[int, int]:
        """The tokens to mark: a pattern's match around the trigger, or else the trigger."""
        first, stop = self._steps.index.starts[row : row + 2]
        for places, pattern in self._matches:
            for start in places[slice(*np.searchsorted(places, (first, stop)))] - first - 1:
                if trigger < 0 or start <= trigger < start + len(pattern.tokens):
                    return start, start + len(pattern.tokens)
        return (trigger, trigger + 1) if trigger >= 0 else (0, 0)

    def _example(self, at: int) -> Example:
        row, activation, trigger = (column[at] for column in self._firings)
        tokens, (start, stop) = self._steps.index.tokens(row), self._span(row, trigger)
        pieces = ("".join(piece) for piece in (tokens[:start], tokens[start:stop], tokens[stop:]))
        trace = self._steps.trace_at(row).id
        return Example(trace, int(self._steps.numbers[row]), round(float(activation), 3), *pieces)


def _related(these: sparse.csc_array, those: sparse.csc_array, itself: bool) -> list[tuple[Related, ...]]:
    """For each column of `these`, the columns of `those` that correlate with it most."""
    steps, found = max(these.shape[0], 1), list[tuple[Related, ...]]()
    these_rates, rates = these.sum(0) / steps, those.sum(0) / steps
    for first in range(0, these.shape[1], _BLOCK):
        for number, together in enumerate((these[:, first : first + _BLOCK].T @ those).toarray(), first):
            rate = these_rates[number]
            spread = np.sqrt(rate * (1 - rate) * rates * (1 - rates))
            correlation = (together / steps - rate * rates) / np.maximum(spread, 1e-9)
            correlation *= (together >= _LEAST_TOGETHER) & (itself | (np.arange(len(rates)) != number))
            best = [at for at in np.argsort(-correlation)[:_RELATED] if correlation[at] > _LEAST_CORRELATION]
            shares = [(int(at), float(together[at] / steps / rate), float(rates[at])) for at in best]
            found.append(tuple(Related(at, round(share, 4), round(usual, 4)) for at, share, usual in shares))
    return found


def neighbours(steps: Steps, threshold: float) -> tuple[list[tuple[Related, ...]], list[tuple[Related, ...]]]:
    """For each feature, those that tend to be on in the same step, and in the next."""
    on = steps.above(threshold * steps.maxima)
    followed = np.flatnonzero(steps.traces[:-1] == steps.traces[1:])
    return _related(on, on, itself=False), _related(on[followed], on[followed + 1], itself=True)
