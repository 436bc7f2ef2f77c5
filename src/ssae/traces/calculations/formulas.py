"""Equations with roots, factorials or variables, tested in floating point.

This reading is loose, so it feeds the checker's score, and only a few of its findings are certain enough to
show. What makes a trace wrong outright is in `arithmetic`.
"""

import cmath
import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from ssae.traces.calculations.assertions import is_asserted
from ssae.traces.calculations.conventions import Surroundings

Point = Mapping[str, complex]
Value = Callable[[Point], complex]

_TIMES, _OVER = ("*", "×", "·", "\\times", "\\cdot"), ("/", "÷", "\\div")
_CLOSERS = {"(": ")", "{": "}", "[": "]", "|": "|"}
_TOKEN = re.compile(
    r"(?P<skip>[ \t&]+|\\(?:left|right|boxed|displaystyle|[bB]igg?)(?![a-z])|\\[,;! $]|\$(?=[0-9][^$\n]*$))"
    r"|(?P<end>\\[()\[\]\\]|\$|\n|[,;:?](?![0-9])|\.(?![0-9.])|\*\*|≈|\\(?:approx|q?quad|implies|Rightarrow|iff)"
    r"|\\(?:begin|end)\{[a-z]+\*?\})"
    r"|(?P<words>\\text ?\{[^{}]*\}|[A-Za-z]{3,}"
    r"|(?<![0-9A-Za-z])(?:is|of|to|in|so|we|as|if|or|by|be|at|So|If|We)\b)"
    r"|(?P<part>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])(?:\.[0-9]+)?|[0-9]*\.?[0-9]+|\^\{?\\circ\}?|\\%"
    r"|[A-Za-z](?:_(?:\w|\{[^{}]*\}))?|\\[A-Za-z]+|.)",
    re.M,
)
_WORKED_OUT = re.compile(r"\\(?:[dt]?frac|sqrt|d?binom|cdot|times)|!|\^")
_BEYOND_ARITHMETIC = re.compile(r"\\(?:sqrt|d?binom)|[0-9]!")
_LETTER = re.compile(r"(?<![\\A-Za-z])[A-Za-z]")
_OPENS_MATHS = re.compile(r"(?:\\[(\[]|\$)\Z")
_CLOSES_MATHS = re.compile(r"\.?\s*(?:\\[)\]]|\$)")
_ROUNDING = 0.02
_LONGEST = 200  # Tokens in one formula. It bounds the work.


class Side(NamedTuple):
    """One side of an equation."""

    text: str
    variables: frozenset[str]
    value: Value


class Chain(NamedTuple):
    """A run of equal things, such as `a = b = c`."""

    sides: list[Side | None]
    """None for a side that cannot be read."""
    span: slice


class FalseEquation(NamedTuple):
    text: str
    is_certain: bool


def _whole(number: complex) -> int:
    if number != int(number.real) or not 0 <= number.real <= 1000:
        raise ValueError
    return int(number.real)


class _Parser:
    """Recursive descent. What it cannot read raises ValueError or IndexError."""

    def __init__(self, tokens: list[str]) -> None:
        self.left, self.variables, self._bars = tokens[::-1], set[str](), 0

    def _take(self, *wanted: str) -> str | None:
        return self.left.pop() if self.left and self.left[-1] in wanted else None

    def sum(self) -> Value:
        terms: list[tuple[int, Value]] = []
        while (sign := self._take("+", "-", "−")) or not terms:
            terms.append((1 if sign in ("+", None) else -1, self._product()))
        return lambda at: sum(sign * term(at) for sign, term in terms)

    def _product(self) -> Value:
        factors = [(1, self._juxtaposed())]
        while operator := self._take(*_TIMES, *_OVER):
            factors.append((1 if operator in _TIMES else -1, self._juxtaposed()))
        return lambda at: math.prod(factor(at) ** power for power, factor in factors)

    def _juxtaposed(self) -> Value:
        sign, factors = -1 if self._take("-") else 1, [self._power()]
        stops = ("+", "-", "−", *_TIMES, *_OVER, ")", "}", "]", "|" if self._bars else "")
        while self.left and self.left[-1] not in stops:
            if self.left[-1][0] in "0123456789.":
                raise ValueError
            factors.append(self._power())
        return lambda at: sign * math.prod(factor(at) for factor in factors)

    def _power(self) -> Value:
        base = self._atom()
        if self._take("^"):
            exponent = self._atom()
            return lambda at: base(at) ** exponent(at)
        if self._take("!"):
            return lambda at: complex(math.factorial(_whole(base(at))))
        return base

    def _argument(self) -> Value:
        if self.left[-1] != "{":
            raise ValueError
        return self._atom()

    def _atom(self) -> Value:
        token = self.left.pop()
        if token in _CLOSERS:
            self._bars += token == "|"
            inner = self.sum()
            self._bars -= token == "|"
            if not self._take(_CLOSERS[token]):
                raise ValueError
            return (lambda at: abs(inner(at))) if token == "|" else inner
        if token in ("\\frac", "\\dfrac", "\\tfrac", "\\binom", "\\dbinom"):
            a, b = self._argument(), self._argument()
            if token.endswith("frac"):
                return lambda at: a(at) / b(at)
            return lambda at: complex(math.comb(_whole(a(at)), _whole(b(at))))
        if token == "\\sqrt":
            square = self._argument()
            return lambda at: cmath.sqrt(square(at) + 0j)
        if re.fullmatch(r"[A-Za-z](_.+)?", token) and token not in "ie":
            if self.left[-1:] == ["("]:  # It may be a function.
                raise ValueError
            self.variables.add(token)
            return lambda at: at[token]
        number = {"\\pi": math.pi, "i": 1j, "e": math.e}.get(token) or float(token.replace(",", ""))
        if token.isdigit() and self.left[-1:] == ["\\frac"]:  # It may be a mixed number.
            raise ValueError
        return lambda at: complex(number)


