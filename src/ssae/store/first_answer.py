"""Where a trace first arrives at the answer that it finally gives. The rule reads only the text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from ssae.traces import Trace
from ssae.traces.answers.equivalence import kind_of, letter_of
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.steps import cues

_STEPS_AHEAD = 12
"""A result that is only a stage on the way is put to use within this many steps."""
_CLOSING_STEPS = 3
_CONTEXT_LETTERS = 24

_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBER = re.compile(
    r"(?<![\w.^])(?:(?<![\w)] )(?<!\))-)?"
    r"(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,30})(?:\.\d{1,30})?(?:/\d{1,30})?"
    rf"|\b(?:{'|'.join(_SPELLED)})\b"
)
_FRACTION = re.compile(r"\\[dt]?frac ?(?:\{([^{}]*+)\}|(\d)) ?(?:\{([^{}]*+)\}|(\d))")
_LAYOUT = re.compile(r"\A\d{1,2}\. |\\(?:left|right|text\w*|mathrm|boxed|circ|[!,;()\[\]])|\*\*|[{}$\\°]")
_SYMBOLS = str.maketrans({"−": "-", "π": "pi", "√": "sqrt", "²": "^2", "³": "^3", "∞": "infty", "’": "'"})
_OPERATOR = r"(?:[-+*/×÷^]|\b(?:x|times|cdot|div|plus|minus|(?:multipl|divid)\w+(?: by)?))"
_AFTER_OPERATOR = re.compile(rf"{_OPERATOR} ?\(?\Z")
_BEFORE_OPERATOR = re.compile(rf"%?(?: [a-z]+)? ?{_OPERATOR} ?\(?\d")
_CALCULATES = re.compile(rf"{_OPERATOR} ?\(?\d|\d/\d|[\d%] of \d|\b(?:add|subtract|half|twice|sum)")
_AS_RESULT = re.compile(
    r"(?:[=≈]|\b(?:is|be|are|equals?(?: to)?|gives?(?: us)?|gets?|leav\w+|makes?|so,?|\w+'s)) ?\Z"
)
_LOOKS_BACK = re.compile(
    r"\b(?:wait|hold on|check\w*|verify|confirm|make sure|alternatively|another|again|answer|seems)\b"
)
_GIVES_UP = cues.pattern(cues.GIVES_UP)


class _Mention(NamedTuple):
    value: float
    is_operand: bool
    is_result: bool


def _plain(text: str) -> str:
    """`text` in lower case, with its LaTeX written as a model writes maths when it thinks."""
    text = text.replace("{,}", ",") if text.isascii() else text.translate(_SYMBOLS)
    return " ".join(_LAYOUT.sub("", _FRACTION.sub(r"\1\2/\3\4", text)).lower().split())


@lru_cache(maxsize=4096)
def _value(number: str) -> float:
    with suppress(ZeroDivisionError):
        over, _, under = number.replace(",", "").partition("/")
        return float(_SPELLED.index(number) if number.isalpha() else Fraction(over) / int(under or 1))
    return float("nan")


def _mentions(text: str) -> Iterator[_Mention]:
    for number in _NUMBER.finditer(text):
        before = text[max(number.start() - _CONTEXT_LETTERS, 0) : number.start()]
        is_operand = bool(_AFTER_OPERATOR.search(before) or _BEFORE_OPERATOR.match(text, number.end()))
        yield _Mention(_value(number[0]), is_operand, not is_operand and bool(_AS_RESULT.search(before)))


def _holding(value: float, texts: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The place and the plain form of each text that holds `value`. Most are passed over without parsing."""
    spellings = [""]
    if value.is_integer() and abs(value) < 2**53:
        whole = abs(int(value))
        spellings = [str(whole), "/", "\\", "{", *_SPELLED[whole : whole + 1]]
    for place, text in enumerate(texts):
        bare = text.replace(",", "").lower()
        if any(map(bare.__contains__, spellings)) and value in map(
            _value, _NUMBER.findall(plain := _plain(text))
        ):
            yield place, plain


