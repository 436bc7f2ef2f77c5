"""Where a trace first arrives at the answer that it finally gives.

A step arrives at the answer if it states it as a conclusion. A guess, a restated given, and the same number
as a stage of the work or with another kind of unit do not count. The steps' moves tell these apart where they
are given, and cue words where they are not. No step is better than a wrong one, so there is none where the
answer is a long text, where it may have been reached earlier in other words, or where the model wavers.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from ssae.traces import Trace
from ssae.traces.answers.equivalence import kind_of, letter_of
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.answers.mentions import as_number, calculates, may_mention, mentions, plain, values
from ssae.traces.steps import cues

Moves = Sequence[str | None]
StepMarks = Sequence[Sequence[str]]

_STEPS_AHEAD = 12
"""A result that is only a stage on the way is put to use within this many steps."""
_CLOSING_STEPS = 3
_ROUNDED_DIGITS = 3
_COMMON = 100
"""A smaller number may stand in a step by chance."""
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
_IS_CHOSEN = r"(?:is|must be|would be|sounds|seems) (?:the )?(?:more|most|correct|right|best|only|answer)\b"
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
_GROUPING = r"[ ()*_\[\]]"
_WORD = re.compile(r"[^\W\d_]{3,}|\d{2,}")
_SMALL_WORDS = frozenset({"the", "you", "your", "should", "and", "are", "was", "that", "than"})


class _Thinking:
    """The steps that are searched. Each is parsed once, and only if it is needed."""

    def __init__(self, question: str, written: Sequence[str], moves: Moves, marks: StepMarks) -> None:
        self.question, self.written, self.moves, self.marks = plain(question), written, moves, marks
        self._texts: dict[int, str] = {}
        self._known, self._steps_read = set(values(self.question)), 0

    def __len__(self) -> int:
        return len(self.written)

    def text(self, place: int) -> str:
        if place not in self._texts:
            self._texts[place] = plain(self.written[place])
        return self._texts[place]

    @cached_property
    def texts(self) -> list[str]:
        return list(map(self.text, range(len(self))))

    def known_by(self, place: int) -> set[float]:
        """The numbers of the question and of the steps up to `place`, which must not fall between calls."""
        for unread in range(self._steps_read, place + 1):
            self._known.update(values(self.text(unread)))
        self._steps_read = place + 1
        return self._known

    def is_tentative(self, place: int) -> bool:
        """Whether a step only floats or repeats what it says."""
        move = self.moves[place]
        return move in ("explore", "read") or (move != "answer" and bool(_TENTATIVE.search(self.text(place))))

    def asserts(self, place: int) -> bool:
        return not self.is_tentative(place) and not _CONDITIONAL.search(self.text(place))

    def names_answer(self, place: int) -> bool:
        return self.moves[place] == "answer" or bool(_NAMES_ANSWER.search(self.text(place)))

    def concludes(self, place: int) -> bool:
        return self.names_answer(place) or bool(_CONCLUDES.search(self.text(place)))


def _work_goes_on(thinking: _Thinking, place: int, answer: float) -> bool:
    """Whether, before the model looks back, it calculates with the value or reaches a new result."""
    for later in range(place + 1, min(place + 1 + _STEPS_AHEAD, len(thinking))):
        text = thinking.text(later)
        is_check = thinking.moves[later] == "verify" or "checking" in thinking.marks[later]
        if is_check or thinking.moves[later] == "answer" or _LOOKS_BACK.search(text):
            return False
        for mention in mentions(text):
            if _rounds_to(mention.value, answer):
                if mention.is_operand:
                    return True
            elif mention.is_result and mention.value not in thinking.known_by(place):
                return True
    return False


def _measure(answer: float, statements: Sequence[str]) -> str | None:
    """What the answer measures, by the first of `statements` that gives it a unit."""
    found = (m.measure for text in statements for m in mentions(plain(text)) if m.value == answer)
    return next(filter(None, found), None)


def _rounds_to(value: float, answer: float) -> bool:
    """Whether `answer` is `value`, or `value` rounded to three digits or more."""
    if value == answer or not abs(value - answer) < abs(answer) / 100:
        return value == answer
    digits = len(f"{abs(answer):.12e}".partition("e")[0].replace(".", "").rstrip("0"))
    return digits >= _ROUNDED_DIGITS and float(f"{value:.{digits - 1}e}") == answer


def _statements(thinking: _Thinking, answer: float, measure: str | None) -> Iterator[tuple[int, bool]]:
    """Each step that states the number, other than to calculate with it, and whether it does as a result."""
    passes = may_mention(answer)
    for place, written in enumerate(thinking.written):
        if not passes(written):
            continue
        text = thinking.text(place)
        if not any(_rounds_to(value, answer) for value in values(text)):
            continue
        stated = [
            mention
            for mention in mentions(text)
            if _rounds_to(mention.value, answer)
            and not mention.is_operand
            and (measure is None or mention.measure in (None, measure))
        ]
        if stated:
            yield place, any(mention.is_result for mention in stated)


def _first_number(thinking: _Thinking, answer: float, measure: str | None) -> int | None:
    is_given = answer in values(thinking.question)
    last_stage, first_hint = None, None
    for place, is_result in _statements(thinking, answer, measure):
        text = thinking.text(place)
        is_calculated = is_result and (calculates(text) or calculates(thinking.text(max(place - 1, 0))))
        # A given, or a small number in words, needs more than a mention.
        is_new = not is_given and (any(map(str.isdigit, text)) or (is_result and thinking.concludes(place)))
        is_named = thinking.names_answer(place)
        if not (is_calculated or (thinking.asserts(place) and (is_new or is_named))):
            if first_hint is None and thinking.moves[place] != "read" and (is_result or not is_given):
                first_hint = place
        elif not is_named and _work_goes_on(thinking, place, answer):
            last_stage = place
        elif is_calculated:
            return place
        else:
            # That there is none of something is mostly said in other words first.
            is_unsure = answer == 0 or _is_before(first_hint, place)
            is_passing = abs(answer) < _COMMON and not (
                is_result or calculates(text) or thinking.concludes(place)
            )
            return None if is_unsure or is_passing else place
    return last_stage


def _is_before(hint: int | None, place: int) -> bool:
    return hint is not None and hint < place - 1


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
        if not is_given or thinking.concludes(place):
            return place
    return None


def _first_claim(
    thinking: _Thinking, says_it: Callable[[int], object], hints_at_it: Callable[[int], object]
) -> int | None:
    """The first step that asserts an answer which is chosen and not calculated.

    There is none if an earlier step may have asserted it in other words, or if the model goes on to waver.
    """
    asserted = [place for place in range(len(thinking)) if thinking.asserts(place)]
    first = next(filter(says_it, asserted), None)
    if first is None:
        return None
    hint = next(
        (place for place in asserted if hints_at_it(place) or thinking.moves[place] == "answer"), None
    )
    later = range(first + 1, len(thinking))
    rivals = [place for place in later if _offers_answer(thinking, place) and not hints_at_it(place)]
    return None if _is_before(hint, first) or len(rivals) >= _RIVALS else first


def _offers_answer(thinking: _Thinking, place: int) -> bool:
    text = thinking.text(place)
    return "answer" in text and (thinking.is_tentative(place) or bool(_NAMES_ANSWER.search(text)))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _WORD.findall(text) if word not in _SMALL_WORDS}


def _first_letter(thinking: _Thinking, letter: str) -> int | None:
    named = rf"(?:\b{letter}\b|\({letter.lower()}\)|[Oo]ption {letter.lower()}\b)\W{{0,2}}"
    mentioned, chosen = re.compile(named), re.compile(f"{named} {_IS_CHOSEN}")

    def says_it(place: int) -> object:
        text = thinking.written[place]
        return chosen.search(text) or (thinking.names_answer(place) and mentioned.search(text))

    def hints_at_it(place: int) -> object:
        return thinking.concludes(place) and mentioned.search(thinking.written[place])

    return _first_claim(thinking, says_it, hints_at_it)


def _first_yes_or_no(thinking: _Thinking, word: str) -> int | None:
    """A model decides before it says the word, so only a step's move can show where."""
    other = re.compile(rf"\banswer\b.{{0,20}}\b{_OPPOSITES[word]}\b")
    if any(map(other.search, thinking.texts)):
        return None
    return next(
        (place for place, move in enumerate(thinking.moves) if move == "answer" and thinking.text(place)),
        None,
    )


