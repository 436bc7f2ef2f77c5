"""The false calculations of a trace, which the code calls slips, and whether the trace stands by them.

Thinking tries things out and corrects itself, so a slip counts against a trace only if it was no guess, and
if the trace does not reject it later. Its result, and the results calculated from that, are followed to their
last use. From there on, the first of these settles it:

1. The same calculation is done again, rightly, and the false result is not the answer: it is corrected.
2. The answer rests on it: it stands.
3. The right value turns up, or within `REACH` steps words such as "my mistake" do: it is corrected.
4. The trace never hesitates: it stands.
5. Otherwise the moves and marks of those steps decide.

Thinking that loops may have thousands of slips. So what follows one is looked up, not read again.
"""

import heapq
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from ssae.traces import Trace, extract_answer
from ssae.traces.calculations.arithmetic import Calculation, calculations
from ssae.traces.calculations.expressions import NUMBER, value_of
from ssae.traces.steps import cues

StepMoves = Callable[[Sequence[int]], Mapping[int, frozenset[str]]]
"""Gives the move and the marks of the steps with these numbers, for those that it can."""

REACH = 6
"""A trace that rejects a result does so within this many steps of the last one that works with it."""
_FULLY_FOLLOWED = 20
"""Up to so many slips of a trace, each is followed to its last use. More of them share that much work."""
_ASKED_AT_ONCE = 20
"""The moves around so many slips are asked for together. Once one stands, more would change no verdict."""
_FRACTION = re.compile(r"(?<![0-9.])([0-9]{1,30})/([0-9]{1,30})|frac\{([0-9]{1,30})\}\{([0-9]{1,30})\}")
_HESITATES = cues.pattern(cues.HESITATES)
_RETRACTS = cues.pattern(cues.RETRACTS)


@dataclass(frozen=True)
class Slip:
    """A false calculation, and what became of it. Steps are counted from 0."""

    step: int
    calculation: str
    """As the step writes it."""
    correction: str
    """Such as "44 + 6 is 50, not 48"."""
    fate: Literal["stands", "corrected", "guess"] = "stands"
    corrected_at: int | None = None
    evidence: str | None = None
    """Why it does not stand, such as 'step 3 says "my mistake"'."""

    @property
    def sentence(self) -> str:
        return f"{self.correction}, but {self.evidence}." if self.evidence else f"{self.correction}."

    def corrected(self, step: int, how: str) -> "Slip":
        subject = "the same step then" if step == self.step else f"step {step}"
        return replace(self, fate="corrected", corrected_at=step, evidence=f"{subject} {how}")


def _numbers(text: str) -> set[Fraction]:
    pairs = [(a or c, b or d) for a, b, c, d in _FRACTION.findall(text)]
    fractions = {Fraction(int(over), int(under)) for over, under in pairs if int(under)}
    return fractions.union(map(value_of, NUMBER.findall(text)))


def _operands(calculation: Calculation) -> tuple[Fraction, ...]:
    return tuple(sorted(value_of(token.text) for token in calculation.left if token.kind == "number"))


@dataclass(frozen=True)
class _Passage:
    """A step, or a part of one. Each slip ends a passage, so that what follows it is whole passages."""

    step: int
    text: str
    calculations: Sequence[Calculation]

    @property
    def slip(self) -> Calculation | None:
        return self.calculations[-1] if self.calculations and not self.calculations[-1].holds else None

    @cached_property
    def retraction(self) -> str | None:
        found = _RETRACTS.search(self.text)
        return found[0].strip(" .,!:\n") if found else None

    @cached_property
    def results_from(self) -> dict[Fraction, set[Fraction]]:
        """For each operand, the results that are calculated from it."""
        results = defaultdict(set)
        for calculation in self.calculations:
            for operand in _operands(calculation):
                results[operand].add(abs(calculation.stated))
        return dict(results)


def _passages(trace: Trace) -> Iterator[_Passage]:
    for number, step in enumerate(trace.steps):
        start, found = 0, []
        for calculation in calculations(step.text, trace.question) if step.kind == "text" else ():
            found.append(calculation)
            if not calculation.holds:
                yield _Passage(number, step.text[start : calculation.span.stop], found)
                start, found = calculation.span.stop, []
        yield _Passage(number, step.text[start:], found)


def _first_from(places: Sequence[int], start: int) -> int | None:
    at = bisect_left(places, start)
    return places[at] if at < len(places) else None


class _Uses(NamedTuple):
    """What a trace goes on to do with the result of a slip."""

    false_values: set[Fraction]
    """That result, and those that were calculated from it."""
    last: int
    """The last passage that works with a false value, and does not set it beside the true one."""