def _side(tokens: list[str]) -> Side | None:
    with suppress(ValueError, IndexError, RecursionError):
        parser = _Parser(tokens)
        value = parser.sum()
        if not parser.left:
            return Side(
                "".join(t + " " * (t[0] == "\\") for t in tokens).replace(" {", "{"),
                frozenset(parser.variables),
                value,
            )
    return None


def _chains(text: str) -> Iterator[Chain]:
    sides: list[list[str]] = [[]]
    start = 0
    for found in _TOKEN.finditer(text + "\n"):
        if found[0] == "=":
            sides.append([])
        elif found.lastgroup == "part":
            sides[-1].append(found[0])
        elif found.lastgroup != "skip":
            is_label = found[0].startswith("\\text")
            if is_label and not (sides[-1] and len(sides) > 1):
                sides[-1].append(found[0])
                continue
            if len(sides) > 1 and sum(map(len, sides)) <= _LONGEST:
                yield Chain(list(map(_side, sides)), slice(start, found.start()))
            sides, start = [[]], found.end()


def _differ(a: Side, b: Side) -> bool:
    at = {name: 1.1 + zlib.crc32(name.encode()) / 2**32 for name in a.variables}
    tolerance = _ROUNDING if "." in a.text + b.text else 1e-9
    with suppress(ArithmeticError, ValueError, RecursionError):
        return not cmath.isclose(a.value(at), b.value(at), rel_tol=tolerance, abs_tol=tolerance)
    return False


def _fails_beyond_doubt(a: Side, b: Side, is_last: bool) -> bool:
    """Whether two sides that differ are plain numbers, and neither rounding nor running on explains it.

    Sides without a root, a factorial or a binomial are left to `arithmetic`, which knows more conventions.
    """
    both = f"{a.text} {b.text}"
    if _LETTER.search(both) or not _BEYOND_ARITHMETIC.search(both):
        return False
    may_run_on = not is_last and not re.fullmatch(r"[0-9,.]+", b.text)  # As in 3! = 6 + 1 = 7.
    may_be_rounded = re.fullmatch(r"-?[0-9,.]+", b.text) and abs(a.value({}) - b.value({})) < 1
    return not may_run_on and not may_be_rounded


def _is_whole_formula(text: str, span: slice) -> bool:
    """Whether delimiters of TeX enclose it, so that no word beside it takes part, and the text asserts it."""
    opens = _OPENS_MATHS.search(text, max(span.start - 2, 0), span.start)
    return bool(opens and _CLOSES_MATHS.match(text, span.stop)) and is_asserted(text, span)


def false_equations(text: str, context: str = "") -> Iterator[FalseEquation]:
    """Yield the equations of numbers that fail, and the rewritings of a formula that change its value.

    `context`, such as the question, may say that the numbers are not the usual ones.
    """
    surroundings = Surroundings(text, context)
    for sides, span in _chains(text):
        for a, b in pairwise(sides):
            if not a or not b or a.variables != b.variables:
                continue
            # With variables, a lone a = b is a condition to solve, and only a longer chain rewrites.
            is_worked_out = len(sides) > 2 if a.variables else _WORKED_OUT.search(a.text)
            if is_worked_out and _differ(a, b):
                is_certain = _fails_beyond_doubt(a, b, b is sides[-1]) and _is_whole_formula(text, span)
                yield FalseEquation(f"{a.text} = {b.text}", is_certain and surroundings.is_ordinary)
