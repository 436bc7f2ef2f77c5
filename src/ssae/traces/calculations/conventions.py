"""Ways of writing under which an equation may be right, though it fails as plain arithmetic."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from operator import xor

from ssae.traces.calculations.assertions import sentence_around
from ssae.traces.calculations.expressions import NUMBER, MathToken, is_tight, readings, value_of

_MEASURE = (
    r"(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|h|day|week|month|year|decade|cent|dollar|penn(?:y|ie)|nickel|dime"
    r"|quarter|inche?|in(?! \w)|foot|feet|ft|yard|yd|mile|[ckm]?[mgl]"
    r"|(?:centi|kilo|milli)?(?:met(?:er|re)|gram|lit(?:er|re))|ounce|oz|pound|lb|ton|cup|pint|quart|gallon"
    r"|[kmgt]b|[mk]ph|dozen|pair|hundred|thousand|[mb]illion)s?\b"
)
_MEASURES = re.compile(rf"\b{_MEASURE}", re.I)
_MULTIPLES = {"dozen", "hundred", "thousand", "million", "billion"}
_COUNTS = _MULTIPLES | {"pair"}
_FIRST_OF_TWO_MEASURES = rf"(?:\\text\{{)? ?{_MEASURE}[ ,}}]*(?:and )?"
_CENTS_PER_DOLLAR = 100
_CONVERSIONS = (7, 12, 16, 24, 36, 52, 60, 100, 144, 365, 1000, 1440, 3600, 5280, 10**4, 10**6, 10**9)
_SMALL_CONVERSIONS = (3, 4, 8, 9, 10, 27, 30)
"""A mistake is often off by one of these, so they count only where two measures are named."""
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
    r"clock|[0-9] ?[ap]\.?m\b|noon|midnight": 12,
    r"(?:units?|ones|last|final)(?: \w+)? digit|\bcarry": 10,
    r"day of the week": 7,
    r"degrees|°|\\circ": 360,
}
"""Words that say that numbers wrap around, and where they do."""
_OTHER_ALGEBRA = re.compile(
    r"\b(?:xor|exclusive[- ]or|bitwise|bitmask|nim[- ]?(?:sum|addition)|boolean|tropical|concatenat\w+"
    r"|(?:finite|galois) field|GF ?\(|characteristic (?:2|two)|carry-?less|without carry\w*"
    r"|(?:new|binary|custom|special|strange|the) operat(?:ion|or)\W{1,8}(?:[*+^×]|is defined|defined)"
    r"|defin\w+ (?:\w+ ){0,3}operat(?:ion|or))|\b[a-z] ?[*^] ?[a-z]\$? (?:is defined|means|denotes)"
    r"|\b(?:[Dd]efine|[Ll]et|[Ii]f) \W{0,2}(?P<a>[a-z]) ?[*^] ?[a-z] ?=[^=,.]{0,12}(?P=a)|⊕|\\oplus",
    re.I,
)
"""Words that give the operators another meaning."""
_LEFT_OVER = re.compile(r"remainder|\brem\b|[0-9] ?R ?[0-9]|quotient|left ?over", re.I)
_NAME = re.compile(r"(?:\\text\{)?[A-Z][a-z]")
_NAMED_NUMBER = re.compile(r"\b(?:step|day|week|month|year|case|part|option|round|page|row)s?\W{1,3}$", re.I)
_OBJECT = re.compile(
    r"(?:\b(?:of|in|between|for|to|by|at|on|with|after|before)|[^,] and)\W*$|\bsubtract(?:ing)? [^,0-9]*$",
    re.I,
)
_FUNCTION_OF = re.compile(
    r"\b(?:half|third|quarter|root|square|cube|average|mean|reciprocal|inverse|opposite|negative|out"
    r"|absolute value|digits?|digit sum|factors|divisors|floor|ceiling|remainder|numerator"
    r"|denominator) of\W*$"
    r"|(?:%|[0-9}]) of(?: \w+)?\W*$|\b(?:to the|into|double|triple|negative)\W*$",
    re.I,
)


class Surroundings:
    """What a text and its question say of all its equations. Each thing is searched for once."""

    def __init__(self, text: str, question: str) -> None:
        self._whole = f"{question} {text}"

    @cached_property
    def names_a_base(self) -> bool:
        return bool(_BASES.search(self._whole))

    @cached_property
    def redefines_operators(self) -> bool:
        return bool(_OTHER_ALGEBRA.search(self._whole))

    @cached_property
    def has_unknown_x(self) -> bool:
        return bool(re.search(r"\bx ?[=^²]|\$x\$|[0-9]x[23]\b", self._whole))

    @cached_property
    def moduli(self) -> set[int]:
        return {int("".join(groups)) for groups in _MODULUS.findall(self._whole)} - {0}

    @cached_property
    def cycles(self) -> set[int]:
        return {length for words, length in _CYCLES.items() if re.search(words, self._whole, re.I)}

    @property
    def is_ordinary(self) -> bool:
        """Whether nothing speaks of another base, a modulus or another meaning of an operator."""
        return not (self.names_a_base or self.moduli or self.redefines_operators)


@dataclass(frozen=True)
class Equation:
    """Two expressions and the sign between them, in their `text`."""

    text: str
    surroundings: Surroundings
    left: Sequence[MathToken]
    sign: MathToken
    right: Sequence[MathToken]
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
    def numbers(self) -> list[MathToken]:
        return [token for token in (*self.left, *self.right) if token.kind == "number"]

    @property
    def operators(self) -> set[str]:
        """Those of the left side."""
        return {token.symbol for token in self.left[1:] if token.kind == "operator"}

    @property
    def is_sum(self) -> bool:
        return bool(self.operators & {"+", "-"})

    def is_money(self, number: MathToken) -> bool:
        opens_maths = number == self.left[0] and re.search(r"\$(?![0-9])", self.after)
        return self.text[number.start - 1 : number.start] in ("$", "€", "£") and not opens_maths

    @property
    def has_money(self) -> bool:
        return any(map(self.is_money, self.numbers))


def _shape(tokens: Sequence[MathToken]) -> str:
    """A character for each token: "n+n%" for 50 + 20%."""
    letters = {"number": "n", "percent": "%", "open": "(", "close": ")", "fraction": "f", "power": "p"}
    return "".join(letters.get(token.kind) or token.symbol.replace("**", "^") for token in tokens)


def _looks_rounded(number: MathToken) -> bool:
    has_three_digits = len(number.text.lstrip("0.")) > 2
    return number.places > 1 and has_three_digits and number.text[-1] not in "05"


def _uses_rounded_numbers(equation: Equation) -> bool:
    """3.14 * 25 = 78.54, whose first number was rounded after it was used."""
    operands = [token for token in equation.left if token.kind == "number"]
    rounded = [number for number in operands if _looks_rounded(number) and not equation.is_money(number)]
    relative_error = sum(Fraction(1, 10**number.places) / value_of(number.text) for number in rounded)
    value = equation.values[0]
    size = max(abs(value), *(value_of(n.text) for n in operands)) if equation.is_sum else abs(value)
    return abs(value - equation.stated[0]) <= relative_error * size


def _is_estimate(equation: Equation) -> bool:
    """98 * 51 ≈ 5000, and 1,000,000 / 3 = 333,000."""
    value, stated, last = equation.values[0], equation.stated[0], equation.right[-1]
    is_scientific = "^" in _shape(equation.right) and any(n.places for n in equation.numbers)
    is_near = is_scientific or (equation.sign.text in ("≈", "\\approx") and not last.places)
    if is_near and abs(value - stated) <= abs(value) / 10:
        return True
    if _shape(equation.right) != "n" or last.places:
        return False
    trailing_zeros = len(str(stated)) - len(str(stated).rstrip("0"))
    step = 10**trailing_zeros
    if _ROUGHLY.search(equation.sentence):
        return abs(value - stated) < step
    return value.denominator > 1 and stated >= 10 * step and 2 * abs(value - stated) <= step


def _converts_units(equation: Equation) -> bool:
    """2 * 30 minutes = 1 hour, 2 feet + 3 inches = 27 inches, and 3 * 40 = $1.20."""
    units = [token.unit for token in (*equation.left, *equation.right) if token.unit]
    named = [[name.lower().rstrip("s") for name in _MEASURES.findall(unit)] for unit in units]
    measures = {name for names in named for name in names}
    leading = {names[0] for names in named if names}  # Of "miles per hour", the mile.
    is_uniform = len(set(units)) == 1 and len(units) > 1 and equation.right[-1].unit
    has_cents = "cent" in leading and equation.has_money
    is_mixed = len(leading) > 1 or has_cents or (measures & _COUNTS and not is_uniform)
    if (is_mixed and equation.is_sum) or len(leading) > 3:
        return True
    # A correction leaves the units out, and "8 dozen / 12" is not "8 / 12".
    if _MULTIPLES.intersection(" ".join(token.unit for token in equation.left).split()) and not is_uniform:
        return True
    factors: list[int] = []
    if equation.has_money:
        factors.append(_CENTS_PER_DOLLAR)
    if measures & {"pair", "pint"}:
        factors.append(2)
    if len(set(units)) > 1 or (measures and not is_uniform):
        factors += _CONVERSIONS
    if len(leading) > 1:
        factors += _SMALL_CONVERSIONS
    ratios = (max(a / b, b / a) for a, b in product(equation.values, equation.stated) if a and b)
    return any(math.isclose(ratio, factor, rel_tol=0.005) for ratio, factor in product(ratios, factors))


def _has_two_measures(equation: Equation) -> bool:
    """90 + 45 = 2 hours 15 minutes."""
    goes_on = re.match(rf" ?{_FIRST_OF_TWO_MEASURES}[0-9]", equation.after)
    return bool(goes_on or re.search(rf"[0-9] ?{_FIRST_OF_TWO_MEASURES}$", equation.before))


def _has_unknowns(equation: Equation) -> bool:
    """5 m + 3 = 13, 3Ana + 30 = 45, and 36x2 = 4 where x is sought."""
    on_left, on_right = (
        any(re.match(r" \w\b", token.unit) for token in side) for side in (equation.left, equation.right)
    )
    has_name = any(_NAME.match(equation.text, number.end) for number in equation.numbers)
    has_letter = on_left or has_name or (on_right and len(equation.right) > 1)
    has_terms = re.search("[-+]", _shape([*equation.left, *equation.right]))
    if has_letter and has_terms and not all(number.unit for number in equation.numbers):
        return True
    if re.match(r"[a-zL]\b|[a-z][²³]", equation.after) and not on_left:
        return True
    return any(token.text == "x" for token in equation.left) and equation.surroundings.has_unknown_x


def _weighs_its_terms(equation: Equation) -> bool:
    """2 cows + 3 hens = 14 legs, 3 apples + 2 pears = $7, and 1,800 + 2 monitors = 2,400."""
    terms, total = [token for token in equation.left if token.kind == "number"], equation.right[-1]
    if equation.operators != {"+"} or not any(term.unit for term in terms):
        return False
    if terms[-1].unit.split()[:1] == total.unit.split()[:1]:
        return False
    is_priced = equation.is_money(total) and not all(map(equation.is_money, terms))
    is_partly_named = not total.unit and not terms[0].unit and equation.stated[0] > equation.values[0]
    return is_priced or is_partly_named or equation.stated[0] >= 2 * equation.values[0]


def _is_share(equation: Equation) -> bool:
    """50 + 20% = 60, and 1/4 = 20 pupils: each is a share of something that is not written."""
    left, right = _shape(equation.left), _shape(equation.right)
    if re.search(r"[-+]n%(?![*/])|^n%[-+]", left) and re.search(r"n(?!%)", f"{left} {right}"):
        return True
    is_fraction = (left == "n/n" and is_tight(equation.left)) or left == "f(n)(n)"
    return is_fraction and right == "n" and 0 < equation.values[0] < 1 <= equation.stated[0]


def _in_base(tokens: Sequence[MathToken], base: int) -> set[Fraction]:
    with suppress(ValueError):
        converted = [t._replace(text=str(int(t.text, base))) if t.kind == "number" else t for t in tokens]
        return set(readings(converted))
    return set()


def _is_in_another_base(equation: Equation) -> bool:
    """101 + 11 = 1000 in binary, and 9 + 3 = 20 in base 6, where only the result is in that base."""
    left, right = equation.left, equation.right
    if not equation.surroundings.names_a_base:
        return bool(_in_base(left, 2) & _in_base(right, 2))
    return any(_in_base(right, base) & {*_in_base(left, base), *equation.values} for base in range(2, 17))


def _wraps_around(equation: Equation) -> bool:
    """5 + 4 = 2 modulo 7, 11 + 3 = 2 pm, and "10 + 5 leaves 1 when divided by 7"."""
    says_so = r"[0-9] ?(?:[ap]\.?m\b|o['’]clock)|\b[pb]?mod(?:ulo)?\b|\b(?:when divided|on division) by"
    if re.search(says_so, equation.sentence, re.I):
        return True
    moduli = equation.surroundings.moduli
    if not equation.has_money:
        moduli = moduli | equation.surroundings.cycles
    value, stated = equation.values[0], equation.stated[0]
    return any(abs(stated) <= 2 * modulus and (value - stated) % modulus == 0 for modulus in moduli)


def _has_remainder(equation: Equation) -> bool:
    """The remainder of 17 / 5 is 2, 49/2 = 24 * 2 + 1, and long division's 45/7 = 6 * 7 = 42."""
    left = equation.left
    if "/" not in equation.operators and _shape(left) != "f(n)(n)":
        return False
    if "remainder" in equation.sentence.lower():
        return True
    if _shape(left) not in ("n/n", "f(n)(n)"):
        return False
    dividend, divisor = (value_of(token.text) for token in left if token.kind == "number")
    remainder = dividend % divisor
    is_multiplied_back = len(equation.right) > 1 and {dividend, dividend - remainder} & {*equation.stated}
    is_named = _LEFT_OVER.search(equation.sentence) and remainder > 0
    return bool(is_multiplied_back or (is_named and {remainder, dividend - remainder} & {*equation.stated}))


