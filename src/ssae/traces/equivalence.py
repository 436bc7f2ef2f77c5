"""Whether two final answers are equal: exactly for plain numbers and words, else by math-verify."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from ssae.traces.symbolic import symbolic_values, symbolically_equal

_LONGEST = 1_000

_DECORATION = re.compile(r"\\(?:left|right|displaystyle)(?![a-z])|(?<!\\)\\[!,;: ]|\\?\$|\\[()]|[€£¥~]|\*\*")
_WRAPPED = re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf|mbox) ?\{([^{}]*+)\}")
_DEGREES = re.compile(r"\^ ?(?:\\circ|\{\\circ\})|°")
_PLAIN = re.compile(
    r"(?P<sign>[-+]?) ?(?:"
    r"(?P<whole>\d{1,50} ?)??\\frac ?(?:\{(?P<top>-?\d{1,50})\}|(?P<t>\d)) ?"
    r"(?:\{(?P<bottom>\d{1,50})\}|(?P<b>\d))"
    r"|(?P<units>\d{1,50} )?(?P<over>\d{1,50}) ?/ ?(?P<under>\d{1,50})"
    r"|(?P<decimal>(?:[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d{1,3})?)"
    r") ?(?P<percent>\\?%)?(?P<unit>(?<=[ %])(?:[A-Za-z]{2,}+[./]?(?:\^\{?[23]\}?)? ?){1,4})?"
)
_POWERS_OF_TEN = {"percent": -2, "thousand": 3, "million": 6, "billion": 9}
_NOT_UNITS = {"pi", "sqrt", "squared", "cubed", "or", "and", "am", "pm", "xy", "ab", "factorial"}
_WORDS = re.compile(r"\(?([^\W\d_](?:[^\W\d_]| |-(?=[a-z]{2}))*+)\)?")
# A decimal with this many significant digits stands for the fraction that rounds to it.
_ENOUGH_DIGITS = 6
# The most by which two equal answers differ, as a share of their size. math-verify rounds to 6 places.
_ROUNDING = Decimal("1e-4")
_DECIMAL = re.compile(r"-?[\d.]+(?:e[-+]?\d{1,9})?")


class _Number(NamedTuple):
    readings: tuple[Fraction, ...]
    """50% is read as 50 and as 1/2."""
    slack: Fraction
    is_ratio: bool


def _normalised(answer: str) -> str:
    text = _DECORATION.sub("", answer.replace("{,}", ",").replace("−", "-"))
    text = re.sub(r"\\[dtc]frac", r"\\frac", text)
    return " ".join(text.split()).removesuffix(".").strip()


def _unwrapped(text: str) -> str:
    return " ".join(_WRAPPED.sub(r" \1 ", text).split()).removesuffix(".")


def _number(text: str) -> _Number | None:
    match = _PLAIN.fullmatch(" ".join(_DEGREES.sub("", _WRAPPED.sub(r" \1", text)).split()))
    unit = (match["unit"] or "").lower().split() if match else []
    if not match or _NOT_UNITS.intersection(unit):
        return None
    slack = Fraction(0)
    if decimal := match["decimal"]:
        value = Fraction(re.sub(r"[,\s]", "", decimal))
        places = decimal.partition(".")[2]
        if places.isdecimal() and len(places.lstrip("0")) >= _ENOUGH_DIGITS:
            slack = Fraction(1, 10 ** len(places))
    elif under := int(match["bottom"] or match["b"] or match["under"]):
        over = int(match["top"] or match["t"] or match["over"])
        value = int(match["whole"] or match["units"] or 0) + Fraction(over, under)
    else:
        return None
    value *= -1 if match["sign"] == "-" else 1
    power = _POWERS_OF_TEN.get("percent" if match["percent"] else "".join(unit[:1]))
    return _Number((value, value * Fraction(10) ** power) if power else (value,), slack, not decimal)


def _same_number(first: _Number, second: _Number) -> bool:
    if len(first.readings) == len(second.readings):
        pairs = [(first.readings[-1], second.readings[-1])]
    else:
        pairs = [(a, b) for a in first.readings for b in second.readings]
    slack = first.slack if second.is_ratio else second.slack if first.is_ratio else 0
    # A gold answer that went through a float, such as 0.30000000000000004.
    is_float = any(not it.is_ratio and it.readings[0].denominator > 10**9 for it in (first, second))
    noise = Fraction(1, 10**14) if is_float else 0
    return any(a == b or abs(a - b) < max(slack, noise * abs(a)) for a, b in pairs)


def compare_answers(gold: str, answer: str) -> bool | None:
    """Whether `answer` equals `gold`; None if math-verify could not tell in time."""
    first, second = _normalised(gold), _normalised(answer)
    if not first or not second or max(len(first), len(second)) > _LONGEST:
        return bool(first) and first == second
    if first == second:
        return True
    if (a := _number(first)) and (b := _number(second)):
        return _same_number(a, b)
    texts = [_unwrapped(first), _unwrapped(second)]
    if texts[0] == texts[1]:
        return True
    words = [_WORDS.fullmatch(text) for text in texts]
    # As maths, "no" and "on" are the same product.
    if words[0] and words[1]:
        return words[0][1].casefold().split() == words[1][1].casefold().split()
    return symbolically_equal(first, second)


def same_answer(gold: str | None, answer: str | None) -> bool:
    """Whether `answer` equals `gold`; None equals nothing. Bounded in time, and safe in any thread."""
    return gold is not None and answer is not None and bool(compare_answers(gold, answer))


def _buckets(answer: str) -> set[object]:
    """Keys of which equal answers share at least one, and unequal answers seldom do."""
    text = _normalised(answer)
    plain = _unwrapped(text).casefold().strip("()")
    keys: set[object] = {plain}
    if len(text) > _LONGEST or (len(plain) > 1 and _WORDS.fullmatch(plain)):
        return keys
    if number := _number(text):
        values = [Decimal(reading.numerator) / reading.denominator for reading in number.readings]
    else:
        values = [Decimal(value) for value in symbolic_values(text) if _DECIMAL.fullmatch(value)]
    for value in values:
        with suppress(ArithmeticError):
            whole = value.to_integral_value()
            if abs(value - whole) < _ROUNDING and (whole or abs(value) < _ROUNDING**4):
                keys.add(whole)
            if value != whole or abs(value) > 1 / _ROUNDING**3:
                keys |= {f"{value * (1 + error):.3e}" for error in (-_ROUNDING, _ROUNDING)}
    return keys


def group_answers(answers: Sequence[str | None]) -> list[str | None]:
    """For each answer, the spelling that stands for all that equal it; None for None.

    Equality is not transitive (50% equals 50 and 0.5), so groups are formed in an order that depends on the
    answers alone: the most frequent first, then the shortest, then by spelling.
    """
    counts = Counter(answer for answer in answers if answer is not None)
    if len(counts) < 2:
        return list(answers)
    ranked = sorted(counts, key=lambda answer: (-counts[answer], len(answer), answer))
    leaders_in: dict[object, list[int]] = defaultdict(list)
    leader_of: dict[str | None, str | None] = {None: None}
    for rank, answer in enumerate(ranked):
        buckets = _buckets(answer)
        near = (ranked[index] for index in sorted({index for key in buckets for index in leaders_in[key]}))
        equal = (leader for leader in near if same_answer(leader, answer) or same_answer(answer, leader))
        leader_of[answer] = next(equal, answer)
        if leader_of[answer] == answer:
            for key in buckets:
                leaders_in[key].append(rank)
    return [leader_of[answer] for answer in answers]
