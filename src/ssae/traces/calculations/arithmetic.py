"""The calculations that a step spells out, and whether they hold.

A calculation is called false only if the text asserts it (`assertions`), no reading of it holds
(`expressions`), and no usual way of writing explains it (`conventions`). What cannot be read is left out:
algebra, times of day, and anything that may be part of a longer expression.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import product

from ssae.traces.calculations.assertions import is_asserted
from ssae.traces.calculations.conventions import Equation, Surroundings, may_be_meant_otherwise
from ssae.traces.calculations.expressions import (
    CALCULATING,
    JOINING,
    MathToken,
    is_tight,
    readings,
    spelled,
    tokens_of,
)

_SIGN = re.compile(r"(?:[=≈]|approx|is |equals |gives |makes |leaves |comes to )[^0-9]{0,24}[0-9]")
"""Most steps of thinking have none, and are not worth cutting into tokens."""
_PARTS = {"number", "fraction", "operator", "percent", "power", "open", "close"}
_LONGEST_SIDE = 80  # In tokens. It bounds the work on one equals sign.
_REMEMBERED = 2048  # Steps. Checking a trace reads each of its steps several times.
_MOST_PLACES = 8  # A value that needs more is shown rounded.


@dataclass(frozen=True)
class Calculation:
    """An expression with at least one operation, an equals sign, and what follows it."""

    left: tuple[MathToken, ...]
    right: tuple[MathToken, ...]
    value: Fraction
    """The value of the left side, in its plainest reading."""
    holds: bool

    @property
    def span(self) -> slice:
        return slice(self.left[0].start, self.right[-1].end)

    @cached_property
    def stated(self) -> Fraction:
        """The value of the right side, in its plainest reading."""
        return readings(self.right)[0]

    @property
    def result(self) -> str:
        """`value`, written as the right side is: as a percentage, a fraction or a decimal."""
        right, value = self.right, self.value
        percent = "%" if right[-1].kind == "percent" else ""
        is_scaled = any(token.text == "100" for token in self.left) and abs(value) > 1
        if percent and not is_scaled:
            value *= 100
        if value.denominator == 1:
            return (f"{value.numerator:,}" if "," in right[0].text else str(value)) + percent
        if right[0].kind == "fraction" or (is_tight(right) and right[1].text == "/"):
            return f"{value}{percent}"
        if (value * 10**_MOST_PLACES).denominator == 1:
            return f"{float(value):.{_MOST_PLACES}f}".rstrip("0") + percent
        return f"about {float(value):.{max(6, len(right[0].text))}g}{percent}"

    @property
    def correction(self) -> str:
        """For a false one, a sentence without its full stop, such as "44 + 6 is 50, not 48"."""
        return f"{spelled(self.left)} is {self.result}, not {spelled(self.right)}"


def _run(tokens: Sequence[MathToken], inner: str, outer: str) -> tuple[list[MathToken], MathToken | None]:
    """The tokens that may make one expression, going away from an equals sign, and the one that ends them."""
    depth = 0
    for at, token in enumerate(tokens):
        depth += (token.kind == inner) - (token.kind == outer)
        if token.kind not in _PARTS or depth < 0:
            return list(tokens[:at]), token
    return list(tokens), None if len(tokens) < _LONGEST_SIDE else MathToken("unknown", "", 0, 0)


def _calculates(word: MathToken, but: Sequence[str]) -> bool:
    return bool(CALCULATING.fullmatch(word.text.lower())) and word.text.lower() not in but


def _left(tokens: Sequence[MathToken]) -> list[MathToken]:
    run, end = _run(tokens[::-1], "close", "open")
    run.reverse()
    for at in range(len(run) - 1, 0, -1):  # In "he has 5 bags holding 5 * 3", the expression starts late.
        if run[at - 1].unit and run[at].kind in ("number", "open", "fraction"):
            return [] if run[at].kind == "fraction" else run[at:]  # A fraction may convert the unit.
    if end and (end.kind in ("unknown", "variable") or _calculates(end, but=("of", "and", "or"))):
        return []
    before = list(tokens[: len(tokens) - len(run)][-2:])
    is_mixed = [token.text for token in before[1:] + run[1:2]] == ["and", "/"]  # 2 and 1/4
    if is_mixed and before[0].kind == "number" and not before[0].unit:
        return []
    if not run or run[0].kind != "operator" or end is None or end.kind == "equals":
        return run
    # An operator at the start is a minus sign, or else joins the run to something that was not read.
    is_sign = len(run) > 1 and run[0].end == run[1].start and end.text in ("\\[", "$$", ":")
    return run if is_sign or JOINING.fullmatch(end.text) else []


def _line_before(tokens: Sequence[MathToken]) -> list[MathToken]:
    r"""The left side of a sign that continues the formula above it, as in "Sum = 3 + 4 \\ Sum = 7"."""
    kinds = "".join({"equals": "=", "stop": "|", "word": "w"}.get(t.kind, "n") for t in tokens)
    kinds = "".join("|" if token.text == "\n" else kind for token, kind in zip(tokens, kinds, strict=True))
    if not (found := re.search(r"(w?)=(n+)\|+\1$", kinds)):
        return []
    is_same = not found[1] or tokens[found.start()].text == tokens[-1].text
    line = list(tokens[slice(*found.span(2))])
    return line if is_same and _right(line) == line else []


def _right(tokens: Sequence[MathToken]) -> list[MathToken]:
    run, end = _run(tokens, "open", "close")
    for at in range(1, len(run)):
        is_apart = run[at - 1].unit or (run[at].text == "(" and run[at].start > run[at - 1].end)
        if run[at - 1].kind != "operator" and run[at].kind in ("number", "open") and is_apart:
            is_factor = not run[at - 1].unit and readings(run[at:])  # 2 (3 + 4), but not 2 (the rest)
            return [] if is_factor and len(run) - at > 3 else run[:at]
    if run and end and not run[-1].unit:
        is_joined = end.kind == "variable" and (end.start == run[-1].end or end.text != "a")
        if is_joined or end.kind == "unknown" or _calculates(end, but=("of", "or", "more", "less", "and")):
            return []
        if end.text == "and" and [token.text for token in tokens[len(run) + 2 :][:1]] == ["/"]:  # 2 and 1/4
            return []
    return run


def _agrees(value: Fraction, stated: Fraction, right: Sequence[MathToken], is_rough: bool) -> bool:
    """Whether `stated` is `value`, or `value` rounded either way to the places that are shown."""
    places = max(token.places for token in right)
    if places or sum(token.kind == "number" for token in right) == 1:
        step = Fraction(1, 10**places)
        is_rounded = (value / step).denominator > 1 and abs(value - stated) < step
        if is_rounded and (places or right[-1].kind != "percent" or abs(value) > 1):
            return True
    return value == stated or (is_rough and math.isclose(value, stated, rel_tol=0.02))


def _repeats(tokens: Sequence[MathToken]) -> bool:
    """Whether a number, such as 0.33 or 6.67, stands for a third or a sixth."""
    return any(re.search(r"\.[0-9]*(33|6[67]|17)$", token.text) for token in tokens)


def _holds(equation: Equation) -> bool:
    left, right, values = equation.left, equation.right, equation.values
    # In 3 + 4 = 7 * 2 = 14, the first sign speaks of the 7 alone.
    first = right[: 2 if right[0].kind == "operator" else 1]
    stated = equation.stated + (readings(first) if equation.goes_on else [])
    is_long = any(token.places > 1 for token in left) and any((v * 100).denominator > 1 for v in values)
    is_rough = is_long or _repeats((*left, *right[1:])) or equation.sign.text in ("≈", "\\approx")
    scales = (1, 100) if any(token.kind == "percent" for token in (*left, *right)) else (1,)
    return any(_agrees(n * a, b, right, is_rough) for a, b, n in product(values, stated, scales))


def _equations(text: str, context: str) -> Iterator[Equation]:
    tokens, surroundings = tokens_of(text), Surroundings(text, context)
    for at, sign in enumerate(tokens):
        if sign.kind not in ("equals", "says"):
            continue
        earlier = tokens[max(at - _LONGEST_SIDE, 0) : at]
        left = _left(earlier) or (_line_before(earlier) if sign.kind == "equals" else [])
        # In "so 1/2 is 5" or "20% of 50 workers is 3 teams", nothing is calculated.
        is_equation = sign.kind == "equals" or not any(token.unit or token.text == "/" for token in left[-2:])
        if not is_equation or sum(token.kind in ("number", "power") for token in left) < 2:
            continue
        if right := _right(tokens[at + 1 : at + 1 + _LONGEST_SIDE]):
            goes_on = any(token.kind in ("equals", "says") for token in tokens[at + 1 + len(right) :][:1])
            found = Equation(text, surroundings, left, sign, right, goes_on)
            if found.values and found.stated and all(map(_is_moderate, found.values + found.stated)):
                yield found


def _is_moderate(value: Fraction) -> bool:
    """Whether a float can stand for it, and for its ratio to another."""
    return not value or 1e-100 < abs(value) < 1e100


@lru_cache(maxsize=16)
def _riddles_in(question: str) -> frozenset[str]:
    """The operators of bare equations that fail, as in "If 1 + 4 = 5 and 2 + 5 = 12, what is 8 + 11?"."""
    bare = [
        equation
        for equation in _equations(question, "")
        if len(equation.left) == 3 and len(equation.right) == 1 and not any(n.unit for n in equation.left)
    ]
    return frozenset(symbol for equation in bare if not _holds(equation) for symbol in equation.operators)


def _is_false(equation: Equation, question: str) -> bool:
    """Whether an equation that fails as plain arithmetic was meant as plain arithmetic."""
    if not is_asserted(equation.text, equation.span) or may_be_meant_otherwise(equation):
        return False
    return not equation.operators & _riddles_in(question)


@lru_cache(maxsize=_REMEMBERED)
def _calculations(text: str, context: str) -> tuple[Calculation, ...]:
    found = []
    for equation in _equations(text, context):
        holds = _holds(equation)
        if holds or _is_false(equation, context):
            found.append(Calculation(tuple(equation.left), tuple(equation.right), equation.values[0], holds))
    return tuple(found)


def calculations(text: str, context: str = "") -> list[Calculation]:
    """Find the calculations in `text`. Nothing is run: they are parsed, and computed in exact fractions.

    `context`, such as the question, may say that the numbers are in another base or wrap around, or that an
    operator has another meaning.
    """
    return list(_calculations(text, context)) if _SIGN.search(text) else []


def verify(text: str) -> bool | None:
    """Whether all of a step's calculations hold; None if it has none."""
    found = calculations(text)
    return all(calculation.holds for calculation in found) if found else None