def _is_another_operation(equation: Equation) -> bool:
    """5 ^ 3 = 6 by XOR, 1 + 1 = 1 in logic, 1 << 2 + 1 = 8, and an operator that the question defines."""
    follows_bit_operator = re.search(r"[0-9)] (?:<<|>>) $", equation.before)
    if follows_bit_operator or equation.surroundings.redefines_operators:
        return True
    if not re.fullmatch(r"n(?:\^n)+", _shape(equation.left)) or equation.left[1].text != "^":
        return False
    operands = [int(value_of(token.text)) for token in equation.left[::2]]
    return reduce(xor, operands) in equation.stated


def _parts(equation: Equation) -> Iterator[tuple[Sequence[MathToken], Sequence[MathToken]]]:
    """The sides without what a word or a dash may have joined to them."""
    left, right = equation.left, equation.right
    if re.search(r"-\W*$", equation.before):  # It was taken for a bullet, and may be a minus sign.
        yield [MathToken("operator", "-", 0, 0), *left], right
    all_labelled = all(token.unit.endswith(")") for token in left if token.kind == "number")
    for at, token in enumerate(left[1:], 1):
        ends_phrase = left[at - 1].unit and not all_labelled
        is_dash = token.symbol == "-" and (ends_phrase or _NAMED_NUMBER.search(equation.before))
        is_result = at == 1 and equation.before.rstrip(" $").endswith("=")  # 289 * 10 = 2890 + 289 * 3 = 867
        if token.kind == "operator" and (token.text.isalpha() or is_dash or is_result) and len(left) - at > 2:
            yield from ((left[at + 1 :], right), (left[at:], right), (left[at + 1 :], right[:1]))
    for at, token in enumerate(right[1:], 1):
        if token.kind == "open" or (token.kind == "operator" and token.start > right[at - 1].end):
            yield left, right[:at]


