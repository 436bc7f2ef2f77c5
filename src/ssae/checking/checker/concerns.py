"""What a reader would find odd in a solution's text, such as a number of the question that it leaves out.

Each kind of oddity is an input of the checker. The rules that find them are loose, which does a score no
harm, since its weights and thresholds were fitted to these very rules. A sentence beside the text must be
true, though. So an oddity has one only if a second, strict reading confirms it.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from ssae.checking.checker.mentions import Mentions, mentions_in
from ssae.checking.steps.signals import numbers_in, variants
from ssae.traces import Trace, extract_answer
from ssae.traces.calculations.arithmetic import Calculation, calculations
from ssae.traces.calculations.expressions import LABEL, NUMBER, readings, spelled, value_of
from ssae.traces.calculations.formulas import false_equations
from ssae.traces.steps import cues
from ssae.traces.steps.maths import unbreakable_spans

_HEDGES = {name: cues.pattern(words) for name, words in cues.HEDGES.items()}
KINDS = (
    "false calculation",
    "false equation",
    *_HEDGES,
    "result unused",
    "decimal answer",
    "answer from the question",
    # These hold of word problems. Where a question has formulas, they are nothing unusual.
    "number left out",
    "number not calculated with",
    "broken result",
    "negative result",
    "answer of nothing",
    "answer that is not the last result",
)
_DECORATION = re.compile(r"\\(?:text|mathrm) ?\{[^{}0-9]*\}|\\[,;! $%]|[$%]|\*\*")
_BEFORE_OPERAND = re.compile(r"(?:[-+*/×÷·x(^{]|times|cdot|div|plus|minus|by|of|per) *$")
_AFTER_OPERAND = re.compile(r"[A-Za-z \\{}/]{0,30}?(?:[-+*/×÷·)^}]| x |times|cdot|div|plus|minus)|[a-z]\b")
_SET_EQUAL = re.compile(rf"[-+] ?[0-9.(]{{0,12}}[A-Za-z]\)? ?= ?\$?({NUMBER.pattern})")
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}")
_ALLOWS_DECIMALS = re.compile(r"\.[0-9]|decimal|nearest|cents")
_ON_ITS_OWN = re.compile(
    rf"(?<![\w/^{{])(?<![0-9][.,:])(?<![0-9], )(?>{NUMBER.pattern})(?![/}}^]|[.,:][0-9]|,? 000|st|nd|rd|th)"
)
"""A number that is no part of a fraction, a power, a name or a longer number."""
_MARKED_ANSWER = re.compile(
    rf"(?:\\boxed\{{|####|\banswer(?: is)?:?)[\s*$\\(]{{0,8}}(?P<number>-?(?>{NUMBER.pattern}))"
    r"(?! ?(?:thousand|[mb]illion))(?=[^0-9\n{^]{0,40}(?:\n|\Z))",
    re.I,
)
_LAST_WORDS = 400  # The characters at the end of a solution that are searched for its last sentence.


class Concern(NamedTuple):
    kind: str
    sentence: str | None
    """None unless it is certain."""
    step: int | None = None
    """None if it is of the solution as a whole."""


class _Worked(NamedTuple):
    step: int
    calculation: Calculation
    end: int
    """Its place in the whole solution."""


def _operands(text: str) -> set[Fraction]:
    """The numbers that stand beside an operator, also in algebra and in what `calculations` cannot read."""
    text = _DECORATION.sub(" ", LABEL.sub("", text))
    return {
        value_of(found[0])
        for found in NUMBER.finditer(text)
        if _BEFORE_OPERAND.search(text, max(found.start() - 12, 0), found.start())
        or _AFTER_OPERAND.match(text, found.end())
    }


def _signed(number: str) -> Fraction:
    return -value_of(number) if number.startswith("-") else value_of(number)


def _has_one_value(calculation: Calculation) -> bool:
    """Whether its left side can be read in one way only, and is no percentage."""
    return len(readings(calculation.left)) == 1 and calculation.right[-1].kind != "percent"


class _SolutionText:
    def __init__(self, trace: Trace) -> None:
        self.question, self.steps = trace.question, [step.text for step in trace.steps]
        self.text = "\n".join(self.steps)
        self.given = set(map(value_of, NUMBER.findall(_CLOCK.sub("", self.question))))
        self.plainly_given = {value_of(number): number for number in _ON_ITS_OWN.findall(self.question)}
        self.operands = _operands(self.text)
        starts = [0, *accumulate(len(step) + 1 for step in self.steps)]
        self.worked = [
            _Worked(number, found, starts[number] + found.span.stop)
            for number, step in enumerate(self.steps)
            for found in calculations(step, self.question)
        ]
        # `trace.answer` is not filled in by every way of reading, and the score must not depend on that.
        self.written_answer = extract_answer(self.text, question=self.question) or ""
        is_number = NUMBER.fullmatch(self.written_answer.removeprefix("-"))
        self.answer = _signed(self.written_answer) if is_number else None

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.question, self.text)

    @cached_property
    def answer_in_words(self) -> str | None:
        """Such as "The answer, 12,". It is None if another number may be the answer."""
        ending = self.text.rstrip()[-_LAST_WORDS:]
        marked = _MARKED_ANSWER.findall(ending)
        if marked and set(map(_signed, marked)) == {self.answer}:
            return f"The answer, {marked[-1]},"
        last_sentence = re.split(r"[.!?]\s|\n", ending)[-1]
        numbers = re.findall(rf"-?{NUMBER.pattern}", last_sentence)
        is_alone = len(list(mentions_in(last_sentence))) == 1
        if is_alone and list(map(_signed, numbers)) == [self.answer]:
            return f"The number that it ends on, {numbers[0]},"
        return None

    def _of_answer(self, kind: str, predicate: str, is_certain: bool = True) -> Concern:
        subject = self.answer_in_words if is_certain else None
        return Concern(kind, f"{subject} {predicate}." if subject else None)

    def in_steps(self) -> Iterator[Concern]:
        for step, found, _ in self.worked:
            if not found.holds:
                yield Concern("false calculation", f"In step {step}, {found.correction}.", step)
        hedges = {kind: words for kind, words in _HEDGES.items() if not words.search(self.question)}
        for step, text in enumerate(self.steps):
            for equation, is_certain in false_equations(text, self.question):
                sentence = f"In step {step}, {equation} does not hold."
                yield Concern("false equation", sentence if is_certain else None, step)
            for kind, words in hedges.items():
                if said := words.search(text):
                    sentence = f'Step {step} says "{said[0]}", which the checker counts against a solution.'
                    yield Concern(kind, sentence, step)

    def unused_results(self) -> Iterator[Concern]:
        for step, found, end in self.worked[:-1]:
            if len(found.right) == 1 and found.stated not in self.operands and found.stated != self.answer:
                result = found.right[0].text
                may_be_used = self.mentions.may_go_on_at(end) or self.mentions.may_calculate_with(result, end)
                may_be_rounded = found.value.denominator > 1 or found.stated.denominator > 1
                is_certain = self.answer_in_words and not may_be_used and not may_be_rounded
                sentence = f"Step {step} works out {result}, and no later calculation contains that number."
                yield Concern("result unused", sentence if is_certain else None, step)

    def odd_answer(self) -> Iterator[Concern]:
        if self.answer is None:
            return
        if self.answer.denominator > 1 and not _ALLOWS_DECIMALS.search(self.question):
            yield self._of_answer("decimal answer", "is not a whole number, and the question has no decimals")
        if self.answer in self.given:
            is_certain = self.answer in self.plainly_given
            yield self._of_answer("answer from the question", "is also a number in the question", is_certain)

    def _forms(self, number: str) -> list[str]:
        """A number of the question as a solution may use it: a rise of 10% as 1.1, and a fall as 0.9."""
        if not re.search(rf"{re.escape(number)} ?(?:\\?%|per ?cent)", self.question):
            return [number]
        share = float(value_of(number))
        return [number, f"{100 + share:g}", f"{100 - share:g}"]

    def unused_numbers(self) -> Iterator[Concern]:
        mentioned = variants(numbers_in(self.text))
        used = variants(self.operands) | {100 * share for share in self.operands}
        used.update(map(value_of, _SET_EQUAL.findall(self.text)))
        for value in sorted(self.given - used - {1}):
            number = self.plainly_given.get(value)
            if value not in mentioned:
                is_certain = number and not any(map(self.mentions.has, self._forms(number)))
                sentence = f"The question gives {number}, and the solution never mentions that number."
                yield Concern("number left out", sentence if is_certain else None)
            elif self.given & used:  # Some styles spell out no calculation at all.
                is_certain = number and not any(map(self.mentions.may_calculate_with, self._forms(number)))
                sentence = f"The question gives {number}, and no written calculation contains that number."
                yield Concern("number not calculated with", sentence if is_certain else None)

    def odd_results(self) -> Iterator[Concern]:
        expects_whole = "$" not in self.question and not _ALLOWS_DECIMALS.search(self.question)
        for step, found, _ in self.worked:
            oddities = {}
            if expects_whole and found.value > 1 and found.value.denominator > 1:
                oddities["broken result"] = "not a whole number"
            if found.value < 0:
                oddities["negative result"] = "negative"
            for kind, oddity in oddities.items():
                sentence = f"In step {step}, {spelled(found.left)} is {found.result}, which is {oddity}."
                yield Concern(kind, sentence if _has_one_value(found) else None, step)

    def unfounded_answer(self) -> Iterator[Concern]:
        if self.answer is None:
            return
        if self.answer <= 0:
            yield self._of_answer(
                "answer of nothing", "is not above zero, which is unusual in a word problem"
            )
        if not self.worked:
            return
        step, last, end = self.worked[-1]
        if self.answer not in variants({last.stated, 100 * last.stated}):
            is_last = not self.mentions.may_calculate_after(end) and not self.mentions.may_go_on_at(end)
            is_rounded = min(abs(self.answer - last.stated), abs(self.answer - last.value)) < 1
            result = spelled(last.right)
            is_certain = is_last and len(last.right) == 1 and not is_rounded
            predicate = f"is not the result of the last written calculation, which is {result} in step {step}"
            yield self._of_answer("answer that is not the last result", predicate, is_certain)


def all_concerns(trace: Trace) -> list[Concern]:
    """Every case of each of `KINDS` in `trace`."""
    solution = _SolutionText(trace)
    found = [*solution.in_steps(), *solution.unused_results(), *solution.odd_answer()]
    if not unbreakable_spans(trace.question):
        found += [*solution.unused_numbers(), *solution.odd_results(), *solution.unfounded_answer()]
    return found


def concerns_of(trace: Trace) -> dict[str, str | None]:
    """Those of `KINDS` that apply to `trace`, each with the sentence on its first certain case, if any."""
    sentences: dict[str, str | None] = {}
    for kind, sentence, _ in all_concerns(trace):
        sentences[kind] = sentences.get(kind) or sentence
    return sentences
