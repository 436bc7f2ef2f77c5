"""The calculations that a step spells out, and whether they hold.

A calculation is called false only if no reading of it holds. What cannot be read is left out: algebra, times
of day, and anything that may be part of a longer expression.
"""

import ast
import math
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

NUMBER = re.compile(
    r"(?:[0-9]{1,3}(?:(?:,|\{,\})[0-9]{3}){1,9}(?![0-9])|[0-9]{1,30}|(?<![\w.)])(?=\.[0-9]))(?:\.[0-9]{1,30})?"
)
_TOKEN = re.compile(
    r"(?P<unknown>[0-9]+:[0-9]+|[<>!]=|==|\.\.\.|[0-9]{31,})"
    rf"|(?P<number>{NUMBER.pattern})"
    r"|(?P<space>\\(?:left|right)(?![a-z])|\\[,;! ]|\\?\$|[€£&]|\\[()\[\]]|[ \t]+)"
    r"|(?P<fraction>\\[dt]?frac(?= ?\{))"
    r"|(?P<stop>\*\*|(?m:^)[-*](?= )|(?<=\n) *[-*](?= ))"
    r"|(?P<operator>[-+*/×÷·−–^]|\\(?:times|cdot|div)(?![a-z]))"
    r"|(?P<spoken>(?:plus|minus|times|(?:multiplied|divided) by)(?= \$?[0-9]))"
    r"|(?P<says>(?:is|equals|gives|makes|leaves|comes to)(?= \$?[0-9]))"
    r"|(?P<equals>[=≈]|\\approx)"
    r"|(?P<percent>\\?%)"
    r"|(?P<open>[({\[])|(?P<close>[)}\]])"
    r"|(?P<word>\\text ?\{[^{}0-9=]*\}|[A-Za-z]{2}[A-Za-z'’]*(?:-[A-Za-z]{2,})*)"
    r"|(?P<variable>[^\W\d]|\\[A-Za-z]+|[!|√²³¼-¾⅐-⅞°])"
    r"|(?P<other>.)",
    re.S,
)
_SYMBOLS = {"×": "*", "·": "*", "\\times": "*", "\\cdot": "*", "x": "*", "of": "*", "÷": "/", "\\div": "/"}
_SYMBOLS |= {"−": "-", "–": "-", "^": "**", "plus": "+", "minus": "-", "times": "*"}
_SYMBOLS |= {"multiplied by": "*", "divided by": "/"}
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_PARTS = {"number", "fraction", "operator", "percent", "open", "close"}
# Words that calculate, and so are no units.
_CALCULATING = {"of", "times", "plus", "minus", "divided", "multiplied", "by", "and", "or", "twice", "half"}
_CALCULATING |= {"mod", "squared", "cubed", "less", "more", "than", "from"}
_UNIT_WORDS = 5  # As in "3 pounds per week per dog".
_LONGEST_SIDE = 80  # In tokens. It bounds the work on one equals sign.
_CONVERSIONS = (7, 12, 24, 60, 100, 1000, 3600, 10**6)  # Between units of time, money and measure.


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    unit: str = ""
    """The words after it."""

    @property
    def symbol(self) -> str:
        return _SYMBOLS.get(self.text, self.text)


@dataclass(frozen=True)
class Calculation:
    """An expression with at least one operation, an equals sign, and what follows it."""

    left: tuple[Token, ...]
    right: tuple[Token, ...]
    value: Fraction
    """The value of the left side, in its plainest reading."""
    holds: bool

    @property
    def span(self) -> slice:
        return slice(self.left[0].start, self.right[-1].end)


def value_of(number: str) -> Fraction:
    return Fraction(re.sub(r"[,{}]", "", number))


def _tokens(text: str) -> list[Token]:
    """The tokens of `text` without spaces, and with each unit folded into the number before it."""
    raw = [Token(str(m.lastgroup), m[0], *m.span()) for m in _TOKEN.finditer(text) if m.lastgroup != "space"]
    tokens: list[Token] = []
    for token, after in zip(raw, [*raw[1:], Token("other", "", 0, 0)], strict=False):
        last = tokens[-1] if tokens else Token("other", "", 0, 0)
        is_amount = last.kind in ("number", "percent", "close")
        is_share = last.kind == "percent" or [bar.text for bar in tokens[-2:-1]] == ["/"] or last.text == "}"
        is_times = token.text == "x" and (token.start == last.end) == (token.end == after.start)
        is_word = token.kind == "word" and token.text not in _CALCULATING
        is_rate = token.text == "/" and after.kind == "word" and after.start == token.end
        is_spoken = token.kind == "spoken" or is_times or (token.text == "of" and is_share)
        if is_amount and after.kind == "number" and is_spoken:
            tokens.append(token._replace(kind="operator"))
        elif token.kind == "spoken":
            tokens.append(token._replace(kind="unknown"))
        elif is_amount and (is_word or is_rate) and last.unit.count(" ") < _UNIT_WORDS:
            tokens[-1] = last._replace(unit=f"{last.unit} {token.text}")
        else:
            tokens.append(token)
    return tokens


