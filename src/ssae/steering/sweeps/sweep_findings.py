"""A sweep's figures in sentences. A difference counts if its interval leaves out zero."""

from collections.abc import Iterator, Mapping, Sequence

from ssae.errors import flag
from ssae.resampling import Estimate
from ssae.steering.sweeps.measuring import Key
from ssae.steering.sweeps.sweep_results import Arm

_FEWEST_QUESTIONS = 20
"""With fewer, intervals are so wide that only a large change can show."""
_MOST_GARBLING = 0.1
"""A rise in the share of garbled solutions beyond this is told, whatever its interval."""


def _side(difference: Estimate | None, sign: float = 1) -> int:
    """1 if the difference is shown to have this `sign`, -1 if the other, and else 0."""
    if difference is None or difference.low <= 0 <= difference.high:
        return 0
    return 1 if difference.value * sign > 0 else -1


def _points(difference: Estimate) -> str:
    return (
        f"{100 * difference.value:+.1f} points ({100 * difference.low:+.1f} to {100 * difference.high:+.1f})"
    )


def _sentences(arm: Arm, finished: Estimate | None) -> Iterator[str]:
    change, sign = arm.change, arm.strength
    assert change is not None
    if change.steps is None:
        yield "Every solution here or in the unsteered arm is garbled."
        return
    effect, by_rules = _side(change.steps, sign), _side(change.steps_by_rules, sign)
    verb = {1: "changes", 0: "is not shown to change", -1: "changes the wrong way"}[effect]
    yield f"Its share of steps {verb}: {_points(change.steps)}."
    if change.steps_by_rules and by_rules == 1:
        yield f"The rules {'agree' if effect == 1 else 'do see a change'}: {_points(change.steps_by_rules)}."
    elif change.steps_by_rules and effect == 1:
        yield f"The rules do not confirm it, so it may be wording alone: {_points(change.steps_by_rules)}."
    if arm.over_random and effect == 1:
        is_ahead = _side(arm.over_random.steps, sign) == 1
        yield "It beats a random vector." if is_ahead else "It is not shown to beat a random vector."
    if arm.over_prompt and arm.over_prompt.steps:
        by_both = not (ruled := arm.over_prompt.steps_by_rules) or _side(ruled, sign) == 1
        yield {
            1: "It beats the prompt" + ("." if by_both else ", but by the rules that is not shown."),
            0: "The prompt does as well, as far as these questions can tell.",
            -1: "The prompt does better.",
        }[_side(arm.over_prompt.steps, sign)]
    if change.garbled and change.garbled.value > _MOST_GARBLING:
        yield f"More solutions are garbled: {_points(change.garbled)}."
    if change.tokens and _side(change.tokens):
        yield f"Length changes: {change.tokens:+.0f} tokens."
    yield from _of_accuracy(arm, finished)


def _of_accuracy(arm: Arm, finished: Estimate | None) -> Iterator[str]:
    """A longer solution is more often cut off, and then counts as wrong. That is no change of accuracy."""
    change = arm.change
    assert change is not None
    if not (change.accuracy and (side := _side(change.accuracy))):
        return
    assert change.cut_off is not None
    if not (change.cut_off.value or (arm.measures.cut_off and arm.measures.cut_off.value)):
        yield f"Accuracy changes: {_points(change.accuracy)}."
    elif finished and _side(finished) == side:
        yield f"Accuracy changes, on the questions that both arms finished: {_points(finished)}."
    else:
        yield (
            "Solutions that are cut off count as wrong, and their share moves by "
            f"{_points(change.cut_off)}. On the questions that both arms finished, no change of accuracy is "
            f"shown. Raise {flag('max_tokens')}."
        )


def findings(
    arms: Sequence[Arm], questions: int, fitted_on: int, finished: Mapping[Key, Estimate | None]
) -> Iterator[str]:
    """A finding for each arm that steers. `fitted_on` of the `questions` went into the directions.

    `finished` is what `measuring.finished_changes` gives.
    """
    if questions < _FEWEST_QUESTIONS:
        yield f"With fewer than {_FEWEST_QUESTIONS} questions, only a large change can be shown."
    if fitted_on:
        yield f"The directions were fitted on {fitted_on} of these questions, which flatters the vectors."
    if any(arm.measures.cut_off and arm.measures.cut_off.value > 0.5 for arm in arms):
        yield (
            f"In some arm most solutions are cut off, so accuracy and length depend on {flag('max_tokens')}."
        )
    for arm in arms:
        if arm.method in ("vector", "choice"):
            sentences = _sentences(arm, finished[Key(arm.move, arm.method, arm.strength)])
            yield f"{arm.move}, {arm.name}. {' '.join(sentences)}"
