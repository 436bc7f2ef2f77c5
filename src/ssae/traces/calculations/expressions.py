"""Arithmetic as solutions write it, in plain text or TeX: its tokens, and the values they may have."""

import ast
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

NUMBER = re.compile(
    r"(?:[0-9]{1,3}(?:(?:,\\! ?|\\,|,|\{,\})[0-9]{3}){1,9}(?![0-9])|[0-9]{1,30}|(?<![\w.)])(?=\.[0-9]))"
    r"(?:\.[0-9]{1,30})?"
)
LABEL = re.compile(
    r"(?<=\s)\((?:\\text\{)?(?=[^()]{0,12}[A-Za-z]{3})[A-Za-z](?:[A-Za-z'’ ,]|(?<=\w)-(?=\w)){2,80}\}?\)"
)
"""Words in brackets that say what a number is, as in "64 (total) - 27 (videos)"."""
_TOKEN = re.compile(
    r"(?P<unknown>[0-9]+(?::| : )[0-9]+|[<>!]=|==|\.\.\.|[0-9]{31,}|(?<=[0-9])['’](?!\W))"
    rf"|(?P<number>{NUMBER.pattern})"
    r"|(?P<stop>(?m:^)[ \t]*[-*•](?= )|\\[\[\]\\]|\$\$|\\q?quad|\\(?:Rightarrow|implies|begin|end)\b)"
    r"|(?P<space>\\(?:boxed|mathbf)(?=\{)|(?<=[=≈] )\*\*|\\[,;! ]|\\?\$|[€£&]|\\[()]|[ \t\xa0\u202f]+)"
    r"|(?P<fraction>\\[dt]?frac(?= ?\{))"
    r"|(?P<degrees>°[CF]?|\^\{\\circ\}|\^\\circ)"
    r"|(?P<operator>(?<=[0-9)])\*\*(?=[0-9(])|(?<= )\*\*(?= )|(?<!\*)\*(?!\*)|[-+/×÷·⋅−–^]"
    r"|\\(?:times|cdot|div)(?![a-z]))"
    r"|(?P<spoken>(?:plus|minus|times|(?:multiplied|divided) by)(?= \$?[0-9]))"
    r"|(?P<says>(?:is|equals|gives|makes|leaves|comes to)(?= \$?[0-9]))"
    r"|(?P<equals>[=≈]|\\approx)"
    r"|(?P<percent>\\?%|per ?cent\b)"
    rf"|(?P<label>{LABEL.pattern})"
    r"|(?P<open>(?:\\left)?[({\[])|(?P<close>(?:\\right)?[)}\]])"
    r"|(?P<word>(?:\\(?:text|textrm|mathrm|mbox) ?\{[^{}0-9=]*\}|[A-Za-z]{2}[A-Za-z'’]*(?:-[A-Za-z]{2,})*"
    r"|[mgshL](?![A-Za-z(_]))(?:[²³]|\^-?[123](?![0-9])|\^\{-?[123]\})?)"
    r"|(?P<power>[²³](?![⁰¹²³⁴-⁹]))"
    r"|(?P<other>[.,;:?\"“”'‘’`*\n\r<>→⇒—✓✔✗✘❌✅])"
    r"|(?P<variable>\\[A-Za-z]+|.)",
    re.S,
)
_WORD = re.compile(r"(?:\\[a-z]+ ?\{)?[\s~]*([^{}^²³]*)")
_SYMBOLS = dict.fromkeys(["×", "·", "⋅", "\\times", "\\cdot", "x", "of", "times", "multiplied by"], "*")
_SYMBOLS |= dict.fromkeys(["÷", "\\div", "divided by"], "/") | dict.fromkeys(["−", "–", "minus"], "-")
_SYMBOLS |= {"^": "**", "plus": "+"}
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
CALCULATING = re.compile(
    r"of|times|plus|minus|divided|multiplied|by|and|or|twice|half|mod|modulo|squared|cubed|less|more|than|from"
    r"|choose|over|power|factorial"
)
"""Words that calculate, and so are no units."""
JOINING = re.compile(
    r"because|so|since|then|which|thus|hence|therefore|but|gives|is|are|if|when|while|get", re.I
)
"""Words that start a new clause, and so are no units."""
_FUNCTION = re.compile(r"(?:arc)?(?:sin|cos|tan|cot|csc)h?|log|ln|sqrt|exp|gcd|lcm|pi|theta|alpha|beta|phi")
_OPERATES = re.compile(
    r"\W*(?:times|plus|minus|less|divided|multiplied|twice|thrice|half|halved|doubled?|tripled?|squared|cubed"
    rf"|negative|factorial|percent|mod|modulo|{_FUNCTION.pattern})\b",
    re.I,
)
"""A bracket that starts so may change the number before it, and is no label."""
_SHORT_WORD = re.compile(
    r"[ckm]?[mgl]|[sh]|ft|in|yd|mi|oz|lbs?|hrs?|min|sec|[mk]ph|sq|[ap]m|usd|[kmgt]b"
    r"|a[nst]|b[ey]|[dgnst]o|[hmw]e|i[fst]|o[fnr]|up",
    re.I,
)
"""Other short words beside a number are products of unknowns, as in 2xy."""
_UNIT_WORDS = 5  # As in "3 pounds per week per dog".
_MOST_BITS = 900  # Of a power. It bounds the work on one expression.


