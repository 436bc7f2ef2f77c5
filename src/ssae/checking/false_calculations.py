"""Slips: the false calculations of a trace, and whether it stands by them.

Thinking tries things out and corrects itself, so a false calculation counts against a trace only if it was
no guess, and if the trace does not reject it later.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from ssae.traces import Trace, extract_answer
from ssae.traces.calculations.arithmetic import Calculation, calculations
from ssae.traces.calculations.expressions import NUMBER, value_of

Acts = Callable[[Sequence[int]], Mapping[int, frozenset[str]]]
"""Gives the move and the marks of the steps with these numbers, for those that it can."""

REACH = 6
"""A trace that rejects a result does so within this many steps of the last one that works with it."""
_FRACTION = re.compile(r"(?<![0-9.])([0-9]{1,30})/([0-9]{1,30})|frac\{([0-9]{1,30})\}\{([0-9]{1,30})\}")
_HESITATES = re.compile(
    r"\b(?:wait|hold on|hmm+|oops|actually|maybe|perhaps|alternatively|suppose|guess|no|sorry|instead)\b",
    re.I,
)
"""Without such a word, a solution that is not marked as thinking is taken to mean what it says."""
_REJECTS = re.compile(
    r"\b(?:wait\W+no|no\W+wait|oops|scratch that|my (?:mistake|bad|error)|correction:|miscalculation"
    r"|I (?:made an? (?:\w+ )?(?:mistake|error|slip)|was wrong|miscalculated|messed up)"
    r"|(?:that|this|it)(?:['’]s| is| was) (?:wrong|incorrect|a mistake|not (?:right|correct))"
    r"|(?:that|this) (?:can['’]t|cannot) be(?: right| correct|\W))",
    re.I,
)


@dataclass(frozen=True)
class Slip:
    """A false calculation, and what became of it. Steps are counted from 0."""

    step: int
    calculation: str
    """As the step writes it."""
    correction: str
    """Such as "44 + 6 is 50, not 48"."""
    fate: Literal["stands", "corrected", "guess"]
    corrected_at: int | None = None

    @property
    def sentence(self) -> str:
        if self.fate == "guess":
            return f"{self.correction}, but that is only a guess."
        if self.corrected_at is None:
            return f"{self.correction}."
        where = "at once" if self.corrected_at == self.step else f"in step {self.corrected_at}"
        return f"{self.correction}, but the trace corrects that {where}."


@dataclass(frozen=True)
class _Passage:
    """A step, or what is left of one after a slip."""

    step: int
    text: str
    calculations: Sequence[Calculation]

    @cached_property
    def numbers(self) -> set[Fraction]:
        return _numbers(self.text)


def _numbers(text: str) -> set[Fraction]:
    pairs = [(a or c, b or d) for a, b, c, d in _FRACTION.findall(text)]
    fractions = {Fraction(int(over), int(under)) for over, under in pairs if int(under)}
    return fractions.union(map(value_of, NUMBER.findall(text)))


def _operands(calculation: Calculation) -> list[Fraction]:
    return sorted(value_of(token.text) for token in calculation.left if token.kind == "number")


class _Sequel:
    """What a trace goes on to do with the result of a false calculation."""

    def __init__(self, slip: Calculation, known: set[Fraction], later: Sequence[_Passage]) -> None:
        self.slip, self.later = slip, later
        self.false_values = {abs(slip.stated)}
        """The false result, and those that were calculated from it."""
        self.gives_true_value: list[int] = []
        self.last_use = later[0].step
        """The last step that works with a false value, and does not set it beside the true one."""
        is_new = abs(slip.value) not in known | self.false_values
        for passage in later:
            telling = self.false_values - known  # A number that was there before may mean something else.
            derived = {abs(c.stated) for c in passage.calculations if telling.intersection(_operands(c))}
            if is_new and abs(slip.value) in passage.numbers - derived:
                self.gives_true_value.append(passage.step)
            elif telling & passage.numbers and not _REJECTS.search(passage.text):
                self.last_use = passage.step
                self.false_values |= derived

    def repeated_rightly(self) -> int | None:
        """The first step that does the same calculation again, and gets it right."""
        same = (self.slip.value, _operands(self.slip))
        again = (
            p.step for p in self.later for c in p.calculations if c.holds and (c.value, _operands(c)) == same
        )
        return next(again, None)


def _fate(
    trace: Trace, number: int, sequel: _Sequel, answer: set[Fraction], acts: Acts
) -> tuple[Literal["stands", "corrected", "guess"], int | None]:
    if (step := sequel.repeated_rightly()) is not None and abs(sequel.slip.stated) not in answer:
        return "corrected", step
    if sequel.false_values & answer and sequel.last_use > number:
        return "stands", None
    if steps := [step for step in sequel.gives_true_value if step >= sequel.last_use]:
        return "corrected", steps[0]
    near = [p for p in sequel.later if sequel.last_use <= p.step <= sequel.last_use + REACH]
    if rejecting := [passage.step for passage in near if _REJECTS.search(passage.text)]:
        return "corrected", rejecting[0]
    texts = [trace.steps[number].text, *(passage.text for passage in near)]
    if sequel.false_values & answer or not (
        trace.steps[number].thinking or any(map(_HESITATES.search, texts))
    ):
        return "stands", None
    found = acts(sorted({number, *(passage.step for passage in near)}))
    # A step that backtracks and then slips has not rejected its own slip.
    if rejecting := [p.step for p in near if p.step > number and "backtrack" in found.get(p.step, ())]:
        return "corrected", rejecting[0]
    return ("guess" if "explore" in found.get(number, ()) else "stands"), None


def _slips(trace: Trace, acts: Acts) -> Iterator[Slip]:
    steps = [_Passage(n, s.text, calculations(s.text, trace.question)) for n, s in enumerate(trace.steps)]
    false = [(passage, found) for passage in steps for found in passage.calculations if not found.holds]
    if not false:
        return
    final = None if trace.cut_off else extract_answer("\n".join(step.text for step in trace.steps))
    answer, known, read = _numbers(final or ""), _numbers(trace.question), 0
    for passage, found in false:
        known = known.union(*(earlier.numbers for earlier in steps[read : passage.step]))
        read, end = passage.step, found.span.stop
        rest = _Passage(read, passage.text[end:], [c for c in passage.calculations if c.span.stop > end])
        sequel = _Sequel(found, known | set(_operands(found)), [rest, *steps[read + 1 :]])
        yield Slip(
            read, passage.text[found.span], found.correction, *_fate(trace, read, sequel, answer, acts)
        )


def slips(trace: Trace, acts: Acts = lambda _: {}) -> tuple[Slip, ...]:
    """The false calculations of `trace`. `acts` is asked only where the text leaves a slip's fate open."""
    return tuple(_slips(trace, acts))
