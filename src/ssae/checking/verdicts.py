"""A trace's verdict, from its false calculations and the checker's opinion, with the reasons."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ssae.checking.checker.checker import TRAIN_ONE, Opinion
from ssae.checking.false_calculations import REACH, Slip
from ssae.checking.steps.readings import has_reasoning
from ssae.traces import Trace

Verdict = Literal["wrong", "suspect", "passed", "unknown"]

_NO_CHECKER = "The model has no checker, so only the calculations were checked."
_SCORE_ALONE = "The only reason is the checker's score: it can point to nothing certain in the text."
_MOST_SLIPS = 3  # Of each fate, among the reasons. `Checked.slips` has all.


class Finding(NamedTuple):
    verdict: Verdict
    step: int | None
    reasons: tuple[str, ...]


def _listed(slips: Sequence[Slip]) -> list[str]:
    sentences = [f"In step {slip.step}, {slip.sentence}" for slip in slips[:_MOST_SLIPS]]
    more = len(slips) - _MOST_SLIPS
    if more > 0:
        sentences.append(f"It has {more:,} more such {'calculation' if more == 1 else 'calculations'}.")
    return sentences


def _of_checker(opinion: Opinion, level: Verdict) -> list[str]:
    if level == "passed":
        return ["The checker finds too little against it. That does not prove it right."]
    found = f"The checker finds step {opinion.step} the likeliest to be the first wrong one."
    reasons = [found, *(opinion.concerns or [_SCORE_ALONE])]
    if opinion.false_alarms is not None and level == opinion.level:
        rate = f"{opinion.false_alarms:.0%}"
        reasons.append(f"Up to {rate} of the right solutions it learned from score as badly.")
    return reasons


def verdict_of(trace: Trace, slips: Sequence[Slip], opinion: Opinion | str | None) -> Finding:
    """`opinion` is the checker's, or its sentence on how the trace is unfamiliar, or None if it gave none."""
    standing = [slip for slip in slips if slip.fate == "stands"]
    harmless = _listed([slip for slip in slips if slip.fate != "stands"])
    # Thinking that is cut off just after a slip had no time to correct it.
    last = len(trace.steps) - REACH if trace.cut_off else len(trace.steps)
    if proofs := [slip for slip in standing if slip.step < last or not trace.steps[slip.step].thinking]:
        return Finding("wrong", proofs[0].step, (*_listed(standing), *harmless))
    if trace.cut_off:
        why = "The trace was cut off, so how it would have ended is not known."
        return Finding("unknown", None, (why, *_listed(standing), *harmless))
    if opinion is None:
        lacks = "The trace has only tool calls." if trace.is_run else "The trace has no steps with text."
        why = _NO_CHECKER if has_reasoning(trace) else lacks
        return Finding("unknown", None, (why, *harmless))
    if unfamiliar := opinion if isinstance(opinion, str) else opinion.unfamiliar:
        return Finding("unknown", None, (unfamiliar, *harmless, TRAIN_ONE))
    assert isinstance(opinion, Opinion)
    # A slip raises the checker's score even after it is corrected, so that score is no strong evidence.
    level = "suspect" if slips and opinion.level == "wrong" else opinion.level
    step = None if level == "passed" else opinion.step
    return Finding(level, step, (*_of_checker(opinion, level), *harmless))
