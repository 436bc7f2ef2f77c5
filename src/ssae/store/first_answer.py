"""Where a trace first arrives at the answer that it finally gives.

A step arrives at the answer if it states it as a conclusion. A guess, a restated given, and the same number
as a stage of the work or with another kind of unit do not count. The steps' moves tell these apart where they
are given, and cue words where they are not. No step is better than a wrong one, so there is none where the
answer is a long text, where it may have been reached earlier in other words, or where the model wavers.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from ssae.traces import Trace
from ssae.traces.answers.equivalence import kind_of, letter_of
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.answers.mentions import as_number, calculates, mentions, plain, values
from ssae.traces.steps import cues

Moves = Sequence[str | None]

_STEPS_AHEAD = 12
"""A result that is only a stage on the way is put to use within this many steps."""
_CLOSING_STEPS = 3
_LONGEST_PHRASE = 8
_LONGEST_FORMULA = 200
_MOST_WORDS = 0.6
"""A step with this share of the words of an answer may be stating it."""
_RIVALS = 2
"""A model wavers if it goes on to name another answer in this many steps."""

_LOOKS_BACK = cues.pattern(
    r"\b(?:wait|hold on|check\w*|verify|confirm|make sure|alternatively|another|again|answer|seems)\b"
)
_GIVES_UP = cues.pattern(cues.GIVES_UP)
_TENTATIVE = cues.pattern(cues.GUESSES, cues.OFFERS_ALTERNATIVE, r"\?\W*$")
_CONDITIONAL = cues.pattern(rf"{cues.LEAD}(?:if|suppose|in that case|the (?:question|problem|user))\b")
_NAMES_ANSWER = cues.pattern(cues.STATES_ANSWER, r"\bgo with\b|\b(?:correct|right) (?:choice|option)\b")
_CONCLUDES = cues.pattern(cues.CONCLUDES)
_CLOSES = cues.pattern(r"\\boxed|final answer")
_GROUPING = r"[ ()*_\[\]]"
_WORD = re.compile(r"[^\W\d_]{3,}|\d{2,}")
_SMALL_WORDS = frozenset({"the", "you", "your", "should", "and", "are", "was", "that", "than"})


class _Thinking:
    """The steps that are searched. Each is parsed once, and only if it is needed."""

    def __init__(self, question: str, written: Sequence[str], moves: Moves) -> None:
        self.question, self.written, self.moves = plain(question), written, moves
        self._known, self._steps_read = set(values(self.question)), 0

    @cached_property
    def texts(self) -> list[str]:
        return list(map(plain, self.written))

    def known_by(self, place: int) -> set[float]:
        """The numbers of the question and of the steps up to `place`, which must not fall between calls."""
        for text in self.texts[self._steps_read : place + 1]:
            self._known.update(values(text))
        self._steps_read = place + 1
        return self._known

    def is_tentative(self, place: int) -> bool:
        """Whether a step only floats or repeats what it says."""
        move = self.moves[place]
        return move in ("explore", "read") or (
            move != "answer" and bool(_TENTATIVE.search(self.texts[place]))
        )

    def asserts(self, place: int) -> bool:
        return not self.is_tentative(place) and not _CONDITIONAL.search(self.texts[place])

    def names_answer(self, place: int) -> bool:
        return self.moves[place] == "answer" or bool(_NAMES_ANSWER.search(self.texts[place]))


def _work_goes_on(thinking: _Thinking, place: int, answer: float) -> bool:
    """Whether, before the model looks back, it calculates with the value or reaches a new result."""
    for later in range(place + 1, min(place + 1 + _STEPS_AHEAD, len(thinking.texts))):
        text = thinking.texts[later]
        if thinking.moves[later] in ("verify", "answer") or _LOOKS_BACK.search(text):
            return False
        for mention in mentions(text):
            if mention.value == answer:
                if mention.is_operand:
                    return True
            elif mention.is_result and mention.value not in thinking.known_by(place):
                return True
    return False


def _measure(answer: float, statements: Sequence[str]) -> str | None:
    """What the answer measures, by the first of `statements` that gives it a unit."""
    found = (m.measure for text in statements for m in mentions(plain(text)) if m.value == answer)
    return next(filter(None, found), None)


def _first_number(thinking: _Thinking, answer: float, measure: str | None) -> int | None:
    is_given, last_stated = answer in values(thinking.question), None
    for place, text in enumerate(thinking.texts):
        if answer not in values(text):
            continue
        stated = [
            mention
            for mention in mentions(text)
            if mention.value == answer
            and not mention.is_operand
            and (measure is None or mention.measure in (None, measure))
        ]
        if not stated:
            continue
        previous = thinking.texts[place - 1] if place else ""
        is_calculated = any(m.is_result for m in stated) and calculates(f"{previous} {text}")
        if thinking.is_tentative(place) and not is_calculated:
            continue
        if "answer" in text or thinking.moves[place] == "answer":
            return place
        # A given, or a small number in words, is the answer only where it comes out of a calculation.
        if (is_given or not any(map(str.isdigit, text))) and not is_calculated:
            continue
        if not _work_goes_on(thinking, place, answer):
            return place
        last_stated = place
    return last_stated


def _first_formula(thinking: _Thinking, formula: str) -> int | None:
    signs = re.sub(_GROUPING, "", formula)
    if not 1 < len(signs) <= _LONGEST_FORMULA:
        return None
    # It must stand whole, and not as a part of a longer formula.
    whole = f"{_GROUPING}{{0,4}}".join(map(re.escape, signs))
    pattern = re.compile(rf"(?<![\w./^+-]){whole}[)\]]*(?: ?(?:$|[,;=≈]|\.(?!\d))| [a-z]{{2}})")
    is_given = pattern.search(thinking.question)
    for place, text in enumerate(thinking.texts):
        if not pattern.search(text) or thinking.is_tentative(place):
            continue
        if not is_given or thinking.names_answer(place) or _CONCLUDES.search(text):
            return place
    return None


def _first_claim(thinking: _Thinking, says_it: Callable[[int], object], in_passing: bool) -> int | None:
    """For an answer that is chosen and not calculated. With `in_passing`, any conclusion may state it."""
    for place, text in enumerate(thinking.texts):
        concludes = thinking.names_answer(place) or (in_passing and _CONCLUDES.search(text))
        if concludes and says_it(place) and thinking.asserts(place):
            later = range(place + 1, len(thinking.texts))
            rivals = [
                n for n in later if "answer" in thinking.texts[n] and _offers(thinking, n) and not says_it(n)
            ]
            return None if len(rivals) >= _RIVALS else place
    return None


def _offers(thinking: _Thinking, place: int) -> bool:
    return thinking.is_tentative(place) or bool(_NAMES_ANSWER.search(thinking.texts[place]))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _WORD.findall(text) if word not in _SMALL_WORDS}


def _first_choice(thinking: _Thinking, answer: str) -> int | None:
    """For a letter, a yes or a no, or a short phrase."""
    phrase = plain(answer).strip(".")
    if letter := letter_of(answer) or letter_of(f"({phrase})"):
        pattern = re.compile(
            rf"\b{letter}\b(?! [a-z]{{3}})|\({letter.lower()}\)|(?i:(?:option|choice) {letter}\b)"
        )
        return _first_claim(thinking, lambda place: pattern.search(thinking.written[place]), in_passing=False)
    if phrase in ("yes", "no", "true", "false"):
        pattern = re.compile(rf"\b(?:answer|is|be|with)\W+{phrase}\b(?! (?!because|since|as\b|and\b)\w)")
        return _first_claim(thinking, lambda place: pattern.search(thinking.texts[place]), in_passing=False)
    if len(phrase.split()) > _LONGEST_PHRASE or not (stems := _stems(phrase)):
        return None
    shares = [len(stems & _stems(text)) / len(stems) for text in thinking.texts]
    first = _first_claim(thinking, lambda place: shares[place] == 1, in_passing=True)
    earlier = range(first - 1 if first else 0)
    return None if any(shares[n] >= _MOST_WORDS and thinking.asserts(n) for n in earlier) else first


def is_declined(answer: str | None, steps: Sequence[str]) -> bool:
    """Whether a finished trace ends by saying that the question cannot be answered."""
    closing = steps[-_CLOSING_STEPS:]
    if not any(_GIVES_UP.search(plain(text)) for text in (answer or "", *closing)):
        return False
    # A refusal may end on a number, which is no answer unless it is marked as one.
    marked = marked_answer("\n".join(closing))
    return marked is None or kind_of(marked) == "words"


def first_answer_in(
    question: str,
    answer: str | None,
    steps: Sequence[str],
    thinking: Sequence[bool],
    moves: Moves | None = None,
) -> int | None:
    """As `first_answer`, from the parts of a trace that was not cut off."""
    searched = steps
    if any(thinking):
        searched = [text if thinks else "" for text, thinks in zip(steps, thinking, strict=True)]
    search = _Thinking(question, searched, [None] * len(steps) if moves is None else moves)
    if is_declined(answer, steps):
        return next((place for place, text in enumerate(search.texts) if _GIVES_UP.search(text)), None)
    if answer is None:
        return None
    *left_sides, value = re.split("[=≈]", plain(answer))
    if len(left_sides) > 1 and "," in answer:  # It has several parts, which no one step need hold.
        return None
    if (number := as_number(value.strip())) is not None:
        measure = _measure(number, [answer, *reversed(steps[-_CLOSING_STEPS:])])
        return _first_number(search, number, measure)
    is_formula = kind_of(answer) == "value" and len(value) > 1
    place = _first_formula(search, value) if is_formula else _first_choice(search, answer)
    # What is first recognised in the closing statement was most likely reached before it, in other words.
    return None if place is None or _CLOSES.search(steps[place]) else place


def first_answer(trace: Trace, moves: Moves | None = None) -> int | None:
    """The first step of the thinking in which the model arrives at the answer that it finally gives.

    That the question cannot be answered is an answer too. Where no step is marked as thinking, all are
    searched.

    Args:
        trace: The trace.
        moves: Each step's move, if they are known.

    Returns:
        The step's number. None if the trace was cut off, has no answer or reaches it only in the write-up,
        and wherever the step cannot be told.
    """
    if trace.cut_off:
        return None
    texts, thinking = [step.text for step in trace.steps], [step.thinking for step in trace.steps]
    return first_answer_in(trace.question, trace.answer, texts, thinking, moves)
