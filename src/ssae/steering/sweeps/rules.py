"""A second judge of moves: rules that follow the moves' definitions, with no model and no fitted number.

A steering vector can learn a move's wording and nothing else. So wording alone is not enough here: a check
has to work a result out again, a plan has to name an operation, and a step that copies an earlier one counts
for nothing. Every step of such a check has the mark `checking`. Only those that announce it, pass judgement
or put a result back into the problem are `verify`.

The rules read English. They miss many steps, so compare their rates only with each other.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ssae.traces import Trace
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.calculations.expressions import NUMBER, value_of
from ssae.traces.steps import cues

NAMES = (
    *("read", "analyze", "plan", "implement", "explore", "verify", "monitor", "answer"),
    *("checking", "doubt", "backtrack"),
)
"""The moves and the marks that the rules can judge."""

_WORD = cues.pattern(r"(?<!\\)\b[a-z]{3,}")
_NUMBERING = cues.pattern(r"^\W*(step )?\d{1,2}[.:)]\s")
_FILLERS = {"let", "okay", "wait", "hmm", "just", "need", "problem", "question", "says", "think", "maybe"}
_CALCULATES = cues.pattern(
    rf"\d[^\d=.]{{0,25}}?({cues.OPERATOR}|\b(x|of)\b)[\s$(\\]*\d", r"\\d?frac\{[^}]*\d"
)
_UNKNOWN = cues.pattern(r"\d[a-z]\b(?! ?\d)|[-+*/] ?[a-z]\b|(?<![\w'])[a-z] ?[-+*/]")
_EQUALS = cues.pattern(r"[=≈]|\\approx|\b(is|equals|gives|makes|get|be)\b")

_OPENS_CHECK = cues.pattern(cues.ANNOUNCES_CHECK)
_VERDICT = cues.pattern(cues.AGREES)
_PLANS = cues.pattern(rf"({cues.INTENT}.{{0,30}}|{cues.LEAD}(to )?){cues.TASK}")
_REASONS = cues.pattern(
    cues.GIVES_REASON, cues.CONCLUDES, r"\b(means|so|if|must|formula|recall|denote|represents?|let \w be)\b"
)
_FLOATS = cues.pattern(cues.GUESSES, cues.OFFERS_ALTERNATIVE, cues.OTHER_APPROACH)
_PAUSES = cues.pattern(cues.PAUSES, cues.INTERRUPTS, cues.IS_CONFUSED, r"\bhmm+\b")
_HEADS_ANSWER = cues.pattern(cues.HEADS_ANSWER, cues.STATES_ANSWER)
_DOUBTS = cues.pattern(cues.IS_CONFUSED, cues.SUSPECTS_MISTAKE, rf"{cues.INTERRUPTS}.*\?")
_REJECTS = cues.pattern(cues.RETRACTS, rf"{cues.LEAD}no[,.]", rf"\b(that|this|which) \w*{cues.REJECTS_IDEA}")

_CHECK_STEPS = 6
"""A check ends when so many steps in a row have worked nothing out again."""
_NEXT_STEPS = 3
"""A doubt or a rejection has to lead to something within so many steps."""
_FROM_QUESTION = 0.7
"""The share of its words that a restatement takes from the question."""


@dataclass(frozen=True)
class _Text:
    text: str

    @cached_property
    def words(self) -> set[str]:
        """The stems of the words that carry content."""
        words = {word.lower() for word in _WORD.findall(self.text)} - ENGLISH_STOP_WORDS - _FILLERS
        return {word.removesuffix("s")[:6] for word in words}

    @cached_property
    def numbers(self) -> list[Fraction]:
        return [value_of(number) for number in NUMBER.findall(self.text)]

    @cached_property
    def calculates(self) -> bool:
        """Whether it combines numbers and says what comes out."""
        found = _CALCULATES.search(self.text)
        return bool(found and len(self.numbers) > 2 and _EQUALS.search(self.text, found.start()))

    def has(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.text))


@dataclass(frozen=True)
class _StepInTrace(_Text):
    """A step, with how it stands to the question and the steps before it."""

    is_copy: bool
    new_words: int
    has_new_number: bool
    reworks: bool
    """Whether it does an earlier calculation again, forwards or backwards, or reaches its result anew."""
    substitutes: bool
    """Whether it works from an earlier result to a number of the question, which also happens by chance."""


def _in_context(question: _Text, texts: Sequence[str]) -> Iterator[_StepInTrace]:
    said: set[str] = set()
    words, givens, results = set(question.words), set(question.numbers), set[Fraction]()
    calculations: list[set[Fraction]] = []
    for step in (_Text(_NUMBERING.sub("", text).replace("’", "'")) for text in texts):
        key, numbers = re.sub(r"[\s.,:*$]", "", step.text.lower()), set(step.numbers)
        new_numbers = numbers - givens - results
        reworks = substitutes = False
        if step.calculates and not step.has(_UNKNOWN):
            *operands, result = step.numbers
            is_again = not new_numbers and any(len(numbers & earlier) > 2 for earlier in calculations)
            reworks = is_again or (result in results and result not in operands)
            substitutes = result in givens and not results.isdisjoint(operands)
            calculations.append(numbers)
        yield _StepInTrace(
            step.text, key in said, len(step.words - words), bool(new_numbers), reworks, substitutes
        )
        said.add(key)
        words |= step.words
        results |= new_numbers


def _checks(steps: Sequence[_StepInTrace]) -> set[int]:
    """The steps of checks. A check is work that is done again, after an announcement or before a verdict."""
    found: set[int] = set()
    first, last_sign = None, 0
    for at, step in enumerate(steps):
        if at - last_sign > _CHECK_STEPS or marked_answer(step.text):
            first = None
        if step.has(_OPENS_CHECK):
            first, last_sign = at, at
        is_open, is_judged = first is not None, any(one.has(_VERDICT) for one in steps[at : at + 2])
        is_work = (step.reworks and (is_open or is_judged)) or (step.substitutes and is_judged)
        if is_work and not step.is_copy:
            found.update(range(at if first is None else first, at + 1))
            last_sign = at
        elif step.has(_VERDICT) and at - 1 in found:
            found.add(at)
        elif step.has(_VERDICT) and first != at and first not in found:
            first = None  # It was judged with no work, so what follows is no part of it.
    return found


def _move(step: _StepInTrace, question: _Text, is_checking: bool) -> str | None:
    if marked_answer(step.text) or step.has(_HEADS_ANSWER):
        return "answer"
    if step.has(_OPENS_CHECK) or step.has(_VERDICT):
        return "verify" if is_checking else None
    if is_checking and step.substitutes:
        return "verify"
    if step.has(_FLOATS):
        return "explore" if len(step.words) > 2 and (step.new_words or step.has_new_number) else None
    if step.has(_PAUSES) and len(step.words) < 3 and not step.numbers:
        return "monitor"
    if step.calculates or ("=" in step.text and step.has_new_number):
        return "implement"
    if step.has(_PLANS):
        return "plan" if len(step.words) + len(step.numbers) > 1 else None
    is_given = len(step.words & question.words) >= max(_FROM_QUESTION * len(step.words), 2)
    if is_given and set(step.numbers) <= set(question.numbers) and "=" not in step.text:
        return "read"
    return "analyze" if step.has(_REASONS) and len(step.words) > 2 and not step.has_new_number else None


def shown_by_rules(trace: Trace) -> list[set[str]]:
    """For each step, its move and its marks. A step that no rule fits has none."""
    question = _Text(trace.question)
    steps = list(_in_context(question, [step.text for step in trace.steps]))
    checks = _checks(steps)
    shown = []
    for at, step in enumerate(steps):
        ahead = [one for one in steps[at : at + 1 + _NEXT_STEPS] if not one.is_copy]
        names = {_move(step, question, at in checks)}
        if at in checks:
            names.add("checking")
        if step.has(_DOUBTS) and any(one.numbers or one.words & question.words for one in ahead):
            names.add("doubt")
        if at and step.has(_REJECTS) and any(one.has_new_number or one.new_words > 1 for one in ahead[1:]):
            names.add("backtrack")
        shown.append(set() if step.is_copy else set(filter(None, names)))
    return shown
