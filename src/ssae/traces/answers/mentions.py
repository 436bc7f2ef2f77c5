"""Where the steps of a solution mention a number or a formula, however they write it."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from ssae.traces.steps import cues

_CONTEXT_LETTERS = 24

_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBER = re.compile(
    r"(?<![\w.^])(?<!\^-)(?:(?<![\w)] )(?<!\))-)?"
    r"(?:10\^[-+]?\d{1,2}\b|(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,30})(?:\.\d{1,30})?"
    r"(?:/\d{1,30}|(?:e| ?[x*] ?10\^)[-+]?\d{1,2}\b)?)"
    rf"|\b(?:{'|'.join(_SPELLED)})\b"
)
_POWER_OF_TEN = re.compile(r"e| ?[x*] ?10\^|^(?=10\^)10\^")
_FRACTION = re.compile(
    r"\\[dt]?frac ?(?:\{((?:[^{}]|\{[^{}]*+\})*+)\}|(\d)) ?(?:\{((?:[^{}]|\{[^{}]*+\})*+)\}|(\d))"
)
_LAYOUT = re.compile(r"\A\d{1,2}\. |\\(?:left|right|text\w*|math\w\w|boxed|circ|[!,;()\[\]])|\*\*|[{}$\\°]")
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΣΦΨΩ"
}
_SYMBOLS = str.maketrans(
    _GREEK
    | dict(zip("₀₁₂₃₄₅₆₇₈₉", (f"_{digit}" for digit in range(10)), strict=True))
    | {"−": "-", "√": "sqrt", "∞": "infty", "’": "'", "ħ": "hbar", "ℏ": "hbar", "×": "*", "·": "*"}
)
_OPERATOR = rf"(?:{cues.OPERATOR}|\b(?:x|(?:multipl|divid)\w+(?: by)?))"
_AFTER_OPERATOR = re.compile(rf"{_OPERATOR} ?\(?\Z")
_BEFORE_OPERATOR = re.compile(rf"%?(?: [a-z]+)? ?{_OPERATOR} ?\(?\d")
_CALCULATES = re.compile(rf"{_OPERATOR} ?\(?\d|\d/\d|[\d%] of \d|\b(?:add|subtract|half|twice|sum)")
_AS_RESULT = re.compile(
    r"(?:[=≈]|\b(?:is|be|are|equals?(?: to)?|gives?(?: us)?|gets?|leav\w+|makes?|so,?|\w+'s"
    r"|totals?(?: of)?|comes? to)) ?\Z"
)
_MEASURES = {
    "speed": r"mph|kph|km/h|m/s|(?:miles?|km|kilomet\w+|met\w+|feet)(?: per | an |/)(?:h|min|s)\w*",
    "area": r"square \w+|(?:[ck]?m|ft|in)\^2",
    "length": r"miles?|[ckm]?m|(?:kilo|centi)?met(?:er|re)s?|feet|foot|ft|inch(?:es)?|yards?",
    "time": r"seconds?|minutes?|hours?|days?|weeks?|months?|years?",
    "weight": r"k?g|(?:kilo)?grams?|lbs?|ounces?|tons?",
    "share": r"%|percent",
}
_UNIT = re.compile(
    " ?(?:" + "|".join(f"(?P<{name}>{units})" for name, units in _MEASURES.items()) + r")(?!\w)"
)
_ANY_UNIT = re.compile(
    r"\^?| [mskvwjntg](?:/s)?"
    r"|(?: ?%)?(?: ?(?!pi|sqrt|hbar|is\b|are\b)(?:[a-z]/)?[a-z]{2,}+(?:\^-?\d)?(?:/[a-z]+(?:\^\d)?)?)*"
)


class Mention(NamedTuple):
    """A number in a step."""

    value: float
    is_operand: bool
    is_result: bool
    measure: str | None
    """What its unit measures, such as "speed"; None if it has no unit that is known."""


def plain(text: str) -> str:
    """`text` in lower case, with its LaTeX and its symbols written as a model writes maths when it thinks."""
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
        text = text.translate(_SYMBOLS)
    if "\\" in text:
        text = text.replace("\\times", "*").replace("\\cdot", "*").replace("\\approx", "≈")
        text = _FRACTION.sub(r"\1\2/\3\4", text)
    return " ".join(_LAYOUT.sub("", text.replace("{,}", ",")).lower().split())


@lru_cache(maxsize=4096)
def _value(number: str) -> float:
    if number.isalpha():
        return _SPELLED.index(number)
    over, _, under = number.replace(",", "").partition("/")
    mantissa, *power = _POWER_OF_TEN.split(over.lstrip("-"))
    with suppress(ZeroDivisionError):
        size = Fraction(mantissa or 1) * Fraction(10) ** int(power[0] if power else 0) / int(under or 1)
        return float(-size if number.startswith("-") else size)
    return float("nan")


def values(text: str) -> list[float]:
    """The numbers of a text that is `plain`."""
    return list(map(_value, _NUMBER.findall(text)))


def mentions(text: str) -> Iterator[Mention]:
    """The numbers of a text that is `plain`, each with how it is used."""
    for number in _NUMBER.finditer(text):
        before = text[max(number.start() - _CONTEXT_LETTERS, 0) : number.start()]
        is_operand = bool(_AFTER_OPERATOR.search(before) or _BEFORE_OPERATOR.match(text, number.end()))
        is_result = not is_operand and bool(_AS_RESULT.search(before))
        unit = _UNIT.match(text, number.end())
        yield Mention(_value(number[0]), is_operand, is_result, unit.lastgroup if unit else None)


def calculates(text: str) -> bool:
    """Whether a text that is `plain` combines numbers."""
    return bool(_CALCULATES.search(re.sub(r"(?:[x*] ?)?10\^-?\d+", "", text)))


def may_mention(value: float) -> Callable[[str], object]:
    """A quick test of a text as it was written. Only one that passes can mention `value`, rounded or not."""
    digits = f"{abs(value):.12e}".partition("e")[0].replace(".", "").rstrip("0")[:2] or "0"
    word = _SPELLED[int(value)] if value in range(len(_SPELLED)) else digits
    leading = "[.,{}]*".join(digits)
    return re.compile(f"{leading}|{word}|{word.title()}|/|frac").search


def as_number(answer: str) -> float | None:
    """The value of an answer that is `plain`, if it is one number, with or without a unit."""
    number = _NUMBER.match(answer)
    return _value(number[0]) if number and _ANY_UNIT.fullmatch(answer, number.end()) else None