def _work_goes_on(earlier: Sequence[str], following: Sequence[str], answer: float) -> bool:
    """Whether, before the model looks back, it calculates with the value or reaches a new result."""
    for text in map(_plain, following):
        if _LOOKS_BACK.search(text):
            return False
        for mention in _mentions(text):
            if mention.value == answer:
                if mention.is_operand:
                    return True
            elif mention.is_result and not any(_holding(mention.value, earlier)):
                return True
    return False


def _first_number(question: str, answer: float, steps: Sequence[str]) -> int | None:
    is_given, last_stated = any(_holding(answer, [question])), None
    for place, text in _holding(answer, steps):
        if not (stated := [m for m in _mentions(text) if m.value == answer and not m.is_operand]):
            continue
        if "answer" in text:
            return place
        # A given, or a small number in words, is the answer only where it comes out of a calculation.
        if is_given or not any(map(str.isdigit, text)):
            previous = _plain(steps[place - 1]) if place else ""
            if not (any(m.is_result for m in stated) and _CALCULATES.search(f"{previous} {text}")):
                continue
        if not _work_goes_on([question, *steps[: place + 1]], steps[place + 1 :][:_STEPS_AHEAD], answer):
            return place
        last_stated = place
    return last_stated


def _first_phrase(question: str, answer: str, steps: Sequence[str]) -> int | None:
    """For a formula or words. Where the question holds them too, the step must draw a conclusion."""

    def bare(text: str) -> str:
        return re.sub(r"(?<![a-z]) | (?![a-z])|[()*]", "", _plain(text))

    if not (wanted := bare(answer).rpartition("=")[2]):
        return None
    pattern = re.compile(
        rf"(?<![\d.]){re.escape(wanted)}(?!\d)" if not wanted.isalpha() else rf"\b{wanted}\b"
    )
    concludes = re.compile(
        r"answer|\A(?:so|thus|therefore|hence)\b" if pattern.search(bare(question)) else ""
    )
    return next(
        (n for n, text in enumerate(map(bare, steps)) if pattern.search(text) and concludes.search(text)),
        None,
    )


def _first_match(pattern: re.Pattern[str], steps: Sequence[str]) -> int | None:
    return next((place for place, text in enumerate(steps) if pattern.search(text)), None)


def is_declined(answer: str | None, steps: Sequence[str]) -> bool:
    """Whether a finished trace ends by saying that the question cannot be answered."""
    closing = steps[-_CLOSING_STEPS:]
    if not any(_GIVES_UP.search(_plain(text)) for text in (answer or "", *closing)):
        return False
    # Where a reply marks no answer, `answer` is merely its last number, which a refusal may mention too.
    marked = marked_answer("\n".join(closing))
    return marked is None or kind_of(marked) == "words"


def first_answer_in(
    question: str, answer: str | None, steps: Sequence[str], thinking: Sequence[bool]
) -> int | None:
    """As `first_answer`, from the parts of a trace that was not cut off."""
    texts = (
        [text if thinks else "" for text, thinks in zip(steps, thinking, strict=True)]
        if any(thinking)
        else steps
    )
    if is_declined(answer, steps):
        return _first_match(_GIVES_UP, list(map(_plain, texts)))
    if answer is None:
        return None
    if letter := letter_of(answer):
        return _first_match(
            re.compile(rf"(?i:answer|correct|go with|must be)\b.{{0,40}}?\b{letter}\b"), texts
        )
    # A unit may follow the number.
    number = _NUMBER.match(plain := _plain(answer).rpartition("=")[2].strip())
    if number and re.fullmatch(r"\^?|(?: ?%)?(?: ?(?!pi|sqrt)[a-z]{2,}(?:\^\d)?)*", plain[number.end() :]):
        return _first_number(question, _value(number[0]), texts)
    return _first_phrase(question, answer, texts)


def first_answer(trace: Trace) -> int | None:
    """The first step of the thinking in which the model arrives at the answer that it finally gives.

    A restated given does not count, nor does the same number as a stage of the work. That the question cannot
    be answered is an answer too. Where no step is marked as thinking, all are searched.

    Returns:
        The step's number. None if the trace was cut off, has no answer, or reaches it only in the write-up.
    """
    if trace.cut_off:
        return None
    steps = trace.steps
    return first_answer_in(trace.question, trace.answer, [s.text for s in steps], [s.thinking for s in steps])
