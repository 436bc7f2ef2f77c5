"""Ways of writing under which an equation may be right, though it fails as plain arithmetic."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product

from ssae.probing.claims import sentence_around
from ssae.probing.expressions import Token, is_tight, readings, value_of

_MEASURE = (
    r"(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|h|day|week|month|year|decade|cent|dollar|penn(?:y|ie)|nickel|dime"
    r"|quarter|in(?:che?)?|foot|feet|ft|yard|yd|mile|[ckm]?[mgl]|(?:centi|kilo|milli)?(?:met(?:er|re)|gram"
    r"|lit(?:er|re))|ounce|oz|pound|lb|ton|cup|pint|quart|gallon|[kmgt]b|[mk]ph"
    r"|dozen|pair|hundred|thousand|[mb]illion)s?\b"
)
_MEASURES = re.compile(rf"\b{_MEASURE}", re.I)
_CONVERSIONS = (7, 12, 16, 24, 36, 52, 60, 100, 144, 365, 1000, 1440, 3600, 5280, 10**4, 10**6, 10**9)
_SMALL_CONVERSIONS = (3, 4, 8, 9, 10, 27, 30)
"""A slip is often off by one of these, so they count only where two measures are named."""
_ROUGHLY = re.compile(r"\b(?:round(?:ed|ing|s)? |nearest|approx|about|roughly|around|estimat|or so)|~", re.I)
_BASES = re.compile(
    r"\bbase\W{1,3}(?:[0-9]|[bn]\b|two|three|four|five|six|seven|eight|nine|twelve)|\b(?:in|number) bases?\b"
    r"|\bbinary|\bternary|\boctal|\bhexadecimal|[0-9]\}?_",
    re.I,
)
_MODULUS = re.compile(
    r"mod(?:ulo|ulus)?\W{0,4}([0-9]{1,9})|[ZF]\}?[_/(]\{?([0-9]{1,9})|remainder.{0,80}?by \W?([0-9]{1,9})",
    re.I,
)
_CYCLES = {
    r"clock|[0-9] ?[ap]\.?m\b|noon|midnight": (12,),
    r"(?:units?|ones|last|final)(?: \w+)? digit|\bcarry": (10,),
    r"day of the week": (7,),
    r"degrees|°|\\circ": (360,),
}
"""Words that say that numbers wrap around, and where they do."""
_NAMED_NUMBER = re.compile(r"\b(?:step|day|week|month|year|case|part|option|round|page|row)s?\W{1,3}$", re.I)
_FUNCTION_OF = re.compile(
    r"\b(?:half|third|quarter|root|square|cube|average|mean|reciprocal|inverse|opposite|negative|out"
    r"|absolute value|digits?|digit sum|factors|divisors|floor|ceiling|remainder|numerator"
    r"|denominator) of\W*$"
    r"|(?:%|[0-9}]) of(?: \w+)?\W*$|\b(?:to the|into|double|triple|negative)\W*$",
    re.I,
)


@dataclass(frozen=True)
class Equation:
    """Two expressions and the sign between them, in their `text`. `context` is its question."""

    text: str
    context: str
    left: Sequence[Token]
    sign: Token
    right: Sequence[Token]
    goes_on: bool
    """Whether another sign follows the right side."""

    @cached_property
    def values(self) -> list[Fraction]:
        return readings(self.left)

    @cached_property
    def stated(self) -> list[Fraction]:
        return readings(self.right)

    @property
    def span(self) -> slice:
        return slice(self.left[0].start, self.right[-1].end)

    @cached_property
    def before(self) -> str:
        return sentence_around(self.text, self.span)[0]

    @cached_property
    def after(self) -> str:
        return self.text[self.span.stop : self.span.stop + 80]

    @cached_property
    def sentence(self) -> str:
        return self.before + self.text[self.span] + sentence_around(self.text, self.span)[1]

    @cached_property
    def numbers(self) -> list[Token]:
        return [token for token in (*self.left, *self.right) if token.kind == "number"]

    @property
    def operators(self) -> set[str]:
        """Those of the left side."""
        return {token.symbol for token in self.left[1:] if token.kind == "operator"}

    def is_money(self, number: Token) -> bool:
        return self.text[number.start - 1 : number.start] in ("$", "€", "£")


def _is_estimate(equation: Equation) -> bool:
    """98 * 51 ≈ 5000, and 3.14 * 25 = 78.54, whose first number was rounded after it was used."""
    value, stated, last = equation.values[0], equation.stated[0], equation.right[-1]
    rounded = [
        n for n in equation.left if n.places > 1 and n.text[-1] not in "05" and not equation.is_money(n)
    ]
    slack = sum(Fraction(1, 10**n.places) / value_of(n.text) for n in rounded)
    is_scientific = any(t.symbol == "**" for t in equation.right) and any(n.places for n in equation.numbers)
    if equation.sign.text in ("≈", "\\approx") or is_scientific:
        slack += Fraction(1, 10)
    digits = re.sub(r"[^0-9]", "", last.text)
    step = (
        10 ** (len(digits) - len(digits.rstrip("0"))) if len(equation.right) == 1 and not last.places else 0
    )
    is_long = value.denominator > 1 and abs(stated) >= 10 * step
    is_round = abs(value - stated) < step and (is_long or _ROUGHLY.search(equation.sentence))
    return abs(value - stated) <= slack * abs(value) or bool(is_round)


def _converts_units(equation: Equation) -> bool:
    """2 * 30 minutes = 1 hour, 2 feet + 3 inches = 27 inches, and 90 + 45 = 2 hours 15 minutes."""
    amounts = [token.unit for token in (*equation.left, *equation.right) if token.unit]
    measures = {found.lower().rstrip("s") for unit in amounts for found in _MEASURES.findall(unit)}
    leading = {found[0].lower().rstrip("s") for unit in amounts if (found := _MEASURES.search(unit))}
    is_counted = measures & {"dozen", "pair", "hundred", "thousand", "million", "billion"}
    is_uniform = len(set(amounts)) == 1 and equation.right[-1].unit and len(amounts) > 1
    is_mixed = len(leading) > 1 or ((is_counted or "cent" in leading) and not is_uniform)
    if is_mixed and equation.operators & {"+", "-"}:
        return True
    two_parts = rf"(?:\\text\{{)? ?{_MEASURE}[ ,}}]*(?:and )?"
    if re.match(rf" ?{two_parts}[0-9]", equation.after) or re.search(
        rf"[0-9] ?{two_parts}$", equation.before
    ):
        return True
    factors = (
        _CONVERSIONS + _SMALL_CONVERSIONS * (len(leading) > 1) + (2,) * bool(measures & {"pair", "pint"})
    )
    differ = len(set(amounts)) > 1 or (measures and not is_uniform)
    ratios = (max(a / b, b / a) for a, b in product(equation.values, equation.stated) if a and b)
    return bool(differ) and any(
        math.isclose(ratio, n, rel_tol=0.005) for ratio, n in product(ratios, factors)
    )


def _has_unknowns(equation: Equation) -> bool:
    """5 m + 3 = 13, 2x2 = 1 where x is sought, and 2 cows + 3 hens = 14 legs."""
    left, right = ([t.unit.split()[:1] for t in side] for side in (equation.left, equation.right))
    letters = [{unit[0] for unit in side if unit and len(unit[0]) == 1} for side in (left, right)]
    is_joined = re.match(r"[a-zL]\b|[a-z][²³]", equation.after)
    is_mixed = (letters[0] or (letters[1] and len(right) > 1)) and not all(n.unit for n in equation.numbers)
    is_sum = any(token.symbol in ("+", "-") for token in (*equation.left, *equation.right))
    if (is_sum and is_mixed) or (is_joined and not letters[0]):
        return True
    if any(t.text == "x" for t in equation.left) and re.search(r"\bx ?[=^²]", equation.text):
        return True
    if equation.operators != {"+"} or not any(left) or left[-1] == right[-1]:
        return False
    terms = [token for token in equation.left if token.kind == "number"]
    is_priced = equation.is_money(equation.right[-1]) and not all(map(equation.is_money, terms))
    is_partly_named = not any(right) and not terms[0].unit and equation.stated[0] > equation.values[0]
    return is_priced or is_partly_named or equation.stated[0] >= 2 * equation.values[0]


def _is_share(equation: Equation) -> bool:
    """50 + 20% = 60, and 1/4 = 20 pupils: each is a share of something that is not written."""
    percents = sum(token.kind == "percent" for token in (*equation.left, *equation.right))
    if 0 < percents < len(equation.numbers) and equation.operators & {"+", "-"}:
        return True
    left = equation.left
    is_fraction = (is_tight(left) and left[1].text == "/") or (left[0].kind == "fraction" and len(left) == 7)
    return is_fraction and len(equation.right) == 1 and 0 < equation.values[0] < 1 <= equation.stated[0]


def _in_base(tokens: Sequence[Token], base: int) -> list[Fraction]:
    with suppress(ValueError):
        return readings(
            [t._replace(text=str(int(t.text, base))) if t.kind == "number" else t for t in tokens]
        )
    return []


def _is_in_another_base(equation: Equation) -> bool:
    """101 + 11 = 1000 in binary, and 5 + 3 = 12 in base 6."""
    is_named = _BASES.search(f"{equation.context} {equation.text}")
    return any(
        set(_in_base(equation.right, base))
        & {*_in_base(equation.left, base), *equation.values * bool(is_named)}
        for base in (range(2, 17) if is_named else [2])
    )


def _wraps_around(equation: Equation) -> bool:
    """5 + 4 = 2 modulo 7, 11 + 3 = 2 pm, and the remainder of 17 / 5 is 2."""
    text = f"{equation.context} {equation.text}"
    moduli = [int("".join(groups)) for groups in _MODULUS.findall(text)]
    moduli += [n for words, cycles in _CYCLES.items() if re.search(words, text, re.I) for n in cycles]
    stated = equation.stated[0]
    gap = equation.values[0] - stated
    is_division = "/" in equation.operators and re.search(r"remainder|\bmod", equation.sentence, re.I)
    is_said = re.search(r"[0-9] ?(?:[ap]\.?m\b|o['’]clock)|\b[pb]?mod\b", equation.sentence, re.I)
    return bool(is_division or is_said) or any(abs(stated) <= 2 * n and gap % n == 0 for n in moduli if n)


def _parts(equation: Equation) -> Iterator[tuple[Sequence[Token], Sequence[Token]]]:
    """The sides without what a word or a dash may have joined to them."""
    left, right = equation.left, equation.right
    if re.search(r"-\W*$", equation.before):  # It was taken for a bullet, and may be a minus sign.
        yield [Token("operator", "-", 0, 0), *left], right
    for at, token in enumerate(left[1:], 1):
        is_dash = token.symbol == "-" and (left[at - 1].unit or _NAMED_NUMBER.search(equation.before))
        is_result = at == 1 and equation.before.rstrip(" $").endswith("=")  # 289 * 10 = 2890 + 289 * 3 = 867
        if token.kind == "operator" and (token.text.isalpha() or is_dash or is_result) and len(left) - at > 2:
            yield from ((left[at + 1 :], right), (left[at:], right))
    for at, token in enumerate(right[1:], 1):
        if token.kind == "open" or (token.kind == "operator" and token.start > right[at - 1].end):
            yield left, right[:at]


def _is_part_of_more(equation: Equation) -> bool:
    """The text goes on to one side, as in "half of 10 + 2 = 7" and "18,000 minus 90 * 6 = 540"."""
    if any(set(readings(left)) & set(readings(right)) for left, right in _parts(equation)):
        return True
    follows_operator = re.search(r"[\w)] ?[+×*] (?:[A-Za-z']+ ){1,3}\$?$", equation.before)
    continues = re.match(r"\s*(?:\\\\|\n)(?:\s|&|\\q?quad)*(?:[+×]|\\times|\\cdot|-(?=\S))", equation.after)
    is_named = _NAMED_NUMBER.search(equation.before) and re.search(r"\b(?:on|in|of) \w+ $", equation.before)
    continues = continues or re.search(
        r" (?:plus|minus) ", equation.text[equation.sign.end : equation.span.stop]
    )
    return bool(follows_operator or continues or is_named or _FUNCTION_OF.search(equation.before))


def _is_working(equation: Equation) -> bool:
    """In "241 * 79 = 241 * 70 = 16,870 and 241 * 9 = ...", the first sign only opens the work."""
    has_operation = any(token.kind == "operator" for token in equation.right[1:])
    more_work = r"(?:[^,;]|,(?=[0-9]))*?[0-9)](?:[,;.]| and| plus| minus|,? then) [^=]{0,16}[0-9)] ?[-+*×/]"
    sides = (
        [t.text for t in side if t.kind not in ("open", "close")] for side in (equation.left, equation.right)
    )
    starts_again = all(a == b for a, b in zip(*sides, strict=False))
    return has_operation and equation.goes_on and bool(starts_again or re.match(more_work, equation.after))


def _is_loosely_spoken(equation: Equation) -> bool:
    """In "months 15-24 is 10" and "53 divided by 7 is 7 * 7 and 4", the word is no equals sign."""
    left, value, stated = equation.left, equation.values[0], equation.stated[0]
    if is_tight(left) and left[1].symbol == "-" and value < 0 and stated == 1 - value:
        return True
    if equation.sign.kind != "says":
        return False
    is_object = re.search(
        r"(?:\b(?:of|in|between|for|to|by|at|on|with|after|before)|[^,] and)\W*$", equation.before
    )
    is_ambiguous = len(equation.operators) > 1 and any(t.text[0].isalpha() for t in left)
    is_compared = re.match(r"[^.,;]{0,12}\b(?:more|less|times|short|away|off|over|under)\b", equation.after)
    is_amount = sum(token.kind == "number" for token in equation.right) == 1
    return bool(is_object or is_ambiguous or is_compared) or not is_amount or value == -stated


def _has_broken_number(equation: Equation) -> bool:
    """2,5 and 1.500 as Europe writes them, 191, 000 or 14 400, and "= 147,147 + 3 = 150"."""
    if re.search(r"[0-9],$", equation.before) or re.match(r",[0-9]|\.\\", equation.after):
        return True
    ends_group = re.fullmatch(r"[0-9]{3}", equation.left[0].text)
    if ends_group and re.search(r"(?<![=0-9.,])(?<!= )(?<!is )[0-9]{1,3},?\s$", equation.before):
        return True
    if re.match(r",?\s[0-9]{3}\b", equation.after) and abs(equation.values[0]) > 900 * abs(
        equation.stated[0]
    ):
        return True
    return any(
        re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]00|([0-9]{3}),\1", number.text) for number in equation.numbers
    )


def _has_lost_squares(equation: Equation) -> bool:
    """62 + 82 = 100 is what is left of 6² + 8² = 100 in text that has lost its superscripts."""
    squares = [
        token._replace(text=str(int(token.text[:-1]) ** 2))
        if re.fullmatch("[0-9]{1,3}2", token.text)
        else token
        for token in equation.left
    ]
    return bool(set(readings(squares)) & set(equation.stated))


def _divides_by_a_product(equation: Equation) -> bool:
    """In 6 * 10^8 / 3 * 10^2, the divisor is all that follows the bar."""
    return bool(re.search(r"/ [0-9.]+ \* 10 \*\*", " ".join(token.symbol for token in equation.left)))


_CONVENTIONS = (
    _is_estimate,
    _converts_units,
    _has_unknowns,
    _is_share,
    _is_in_another_base,
    _wraps_around,
    _is_part_of_more,
    _is_working,
    _is_loosely_spoken,
    _has_broken_number,
    _has_lost_squares,
    _divides_by_a_product,
)


def may_be_meant_otherwise(equation: Equation) -> bool:
    return any(applies(equation) for applies in _CONVENTIONS)
