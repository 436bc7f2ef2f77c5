"""Whether a solution thinks aloud, and whether it ends in a loop."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence

from ssae.traces.trace import Step

_OPENS_THINKING = re.compile(
    r"\s*+(?:(?:Okay|Ok|Alright|Hmm|So)\b,? (?:so|let|I|we|the user)|(?:I|We) need to)\b"
    r"|\s*+(?:嗯|好的?，(?:我|现在|让我)|えーと|うーん)"
)
_DOUBTS = ("Wait,", "But wait", "Hmm,", "等等，", "等一下，", "待って、")
# A loop is this many steps in a row that each stood twice before, with no more than half of them distinct.
_LOOP_STEPS = 12
# Prose and maths compress to a third or so. The end of a text that compresses to this share repeats itself.
_LOOP_COMPRESSION = 0.04
_LOOP_TAIL = 2_000


def thinks_aloud(text: str) -> bool:
    """Whether `text` reads like a model's thinking rather than like a written-up solution."""
    return bool(_OPENS_THINKING.match(text)) or any(word in text for word in _DOUBTS)


def looping_steps(steps: Sequence[Step]) -> range:
    """The first stretch that goes round the same few steps, from their third time on. It may be empty."""
    seen: Counter[str] = Counter()
    repeated: set[str] = set()
    start, is_loop = 0, False
    for number, step in enumerate(steps):
        seen[step.text] += 1
        if seen[step.text] > 2:
            repeated.add(step.text)
            is_loop = is_loop or number + 1 - start >= max(_LOOP_STEPS, 2 * len(repeated))
        elif is_loop:
            return range(start, number)
        else:
            start, repeated = number + 1, set()
    return range(start, len(steps)) if is_loop else range(0)


def loops(text: str, steps: Sequence[Step]) -> bool:
    """Whether a solution goes round the same few steps, or ends in the same few characters over and over."""
    if len(steps) > _LOOP_STEPS and looping_steps(steps):
        return True
    if len(text) < _LOOP_TAIL // 2:
        return False
    tail = text[-_LOOP_TAIL:].encode()
    return len(zlib.compress(tail, 1)) < _LOOP_COMPRESSION * len(tail) + 20