class _TraceIndex:
    """A place is the number of a passage."""

    def __init__(self, trace: Trace, passages: Sequence[_Passage]) -> None:
        self.trace, self.passages = trace, passages
        self.given = _numbers(trace.question)
        text = "\n".join(step.text for step in trace.steps)
        self.answer = (
            set() if trace.cut_off else _numbers(extract_answer(text, question=trace.question) or "")
        )
        self.numbers = [_numbers(passage.text) for passage in passages]
        self.places_of: dict[Fraction, list[int]] = defaultdict(list)
        self.right_calculations: dict[tuple[Fraction, ...], list[int]] = defaultdict(list)
        for place, passage in enumerate(passages):
            for number in self.numbers[place]:
                self.places_of[number].append(place)
            for found in passage.calculations:
                if found.holds:
                    self.right_calculations[found.value, *_operands(found)].append(place)
        self.retractions = [place for place, passage in enumerate(passages) if passage.retraction]
        self.hesitating_steps = {passage.step for passage in passages if _HESITATES.search(passage.text)}

    def is_new(self, number: Fraction, step: int, slip: Calculation) -> bool:
        """A number that was there before the slip may mean something else after it."""
        places = self.places_of.get(number)
        is_earlier = places and self.passages[places[0]].step < step
        return not (is_earlier or number in self.given or number in _operands(slip))

    def uses(self, origin: int, slip: Calculation, true_value: Fraction | None, most: int) -> _Uses:
        """Follow the result of the slip at `origin`, through `most` mentions of false values."""
        false_values, last = set[Fraction](), origin
        coming: list[tuple[int, Fraction]] = []  # The next mention of each false value.

        def await_mention(value: Fraction, after: int) -> None:
            if (place := _first_from(self.places_of.get(value, ()), after + 1)) is not None:
                heapq.heappush(coming, (place, value))

        def add(values: set[Fraction], place: int) -> None:
            for value in values - false_values:
                false_values.add(value)
                if self.is_new(value, self.passages[origin].step, slip):
                    await_mention(value, place)

        add({abs(slip.stated)}, origin)
        while coming and most > 0:
            place, value = heapq.heappop(coming)
            passage = self.passages[place]
            derived = passage.results_from.get(value, set())
            is_beside_truth = true_value in self.numbers[place] and true_value not in derived
            if not is_beside_truth and not passage.retraction:
                last = max(last, place)
                add(derived, place)
            await_mention(value, place)
            most -= 1 + len(derived)
        return _Uses(false_values, last)

    def settle(self, origin: int, found: Calculation, most_uses: int) -> tuple[Slip, range | None]:
        """The slip at `origin` as the text shows it, and the steps after it if their moves must decide."""
        step = self.passages[origin].step
        slip = Slip(step, self.trace.steps[step].text[found.span], found.correction)
        again = _first_from(self.right_calculations.get((found.value, *_operands(found)), ()), origin + 1)
        if again is not None and abs(found.stated) not in self.answer:
            return slip.corrected(self.passages[again].step, "calculates it rightly"), None

        is_telling = self.is_new(abs(found.value), step, found) and abs(found.value) != abs(found.stated)
        true_value = abs(found.value) if is_telling else None
        uses = self.uses(origin, found, true_value, most_uses)
        last_step, reaches_answer = self.passages[uses.last].step, bool(uses.false_values & self.answer)
        if reaches_answer and last_step > step:
            return slip, None

        truths = [] if true_value is None else self.places_of.get(true_value, [])
        if (truth := _first_from(truths, uses.last + 1)) is not None:
            return slip.corrected(self.passages[truth].step, "mentions the right number"), None
        near = range(last_step, min(last_step + REACH + 1, len(self.trace.steps)))
        retraction = _first_from(self.retractions, uses.last + 1)
        if retraction is not None and (passage := self.passages[retraction]).step in near:
            return slip.corrected(passage.step, f'says "{passage.retraction}"'), None

        hesitates = self.trace.steps[step].thinking or self.hesitating_steps.intersection([step, *near])
        return slip, near if hesitates and not reaches_answer else None


def _by_moves(slip: Slip, near: range, moves: Mapping[int, frozenset[str]]) -> Slip:
    # A step that backtracks and then slips has not rejected its own slip.
    for step in near:
        if step > slip.step and "backtrack" in moves.get(step, ()):
            return slip.corrected(step, "seems to go back on earlier work")
    if "explore" in moves.get(slip.step, ()):
        return replace(slip, fate="guess", evidence="that seems to be only a guess")
    return slip


def slips(trace: Trace, step_moves: StepMoves = lambda _: {}) -> tuple[Slip, ...]:
    """The false calculations of `trace`. `step_moves` is asked only where the text leaves one's fate open."""
    passages = list(_passages(trace))
    false = {place: passage.slip for place, passage in enumerate(passages) if passage.slip}
    if not false:
        return ()
    index = _TraceIndex(trace, passages)
    most_uses = _FULLY_FOLLOWED * sum(map(len, index.numbers)) // len(false)
    settled = [index.settle(place, calculation, most_uses) for place, calculation in false.items()]
    found = [slip for slip, _ in settled]
    undecided = [(number, near) for number, (_, near) in enumerate(settled) if near]
    moves: dict[int, frozenset[str]] = {}
    for start in range(0, len(undecided), _ASKED_AT_ONCE):
        batch = undecided[start : start + _ASKED_AT_ONCE]
        wanted = {step for number, near in batch for step in (found[number].step, *near) if step not in moves}
        if wanted:
            moves |= step_moves(sorted(wanted))
        for number, near in batch:
            found[number] = _by_moves(found[number], near, moves)
        if any(found[number].fate == "stands" for number, _ in batch):
            break
    return tuple(found)
