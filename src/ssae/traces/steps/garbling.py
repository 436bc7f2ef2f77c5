"""Whether a solution has fallen apart, as one does that is steered too hard. No model is asked.

Fluent nonsense and wrong sums pass. The rules see repetition, broken characters and words without grammar.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from ssae.traces.steps.endings import loops
from ssae.traces.steps.splitting import split_steps

Garbling = Literal["empty", "broken characters", "stutters", "loops", "runs on"]

_WORD = re.compile(r"(?<!\\)\b[^\W\d_]+(?:['’][^\W\d_]+)?|\d+")
_BROKEN = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]")
_MATHS = re.compile(r"\\[a-zA-Z]+|\\\[.*?\\\]|\\\(.*?\\\)|```.*?```", re.S)
# A few words four times in a row, a few letters six times, or a few signs that are no rule twelve times.
_STUTTER = re.compile(
    r"\b([^\W\d_]{2,20}(?:[ '’][^\W\d_]{1,20}){0,5})(?:[\s,.!?:;]{1,6}\1\b){3}"
    r"|([^\W\d_]{2,12}?)\2{5}|(?:[,.!?:;\"'] {0,2}\n{0,2}){12}",
    re.I,
)
_RUNS_ON = re.compile(r"(?<![^\W\d_])(?:[^\W\d_]{1,30} ){60}")
"""Sixty words with no punctuation, number or line break."""

# A stretch of this many words loops if this share of its runs of four words stood earlier in the stretch.
_STRETCH, _RUN, _REPEATED = 120, 4, 0.6
_SAME_STEP = 4
"""A solution loops if it has a sentence this many times within `_NEARBY` steps."""
_NEARBY = 12


def _repeats_words(words: Sequence[str]) -> bool:
    runs = list(zip(*(words[shift:] for shift in range(_RUN)), strict=False))
    starts = range(0, max(len(runs) - _STRETCH // 2, 1), _STRETCH // 4)
    stretches = (runs[start : start + _STRETCH] for start in starts)
    return any(len(one) >= _STRETCH // 4 and len(set(one)) <= (1 - _REPEATED) * len(one) for one in stretches)


def _repeats_steps(steps: Sequence[str]) -> bool:
    said = [step if len(_WORD.findall(_MATHS.sub("", step))) > 2 else None for step in steps]
    nearby = (Counter(filter(None, said[start : start + _NEARBY])) for start in range(len(said)))
    return any(max(counts.values(), default=0) >= _SAME_STEP for counts in nearby)


def garbling(text: str) -> Garbling | None:
    """How a solution is garbled, or None if it is not. It finds shorter loops than `Trace.loops` does."""
    words = _WORD.findall(text.casefold())
    if not words:
        return "empty"
    if len(_BROKEN.findall(text[:-2])) > 1:  # A length limit may cut the last character in two.
        return "broken characters"
    if _STUTTER.search(_MATHS.sub("_", text)):
        return "stutters"
    steps = split_steps(text)
    if loops(text, steps) or _repeats_words(words) or _repeats_steps([step.text for step in steps]):
        return "loops"
    return "runs on" if _RUNS_ON.search(text) else None
