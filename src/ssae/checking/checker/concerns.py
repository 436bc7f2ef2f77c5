"""What a reader would find odd in a solution's text, each with a sentence that says so."""

import re
from collections.abc import Iterator
from fractions import Fraction

from ssae.checking.steps.signals import numbers_in, variants
from ssae.traces import Trace, extract_answer
from ssae.traces.calculations.arithmetic import calculations
from ssae.traces.calculations.expressions import NUMBER, value_of
from ssae.traces.calculations.formulas import false_equations
from ssae.traces.steps.maths import unbreakable_spans

_HEDGE_WORDS = {
    "objection": r"however",
    "guess": r"(?<!let's )(?<!let us )assum\w+|seems?|might|likely|probably|perhaps|suggests?|appears to",
    "second thoughts": r"mistake|error|incorrect\w*"
    r"|re-?(?:evaluat|examin|consider|assess|check|calculat|visit)\w*"
    r"|misunderst\w+|misinterpret\w*|oversight|make sense|corrected|correction|discrepancy",
    "dead end": r"cannot|can't|not possible|impossible|not (?:a )?(?:valid|whole|an integer)",
}
_HEDGES = {name: re.compile(rf"\b(?:{words})\b", re.I) for name, words in _HEDGE_WORDS.items()}
"""Words with which a solution shows that it is in trouble."""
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

_Found = Iterator[tuple[str, str]]


def _operands(text: str) -> set[Fraction]:
    """The numbers that stand beside an operator, also in algebra and in what `calculations` cannot read."""
    text = _DECORATION.sub(" ", text)
    return {
        value_of(found[0])
        for found in NUMBER.finditer(text)
        if _BEFORE_OPERAND.search(text, max(found.start() - 12, 0), found.start())
        or _AFTER_OPERAND.match(text, found.end())
    }


def _shown(number: Fraction) -> str:
    return str(number) if number.denominator == 1 else f"{float(number):g}"


class _Solution:
    def __init__(self, trace: Trace) -> None:
        self.question, self.steps = trace.question, [step.text for step in trace.steps]
        self.text = "\n".join(self.steps)
        self.given = set(map(value_of, NUMBER.findall(_CLOCK.sub("", self.question))))
        self.operands = _operands(self.text)
        self.worked = [(n, c) for n, step in enumerate(self.steps) for c in calculations(step, self.question)]
        # `trace.answer` is not filled in by every way of reading, and the score must not depend on that.
        written = extract_answer(self.text) or ""
        self.answer = value_of(written) if NUMBER.fullmatch(written.removeprefix("-")) else None

    def of_steps(self) -> _Found:
        for place, found in self.worked:
            if not found.holds:
                yield "false calculation", f"In step {place}, {found.correction}."
        for place, found in self.worked[:-1]:
            if len(found.right) == 1 and found.stated not in self.operands and found.stated != self.answer:
                yield "result unused", f"Step {place} works out {_shown(found.stated)}, and nothing uses it."
        hedges = {kind: words for kind, words in _HEDGES.items() if not words.search(self.question)}
        for place, step in enumerate(self.steps):
            for equation in false_equations(step):
                yield "false equation", f"In step {place}, {equation} does not seem to hold."
            for kind, words in hedges.items():
                if said := words.search(step):
                    yield kind, f'Step {place} says "{said[0]}", which is commoner in wrong solutions.'

    def of_answer(self, answer: Fraction) -> _Found:
        stated = f"The answer, {_shown(answer)},"
        if answer.denominator > 1 and not _ALLOWS_DECIMALS.search(self.question):
            yield "decimal answer", f"{stated} is not a whole number, and the question has no decimals."
        if answer in self.given:
            yield "answer from the question", f"{stated} is one of the question's own numbers."

    def of_word_problem(self) -> _Found:
        mentioned = variants(numbers_in(self.text))
        used = variants(self.operands) | {100 * share for share in self.operands}
        used.update(map(value_of, _SET_EQUAL.findall(self.text)))
        for number in sorted(self.given - used - {1}):
            gives = f"The question gives {_shown(number)},"
            if number not in mentioned:
                yield "number left out", f"{gives} and the solution never uses it."
            elif self.given & used:  # Some styles spell out no calculation at all.
                yield "number not calculated with", f"{gives} and no calculation uses it."
        is_whole = "$" not in self.question and not _ALLOWS_DECIMALS.search(self.question)
        for place, found in self.worked:
            if is_whole and found.value > 1 and found.value.denominator > 1:
                yield "broken result", f"Step {place} gets {found.result}, which is not a whole number."
            if found.value < 0:
                yield "negative result", f"Step {place} gets {found.result}, which is negative."
        if self.answer is not None:
            stated = f"The answer, {_shown(self.answer)},"
            if self.answer <= 0:
                yield "answer of nothing", f"{stated} is not above zero, which is unusual in a word problem."
            results = [found.stated for _, found in self.worked]
            if results and self.answer not in variants({results[-1], 100 * results[-1]}):
                why = f"{stated} is not the result of the last calculation that is spelled out."
                yield "answer that is not the last result", why


def concerns_of(trace: Trace) -> dict[str, str]:
    """Those of `KINDS` that apply to `trace`, each with a sentence on its first case."""
    solution = _Solution(trace)
    found = list(solution.of_steps())
    if solution.answer is not None:
        found += solution.of_answer(solution.answer)
    if not unbreakable_spans(trace.question):
        found += solution.of_word_problem()
    return dict(reversed(found))