def _is_part_of_more(equation: Equation) -> bool:
    """The text goes on to one side, as in "half of 10 + 2 = 7" and "18,000 minus 90 * 6 = 540"."""
    if any(set(readings(left)) & set(readings(right)) for left, right in _parts(equation)):
        return True
    before, right = equation.before, equation.text[equation.sign.end : equation.span.stop]
    follows_operator = re.search(r"[\w)] ?[+×*] (?:[A-Za-z']+ ?){1,3}+\$?$", before)
    is_named = _NAMED_NUMBER.search(before) and re.search(r"\b(?:on|in|of|from) \w+ $", before)
    next_line = re.match(r"\s*(?:\\\\|\n)(?:\s|&|\\q?quad)*(?:[+×]|\\times|\\cdot|-(?=\S))", equation.after)
    goes_on = next_line or re.search(" (?:plus|minus) ", right)
    return bool(follows_operator or is_named or goes_on or _FUNCTION_OF.search(before))


def _starts_earlier(equation: Equation) -> bool:
    """In "18 beats in 15 seconds * 4 = 72" and "3 bags of 4 + 2 = 14", the number before takes part."""
    found = re.search(rf"({NUMBER.pattern}) (?:[A-Za-z]+ ){{1,4}}\$?$", equation.before)
    first, *rest = equation.left
    if not found or first.kind != "number":
        return False
    earlier = first._replace(text=found[1])
    starts = [[earlier], *([earlier, MathToken("operator", sign, 0, 0), first] for sign in "*/")]
    return any(set(readings([*start, *rest])) & set(equation.stated) for start in starts)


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
    is_range = _shape(left).strip("()") == "n-n" and " " not in equation.text[left[0].start : left[-1].end]
    if is_range and value < 0 and (stated == 1 - value or equation.sign.kind == "says"):
        return True
    if equation.sign.kind != "says":
        return False
    is_object = _OBJECT.search(equation.before)
    is_ambiguous = len(equation.operators) > 1 and any(t.text[0].isalpha() for t in left)
    is_compared = re.match(r"[^.,;]{0,12}\b(?:more|less|times|short|away|off|over|under)\b", equation.after)
    is_amount = sum(token.kind == "number" for token in equation.right) == 1
    return bool(is_object or is_ambiguous or is_compared) or not is_amount or value == -stated


