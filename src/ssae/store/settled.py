"""What `settle` found in a trace, and how a store keeps it: among the fields of the trace and its steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ssae.traces import Trace, group_answers

SETTLED_STEP, FLIPS = "settled_step", "answer_flips"
ANSWER, PROBABILITY, FLIPPED = "forced_answer", "forced_probability", "answer_flipped"


@dataclass(frozen=True)
class Cut:
    """The answer that the model gives if its thinking stops here."""

    step: int
    """The last step that is kept. It is -1 for no thinking at all."""
    tokens: int
    """Those of the thinking so far."""
    answer: str | None
    """None if the model wrote no whole answer."""
    probability: float | None
    """None also where a server does not tell it."""


def flips_of(cuts: Sequence[Cut]) -> tuple[int, ...]:
    """The steps of the cuts whose answer is another than that of the cut before."""
    answers = group_answers([cut.answer for cut in cuts])
    return tuple(cut.step for cut, (a, b) in zip(cuts[1:], pairwise(answers), strict=True) if a != b)


def with_cuts(trace: Trace, cuts: Sequence[Cut], flips: Sequence[int], settled_step: int | None) -> Trace:
    """`trace` with these findings among its fields, in place of any earlier ones."""
    found = {cut.step: (cut.answer, cut.probability, cut.step in flips) for cut in cuts}
    steps = []
    for number, step in enumerate(trace.steps):
        fields = dict(zip((ANSWER, PROBABILITY, FLIPPED), found.get(number, (None,) * 3), strict=True))
        steps.append(replace(step, metadata=step.metadata | fields))
    fields = {SETTLED_STEP: settled_step, FLIPS: len(flips) if cuts else None}
    return replace(trace, steps=tuple(steps), metadata=trace.metadata | fields)


def settled_step_in(trace: Trace) -> int | None:
    """The step from which the forced answer of a stored trace no longer changes, if that is known."""
    step = trace.metadata.get(SETTLED_STEP)
    is_ours = any(FLIPPED in one.metadata for one in trace.steps)
    return step if is_ours and isinstance(step, int) and -1 <= step < len(trace.steps) else None


def flips_in(trace: Trace) -> list[int]:
    return [number for number, step in enumerate(trace.steps) if step.metadata.get(FLIPPED) is True]
