"""Finding a vector's strength, by what the model writes under it for the validation questions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ssae.steering.directions.directions_config import Side
from ssae.store.step_labels import Labelled
from ssae.traces.steps.garbling import garbling

# A vector works if the share of solutions with the move, or else its share of steps, rises by this much.
_MORE_SOLUTIONS, _MORE_STEPS = 0.3, 0.15
_MORE_GARBLED = 0.1
_MARGIN = 1.3
"""Validation questions are few, so the search goes on until the effect is this many times what is asked."""
_FACTOR = 1.35
"""From one strength to the next, until one is too weak and one too strong."""


@dataclass(frozen=True)
class Rates:
    """Shares, among some solutions."""

    solutions: float
    """Of solutions that show the move."""
    steps: float
    garbled: float

    @staticmethod
    def of(solutions: Sequence[Labelled], name: str) -> "Rates":
        """A garbled solution is not counted as showing the move, and neither are its steps."""
        sound = [
            [name in labels for labels in shows] for trace, shows in solutions if not garbling(trace.text)
        ]
        steps = sum(map(sum, sound)) / max(sum(map(len, sound)), 1)
        return Rates(sum(map(any, sound)) / len(solutions), steps, 1 - len(sound) / len(solutions))


@dataclass(frozen=True)
class Trial:
    scale: float
    """The multiple of the fitted vector that was added."""
    rates: Rates
    effect: float
    """The change, as a multiple of what is asked of a vector."""
    is_clean: bool
    """Whether few more solutions are garbled than without steering."""

    @property
    def works(self) -> bool:
        return self.is_clean and self.effect >= 1

    @property
    def merit(self) -> tuple[bool, float, float]:
        return self.is_clean, min(self.effect, _MARGIN) if self.is_clean else 0, -self.rates.garbled


def _effect(side: Side, before: Rates, now: Rates) -> float:
    if side == "down":  # Half as many steps are asked for.
        return 2 * (1 - now.steps / before.steps) if before.steps else 0.0
    return max((now.solutions - before.solutions) / _MORE_SOLUTIONS, (now.steps - before.steps) / _MORE_STEPS)


def search(rates_at: Callable[[float], Rates], before: Rates, side: Side, most: int) -> list[Trial]:
    """Try scales from 1 on, down from one that garbles and up from one that does too little."""
    trials: list[Trial] = []
    scale, weak, strong = 1.0, None, None
    for _ in range(most):
        rates = rates_at(scale)
        is_clean = round(rates.garbled - before.garbled, 6) <= _MORE_GARBLED
        trials.append(Trial(scale, rates, round(_effect(side, before, rates), 6), is_clean))
        if is_clean and trials[-1].effect >= _MARGIN:
            break
        weak, strong = (scale, strong) if is_clean else (weak, scale)
        scale = (
            (weak * strong) ** 0.5 if weak and strong else scale * _FACTOR if is_clean else scale / _FACTOR
        )
    return trials