def _first_phrase(thinking: _Thinking, phrase: str) -> int | None:
    if len(phrase.split()) > _LONGEST_PHRASE or not (stems := _stems(phrase)):
        return None
    shares = [len(stems & _stems(text)) / len(stems) for text in thinking.texts]
    return _first_claim(
        thinking,
        says_it=lambda place: shares[place] == 1 and thinking.concludes(place),
        hints_at_it=lambda place: shares[place] >= _MOST_WORDS,
    )


def _first_step(thinking: _Thinking, answer: str, closing: Sequence[str]) -> int | None:
    *left_sides, value = re.split("[=≈]", plain(answer).strip("."))
    value = value.strip()
    has_parts = len(left_sides) > 1 and ("," in answer or " and " in answer)
    if has_parts:  # No one step need hold them all.
        return None
    if (number := as_number(value)) is not None:
        return _first_number(thinking, number, _measure(number, [answer, *reversed(closing)]))
    if letter := letter_of(answer) or (not left_sides and letter_of(f"({value})")):
        return _first_letter(thinking, letter)
    if value in _OPPOSITES:
        return _first_yes_or_no(thinking, value)
    return _first_formula(thinking, value) if kind_of(answer) == "value" else _first_phrase(thinking, value)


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
    marks: StepMarks | None = None,
) -> int | None:
    """As `first_answer`, from the parts of a trace that was not cut off."""
    searched = steps
    if any(thinking):
        searched = [text if thinks else "" for text, thinks in zip(steps, thinking, strict=True)]
    search = _Thinking(question, searched, moves or [None] * len(steps), marks or [()] * len(steps))
    if is_declined(answer, steps):
        return next((place for place, text in enumerate(search.texts) if _GIVES_UP.search(text)), None)
    if answer is None:
        return None
    place = _first_step(search, answer, steps[-_CLOSING_STEPS:])
    # What is first recognised in the closing statement was most likely reached before it, in other words.
    return None if place is None or _CLOSES.search(steps[place]) else place


def first_answer(trace: Trace, moves: Moves | None = None, marks: StepMarks | None = None) -> int | None:
    """The first step of the thinking in which the model arrives at the answer that it finally gives.

    That the question cannot be answered is an answer too. Where no step is marked as thinking, all are
    searched.

    Args:
        trace: The trace.
        moves: Each step's move, if they are known.
        marks: Each step's marks, of which `checking` tells where the model looks back.

    Returns:
        The step's number. None if the trace was cut off, has no answer or reaches it only in the write-up,
        and wherever the step cannot be told.
    """
    if trace.cut_off:
        return None
    texts, thinking = [step.text for step in trace.steps], [step.thinking for step in trace.steps]
    return first_answer_in(trace.question, trace.answer, texts, thinking, moves, marks)