def _has_broken_number(equation: Equation) -> bool:
    """2,5 and 1.500 as Europe writes them, 191, 000 or 14 400, 0730 hours, and "= 147,147 + 3 = 150"."""
    before, after = equation.before, equation.after
    if re.search(r"[0-9],$", before) or re.match(r",[0-9]|\.\\(?:over|bar|dot)", after):
        return True
    ends_group = re.fullmatch(r"[0-9]{3}", equation.left[0].text)
    if ends_group and re.search(r"(?<![=0-9.,])(?<!= )(?<!is )[0-9]{1,3},?\s$", before):
        return True
    if re.match(r",?\s[0-9]{3}\b", after) and abs(equation.values[0]) > 900 * abs(equation.stated[0]):
        return True
    unusual = r"[1-9][0-9]{0,2}\.[0-9]00|([0-9]{3}),\1|0[0-9]{3}"
    return any(re.fullmatch(unusual, number.text) for number in equation.numbers)


def _has_lost_squares(equation: Equation) -> bool:
    """62 + 82 = 100 is what is left of 6² + 8² = 100 in text that has lost its superscripts."""

    def squared(token: MathToken) -> MathToken:
        found = re.fullmatch("([0-9]{1,3})2", token.text)
        return token._replace(text=str(int(found[1]) ** 2)) if found else token

    restored = readings(list(map(squared, equation.left)))
    if re.search(r"(?:\b[a-z]|\))2\b", equation.text):  # As in "b2 - 4ac".
        return any(re.fullmatch("[0-9.]+2", number.text) for number in equation.numbers)
    return "*" not in equation.operators and bool(set(restored) & set(equation.stated))


