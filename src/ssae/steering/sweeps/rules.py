"""A second judge of moves: rules that follow the moves' definitions, with no model and no fitted number.

A steering vector can learn a move's wording and nothing else. So wording alone is not enough here: a check
has to work a result out again, a plan has to name an operation, and a step that copies an earlier one counts
for nothing. The rules read English. They miss many steps, so compare their rates only with each other.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ssae.sae.move_names import USUAL_MARKS, USUAL_MOVES
from ssae.traces import Trace
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.calculations.expressions import NUMBER, value_of

NAMES = USUAL_MOVES + USUAL_MARKS
"""What the rules can judge."""


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.I)


_WORD = _pattern(r"(?<!\\)\b[a-z]{3,}")
_NUMBERING = _pattern(r"^\W*(step )?\d{1,2}[.:)]\s")
_FILLERS = {"let", "okay", "wait", "hmm", "just", "need", "problem", "question", "says", "think", "maybe"}
_LEAD = r"^\W*((so|but|and|now|then|well|ok|okay|alright|wait|hmm+|oh|actually|also|first|next|finally)\W+)*"
_INTENT = r"\b(let me|let's|let us|(i|we)('ll| will| should| need to| have to| must| can))\b"
_CHECK = r"(check|verif|confirm|make sure|re-?calculat|re-?comput|test|(plug|substitut)\w* (\w+ ){0,3}back)"
_OPERATION = (
    r"(comput|calculat|find|figure out|determin|solv|add|sum|subtract|multipl|divid|convert|substitut|plug"
    r"|simplif|expand|factor|count|list|set up|break|apply|use|write|express|compar)"
)
_OPERATOR = r"([-+*/×÷·^]|\\(times|cdot|div)|\b(plus|minus|times|x|(divided|multiplied) by|of)\b)"

_CALCULATES = _pattern(rf"\d[^\d=.]{{0,25}}?{_OPERATOR}[\s$(\\]*\d|\\d?frac\{{[^}}]*\d")
_UNKNOWN = _pattern(r"\d[a-z]\b(?! ?\d)|[-+*/] ?[a-z]\b|(?<![\w'])[a-z] ?[-+*/]")
_EQUALS = _pattern(r"[=≈]|\\approx|\b(is|equals|gives|makes|get|be)\b")
_OPENS_CHECK = _pattern(rf"({_INTENT}|\b(just )?to\b).{{0,40}}\b{_CHECK}|{_LEAD}(double.)?{_CHECK}")
_VERDICT = _pattern(
    r"^\W*(so\W+)?(yes|yep|correct|right)\b|\b(checks out|matches|consistent|confirms|same (result|answer)"
    r"|(is|seems|looks|that's|are) (indeed |all )?(correct|right))\b"
)
_PLANS = _pattern(rf"({_INTENT}.{{0,30}}\b|{_LEAD}(to )?){_OPERATION}")
_REASONS = _pattern(
    r"\b(because|since|means|implies|therefore|thus|so|if|must|formula|recall|denote|represents?|let \w be)\b"
)
_FLOATS = _pattern(
    r"\b(maybe|perhaps|alternatively|what if|possibly|another (way|approach|method|possibility))\b"
    r"|\b(could|might) (be|mean)\b"
)
_PAUSES = _pattern(r"\b(hmm+|wait|hold on|let me (think|see)|let's (think|see)|confus\w+|tricky)\b")
_HEADS_ANSWER = _pattern(r"^\W*(final )?answer\W*$|\banswer (should|would|must) be\b")
_DOUBTS = _pattern(
    r"\b(not (entirely |quite |so )?(sure|certain|clear)|unsure|unclear|confus\w+|strange|weird|puzzl\w+"
    r"|(made|make|making) (a|an|some) (mistake|error)|mis(read|underst|interpret|calculat)\w*|missing some\w+"
    r"|(n't|not) (seem right|make sense|add up)|seems (off|odd|wrong)|is that (right|correct))\b"
    r"|^\W*(but |hmm+\W+)?(wait|hold on)\b.*\?"
)
_REJECTS = _pattern(
    rf"{_LEAD}no\b[,.]|\b(scratch that|start over|(i|that|this) (was|is) (wrong|incorrect|mistaken)"
    r"|i made (a|an) (mistake|error)|(that|this)('s| is) not (right|correct|it)"
    r"|(that|this|which) (can't be|(doesn't|won't|wouldn't) (work|help)))"
)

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
class _Step(_Text):
    """A step, with how it stands to the question and the steps before it."""

    is_copy: bool
    new_words: int
    has_new_number: bool
    reworks: bool
    """Whether it does an earlier calculation again, forwards or backwards, or reaches its result anew."""
    substitutes: bool
    """Whether it works from an earlier result to a number of the question, which also happens by chance."""


def _in_context(question: _Text, texts: Sequence[str]) -> Iterator[_Step]:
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
        yield _Step(step.text, key in said, len(step.words - words), bool(new_numbers), reworks, substitutes)
        said.add(key)
        words |= step.words
        results |= new_numbers


def _checks(steps: Sequence[_Step]) -> set[int]:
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


def _move(step: _Step, question: _Text) -> str | None:
    """The move of a step that is no part of a check."""
    if marked_answer(step.text) or step.has(_HEADS_ANSWER):
        return "answer"
    if step.has(_OPENS_CHECK) or step.has(_VERDICT):
        return None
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
        names = {"verify" if at in checks else _move(step, question)}
        if step.has(_DOUBTS) and any(one.numbers or one.words & question.words for one in ahead):
            names.add("doubt")
        if at and step.has(_REJECTS) and any(one.has_new_number or one.new_words > 1 for one in ahead[1:]):
            names.add("backtrack")
        shown.append(set() if step.is_copy else set(filter(None, names)))
    return shown