class MathToken(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    unit: str = ""
    """The words after it, each after a space, without TeX and without powers."""

    @property
    def symbol(self) -> str:
        return _SYMBOLS.get(self.text, self.text)

    @property
    def places(self) -> int:
        """The digits after its decimal point."""
        return len(self.text.partition(".")[2]) if self.kind == "number" else 0


_NOTHING = MathToken("other", "", -1, -1)


def value_of(number: str) -> Fraction:
    return Fraction(re.sub(r"[^0-9.]", "", number))


def _word(token: MathToken, last: MathToken, after: MathToken) -> MathToken:
    """A word without its TeX and its power. It becomes a variable if it may be a function or an unknown."""
    text = _WORD.findall(token.text)[0].strip()
    if token.text.startswith("\\"):
        return token._replace(text=text, kind="variable" if _FUNCTION.fullmatch(text) else "word")
    is_joined = last.kind in ("number", "close") and last.end == token.start
    is_short = len(text) <= (3 if is_joined else 2) and not _SHORT_WORD.fullmatch(text)
    is_called = after.kind == "open" and after.start == token.end
    is_letter = len(text) == 1 and last.kind != "number" and not last.unit.endswith("/")
    is_variable = is_short or is_called or is_letter or _FUNCTION.fullmatch(text)
    return token._replace(text=text, kind="variable" if is_variable else "word")


def _label(token: MathToken) -> MathToken:
    """A label counts as one word, and so joins the unit of the number before it."""
    text = re.sub(r"\\text\{|\}", "", token.text)
    return token._replace(text=text, kind="unknown" if _OPERATES.match(text) else "word")


def _is_spelled_operator(earlier: Sequence[MathToken], token: MathToken, after: MathToken) -> bool:
    """Whether a word after an amount calculates, as in "3 plus 4", "3 x 4" and "20% of 50"."""
    last = earlier[-1]
    if token.text == "of":
        is_fraction = last.text == "}" or (len(earlier) > 1 and earlier[-2].text == "/")
        return (is_fraction or last.kind == "percent") and after.kind in ("number", "open", "fraction")
    is_evenly_spaced = (token.start == last.end) == (token.end == after.start)
    return after.kind == "number" and (token.kind == "spoken" or (token.text == "x" and is_evenly_spaced))


def _extends_unit(amount: MathToken, token: MathToken, after: MathToken) -> bool:
    is_word = token.kind == "word" and not CALCULATING.fullmatch(token.text)
    is_name = is_word and not JOINING.fullmatch(token.text)
    is_rate = token.text == "/" and after.kind == "word" and after.start == token.end
    return (is_name or is_rate) and amount.unit.count(" ") < _UNIT_WORDS


def tokens_of(text: str) -> list[MathToken]:
    """The tokens of `text` without spaces, and with each unit and label folded into the number before it."""
    matches = (found for found in _TOKEN.finditer(text) if found.lastgroup != "space")
    raw = [MathToken(str(found.lastgroup), found[0], *found.span()) for found in matches]
    tokens: list[MathToken] = []
    for token, after in zip(raw, [*raw[1:], _NOTHING], strict=False):
        last = tokens[-1] if tokens else _NOTHING
        if token.kind == "word":
            token = _word(token, last, after)
        elif token.kind == "label":
            token = _label(token)
        follows_amount = last.kind in ("number", "percent", "close", "power")
        if follows_amount and _is_spelled_operator(tokens, token, after):
            tokens.append(token._replace(kind="operator"))
        elif token.kind == "spoken":
            tokens.append(token._replace(kind="unknown"))
        elif follows_amount and token.kind == "degrees":
            tokens[-1] = last._replace(unit=f"{last.unit} degrees")
        elif follows_amount and _extends_unit(last, token, after):
            tokens[-1] = last._replace(unit=f"{last.unit} {token.text}")
        else:
            tokens.append(token)
    return tokens


def is_tight(tokens: Sequence[MathToken]) -> bool:
    """Whether they are two numbers and an operator with no space between them, as 1/2 is."""
    kinds = [token.kind for token in tokens]
    return kinds == ["number", "operator", "number"] and tokens[2].start - tokens[0].end == 1


def _source(tokens: Sequence[MathToken], percent: bool, tight: bool) -> tuple[str, list[Fraction]]:
    """Python's spelling, with `n0`, `n1`... for the numbers. If `tight`, 6 / 1/2 is 12 and 1 1/2 is 1.5."""
    pieces: list[str] = []
    numbers: list[Fraction] = []
    closers: list[str] = []
    awaited = ""  # How the next brace closes, within \frac.
    for at, (before, token) in enumerate(zip([_NOTHING, *tokens], tokens, strict=False)):
        if token.kind == "number":
            if tight and before.text == "/" and is_tight(tokens[max(at - 2, 0) : at + 1]):
                pieces.pop()
                numbers[-1] /= value_of(token.text)
                if len(pieces) > 1 and pieces[-2].startswith("n"):
                    pieces.pop()
                    numbers[-2:] = [numbers[-2] + numbers[-1]]
            else:
                pieces.append(f"n{len(numbers)}")
                numbers.append(value_of(token.text))
        elif token.kind == "power":
            pieces += ["**", f"n{len(numbers)}"]
            numbers.append(Fraction(2 if token.text == "²" else 3))
        elif token.kind == "fraction":
            pieces.append("(")
            awaited = ")/"
        elif token.kind == "open":
            follows_amount = before.kind in ("number", "close") and not before.unit
            pieces.append("*(" if follows_amount and not awaited and before.end == token.start else "(")
            closers.append(awaited or ")")
            awaited = ""
        elif token.kind == "close":
            pieces.append(closers.pop())
            awaited = "))" if pieces[-1] == ")/" else ""
        elif token.kind == "percent":
            if before.kind != "number":
                raise ValueError
            numbers[-1] /= 100 if percent else 1
        else:
            pieces.append(token.symbol)
    return " ".join(pieces), numbers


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
            bits = abs(b) * (a.numerator.bit_length() + a.denominator.bit_length())
            if isinstance(op, ast.Pow) and b.denominator == 1 and bits < _MOST_BITS:
                return a ** int(b)
    raise ValueError


def readings(tokens: Sequence[MathToken]) -> list[Fraction]:
    """The values that the tokens may stand for, the plainest first. There are none if it is no expression."""
    as_hundredths = [True, False] if any(token.kind == "percent" for token in tokens) else [True]
    as_fractions = [False, True] if any(token.text == "/" for token in tokens) else [False]
    values = []
    for percent, tight in product(as_hundredths, as_fractions):
        with suppress(SyntaxError, ValueError, IndexError, ZeroDivisionError):
            source, numbers = _source(tokens, percent, tight)
            values.append(_evaluate(ast.parse(source, mode="eval").body, numbers))
    return list(dict.fromkeys(values))


def spelled(tokens: Sequence[MathToken]) -> str:
    r"""An expression in plain text, without its units: \frac{9}{12} \cdot 4 m loses its TeX and its m."""
    plain = {"open": "(", "close": ")", "percent": "%", "fraction": ""}
    pieces, closers = [], []
    for at, (before, token) in enumerate(zip([_NOTHING, *tokens], tokens, strict=False)):
        piece = plain.get(token.kind, re.sub(r"[\\!{} ]", "", token.text))
        if token.kind == "open":
            closers.append(")/" if before.kind == "fraction" else ")")
        elif token.kind == "close":
            piece = closers.pop()
        elif token.kind == "operator":
            piece = "of" if token.text == "of" else {"*": "×", "**": "^"}.get(token.symbol, token.symbol)
            is_sign = before.kind in ("other", "operator", "open")
            is_bar = piece == "/" and is_tight(tokens[max(at - 1, 0) : at + 2])
            piece = piece if is_sign or is_bar or piece == "^" else f" {piece} "
        elif token.kind == before.kind == "number":
            piece = f" {piece}"
        pieces.append(piece)
    return re.sub(r"(?<![0-9)])\(([0-9.,]+)\)(?!\()", r"\1", "".join(pieces))