def _with_long_divisors(tokens: Sequence[MathToken]) -> set[Fraction]:
    """The readings in which a bar divides by all the factors that follow it."""
    bracketed = list(tokens)
    for found in reversed(list(re.finditer(r"(?<=/)n(?:/n|(?:[*^]-?n)+)", _shape(tokens)))):
        divisor = slice(*found.span())
        bracketed[divisor] = [MathToken("open", "(", 0, 0), *tokens[divisor], MathToken("close", ")", 0, 0)]
    return {*readings(tokens), *readings(bracketed)}


def _divides_by_more(equation: Equation) -> bool:
    """7.5/1/2 = 15, 7*6*5 / 3*2 = 35, and 6 * 10^8 / 3 * 10^2 = 2 * 10^6."""
    is_scientific = "/n*n^" in _shape(equation.left)
    return is_scientific or bool(_with_long_divisors(equation.left) & _with_long_divisors(equation.right))


_CONVENTIONS = (
    _uses_rounded_numbers,
    _is_estimate,
    _converts_units,
    _has_two_measures,
    _has_unknowns,
    _weighs_its_terms,
    _is_share,
    _is_in_another_base,
    _wraps_around,
    _has_remainder,
    _is_another_operation,
    _is_part_of_more,
    _starts_earlier,
    _is_working,
    _is_loosely_spoken,
    _has_broken_number,
    _has_lost_squares,
    _divides_by_more,
)


def may_be_meant_otherwise(equation: Equation) -> bool:
    return any(applies(equation) for applies in _CONVENTIONS)