def _source(tokens: Sequence[Token], percent: bool, tight: bool) -> tuple[str, list[Fraction]]:
    """Python's spelling, with `n0`, `n1`... for the numbers. If `tight`, 6 / 1/2 is 12 and 1 1/2 is 1.5."""
    pieces: list[str] = []
    numbers: list[Fraction] = []
    closers: list[str] = []
    awaited = ""  # How the next brace closes, within \frac.
    for before, token in zip([None, *tokens], tokens, strict=False):
        follows_amount = before is not None and before.kind in ("number", "close") and not before.unit
        if token.kind == "number":
            if tight and pieces[-1:] == ["/"] and _is_tight(tokens, token):
                pieces.pop()
                numbers[-1] /= value_of(token.text)
                if len(pieces) > 1 and pieces[-2].startswith("n"):
                    pieces.pop()
                    numbers[-2:] = [numbers[-2] + numbers[-1]]
            else:
                pieces.append(f"n{len(numbers)}")
                numbers.append(value_of(token.text))
        elif token.kind == "fraction":
            pieces.append("(")
            awaited = ")/"
        elif token.kind == "open":
            pieces.append(
                "*(" if follows_amount and not awaited and before and before.end == token.start else "("
            )
            closers.append(awaited or ")")
            awaited = ""
        elif token.kind == "close":
            pieces.append(closers.pop())
            awaited = "))" if pieces[-1] == ")/" else ""
        elif token.kind == "percent":
            numbers[-1] /= 100 if percent else 1
        else:
            pieces.append(token.symbol)
    return " ".join(pieces), numbers


def _is_tight(tokens: Sequence[Token], denominator: Token) -> bool:
    at = tokens.index(denominator)
    top, bar = tokens[max(at - 2, 0)], tokens[at - 1]
    return top.kind == "number" and top.end == bar.start and bar.end == denominator.start


def _evaluate(node: Any, numbers: Sequence[Fraction]) -> Fraction:
    match node:
        case ast.Name(id=name):
            return numbers[int(name[1:])]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, numbers)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _evaluate(left, numbers), _evaluate(right, numbers)
            if type(op) in _OPERATIONS:
                return _OPERATIONS[type(op)](a, b)
            if b.denominator == 1 and abs(b) * (a.numerator.bit_length() + a.denominator.bit_length()) < 900:
                return a ** int(b)
    raise ValueError


def _readings(tokens: Sequence[Token]) -> list[Fraction]:
    """The values that the tokens may stand for, the plainest first. There are none if it is no expression."""
    values = []
    for percent, tight in product((True, False), (False, True)):
        with suppress(SyntaxError, ValueError, IndexError, ZeroDivisionError):
            source, numbers = _source(tokens, percent, tight)
            values.append(_evaluate(ast.parse(source, mode="eval").body, numbers))
    return list(dict.fromkeys(values))


def _run(tokens: Sequence[Token], inner: str, outer: str) -> tuple[list[Token], Token | None]:
    """The tokens that may make one expression, going away from an equals sign, and the one that ends them."""
    depth = 0
    for at, token in enumerate(tokens):
        depth += (token.kind == inner) - (token.kind == outer)
        if token.kind not in _PARTS or depth < 0:
            return list(tokens[:at]), token
    return list(tokens), None if len(tokens) < _LONGEST_SIDE else Token("unknown", "", 0, 0)


def _left(tokens: Sequence[Token]) -> list[Token]:
    run, end = _run(tokens[::-1], "close", "open")
    run.reverse()
    for at in range(len(run) - 1, 0, -1):  # In "he has 5 bags holding 5 * 3", the expression starts late.
        if run[at - 1].unit and run[at].kind in ("number", "open", "fraction"):
            return run[at:]
    if end and (end.kind in ("unknown", "variable") or end.text in _CALCULATING - {"of", "and", "or"}):
        return []
    before = list(tokens[: len(tokens) - len(run)][-2:])
    is_mixed = [token.text for token in before[1:] + run[1:2]] == ["and", "/"]  # 2 and 1/4
    if is_mixed and before[0].kind == "number" and not before[0].unit:
        return []
    if run and run[0].kind == "operator" and not (end is None or end.kind == "equals"):
        return []
    return run


def _right(tokens: Sequence[Token]) -> list[Token]:
    run, end = _run(tokens, "open", "close")
    for at in range(1, len(run)):
        is_apart = run[at - 1].unit or (run[at].kind == "open" and run[at].start > run[at - 1].end)
        if run[at - 1].kind != "operator" and run[at].kind in ("number", "open") and is_apart:
            return run[:at]
    if run and end and not run[-1].unit:
        is_joined = end.kind == "variable" and (end.start == run[-1].end or end.text != "a")
        if is_joined or end.kind == "unknown" or end.text in _CALCULATING - {"of", "or", "more", "less"}:
            return []
    return run


def _agrees(value: Fraction, stated: Fraction, right: Sequence[Token], is_rough: bool) -> bool:
    """Whether `stated` is `value`, or `value` rounded either way to the places that are shown."""
    places = max(len(token.text.partition(".")[2]) for token in right)
    if places or len(right) == 1 or right[-1].kind == "percent":
        step = Fraction(1, 10**places)
        is_rounded = (value / step).denominator > 1 and abs(value - stated) < step
        if is_rounded and (places or right[-1].kind != "percent" or abs(value) > 1):
            return True
    return value == stated or (is_rough and math.isclose(value, stated, rel_tol=0.02))


def _verdict(left: Sequence[Token], sign: Token, right: Sequence[Token], goes_on: bool) -> bool | None:
    values = _readings(left)
    # In 3 + 4 = 7 * 2 = 14, the first sign speaks of the 7 alone.
    stated = _readings(right) + (_readings(right[:1]) if goes_on else [])
    if not values or not _readings(right) or max(map(abs, values + stated)) > 10**100:
        return None
    is_near = sign.text in ("≈", "\\approx")
    is_rough = is_near or any(len(token.text.partition(".")[2]) > 1 for token in left)
    is_rough &= any((value * 100).denominator > 1 for value in values) or is_near or _repeats(left)
    if any(_agrees(a, b, right, is_rough) for a, b in product(values, stated)):
        return True
    has_percent = any(token.kind == "percent" for token in (*left, *right))
    if has_percent and any(_agrees(100 * a, b, right, is_rough) for a, b in product(values, stated)):
        return True
    has_units = "cents" in right[-1].unit or (right[-1].unit and any(token.unit for token in left))
    is_converted = has_units and right[-1].unit != left[-1].unit
    if is_converted and any(a * n == b or b * n == a for a, b, n in product(values, stated, _CONVERSIONS)):
        return None
    adds_percent = has_percent and any(token.symbol in "+-" for token in left)
    return None if adds_percent else False


def _repeats(tokens: Sequence[Token]) -> bool:
    """Whether a number, such as 0.33 or 6.67, stands for a third or a sixth."""
    return any(re.search(r"\.[0-9]*(33|6[67]|17)$", token.text) for token in tokens)


def _calculations(tokens: Sequence[Token]) -> Iterator[Calculation]:
    for at, sign in enumerate(tokens):
        if sign.kind not in ("equals", "says"):
            continue
        left = _left(tokens[max(at - _LONGEST_SIDE, 0) : at])
        right = _right(tokens[at + 1 : at + 1 + _LONGEST_SIDE])
        # In "so 1/2 is 5" or "20% of 50 workers is 3 teams", nothing is calculated.
        is_claim = sign.kind == "equals" or not any(token.unit or token.text == "/" for token in left[-2:])
        if right and is_claim and sum(token.kind == "number" for token in left) > 1:
            goes_on = [token.kind for token in tokens[at + 1 + len(right) :][:1]] == ["equals"]
            if (holds := _verdict(left, sign, right, goes_on)) is not None:
                yield Calculation(tuple(left), tuple(right), _readings(left)[0], holds)


def calculations(text: str) -> list[Calculation]:
    """Find the calculations in `text`. Nothing is run: they are parsed, and computed in exact fractions."""
    return list(_calculations(_tokens(text)))


def verify(text: str) -> bool | None:
    """Whether all of a step's calculations hold; None if it has none."""
    found = calculations(text)
    return all(calculation.holds for calculation in found) if found else None
