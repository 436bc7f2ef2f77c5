"""Whether two final answers are equal: exactly for plain numbers and words, else by math-verify."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from ssae.traces.answers.numerals import POWERS_OF_TEN, in_ascii_digits
from ssae.traces.answers.symbolic import symbolic_values, symbolically_equal
from ssae.traces.word_lists import word_list

_LONGEST = 1_000

_DECORATION = re.compile(
    r"\\(?:left|right|displaystyle)(?![a-z])|(?<!\\)\\[!,;: ]|\\?\$|\\[()]|[€£¥₹₩₽~]|\*\*"
)
_WRAPPED = re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf|mbox) ?\{([^{}]*+)\}")
_DEGREES = re.compile(r"(?:\^ ?(?:\\circ|\{\\circ\})|°)(?: ?[CF]\b)?|[℃℉]")
_AS_LATEX = str.maketrans(
    {"−": "-", "–": "-", "％": "%", "（": "(", "）": ")", "，": ","}
    | {
        "∞": "\\infty ",
        "π": "\\pi ",
        "≤": "\\le ",
        "≥": "\\ge ",
        "×": "\\times ",
        "∪": "\\cup ",
        "±": "\\pm ",
    }
)
_ROOT = re.compile(r"√ ?(?:\(([^()]*+)\)|([\d.]++|[a-z]))")
_UNIT_SIGN = re.compile("[㎀-㏟]")
_SUPERSCRIPT = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_TIMES_TEN = re.compile(r"\A(-?[\d.]++) ?(?:[x*]|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,3})[})]?(?![\d.])")
_POWER = r"(?:\^\{?-?[1-4]\}?)?"
_UNIT_WORD = (
    r"(?:[^\W\d_]{2,}+|(?<=[/·])[A-Za-z]|[A-Za-z](?=/[a-z])|[VAWJNKCFTLmgslhΩ]|[^\W\d_A-Za-zα-ω])" + _POWER
)
# With no space before it, a letter is a variable, unless it is a common unit or of another script.
_UNIT = (
    r"(?:(?<=[ %])|(?=[kcmn]m|[km]g|[µμ][a-zA-Z]|k[WJN]|[kMG]eV|m[lL]|m/s"
    r"|mph|min|lb|ft|oz|hr|[kMG]?(?:Hz|Pa)|[^ -~α-ω]))"
    rf"/?(?:{_UNIT_WORD}(?:\.|\\cdot)? ?[/·-]? ?){{1,4}}"
)
_PLAIN = re.compile(
    r"(?P<sign>[-+]?) ?(?:"
    r"(?P<whole>\d{1,50} ?)??\\frac ?(?:\{(?P<top>-?\d{1,50})\}|(?P<t>\d)) ?"
    r"(?:\{(?P<bottom>\d{1,50})\}|(?P<b>\d))"
    r"|(?P<units>\d{1,50} )?(?P<over>\d{1,50}) ?/ ?(?P<under>\d{1,50})"
    r"|(?P<decimal>(?:[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d{1,3})?)"
    r") ?(?P<percent>\\?%)?"
    rf"(?P<unit>{_UNIT})?"
)
_NOT_UNITS = {"pi", "sqrt", "squared", "cubed", "or", "and", "am", "pm", "xy", "ab", "factorial"}
_WORDS = re.compile(r"\(?([^\W\d_](?:[^\W\d_]| |-(?=[a-z]{2}))*+)\)?")
IN_BRACKETS = re.compile(r"\(([\d.]+)\)")
"""How accountants write a negative number."""
_CONTINENTAL = re.compile(r"-?(?:\d+,\d\d?|[1-9]\d{0,2}(?:\.\d{3})*\.(?:\d\d0|\d{3}\.\d{3}|\d{3},\d+))")
_DECIMAL_COMMA = re.compile(r"\A(-?\d++),(?=\d\d?(?!\d)|\d{4}|(?<=\A0,)\d)")
"""A comma that cannot be one that groups thousands."""
_LAKHS = re.compile(r"-?\d\d?(?:,\d\d)+,\d{3}(?:\.\d++)?")
_THOUSANDS_AS_K = re.compile(r"-?[\d.]++k")
_TOWER = re.compile(r"(?:(?:[2-9]|[1-9]\d{1,3})\^\{?)+\d{1,9}\}*")
_LETTER = re.compile(r"\(?([A-J])[).]?|\(([a-j])\)")
_LETTERS = re.compile(r"[A-J](?:,? ?[A-J]){1,9}")
_PHRASE_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{3,}|\A(?i:no)\Z|[一-鿿]|\A[A-Z]{2}")
_MATHS = re.compile(r"[\\^=<>+*_]|\b(?:sqrt|sin|cos|tan|log|exp)\b")
_TIME = re.compile(r"(\d{1,2})(?::(\d\d))? ?(?:([ap])\.? ?m\.?)?", re.I)
_NUMBER_WORDS = word_list(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_SPELLED_NUMBER = re.compile(
    rf"\b(?:{'|'.join(_NUMBER_WORDS)}|hundred|thousand|half|third|quarter|dozen)|ty\b|[零一二两三四五六七八九十百千]",
    re.I,
)
_SAME_WORD = {"true": "yes", "false": "no", "是": "yes", "否": "no", "对": "yes", "错": "no"}
_SMALL_WORDS = ("the", "a", "an")
# A decimal with this many significant digits stands for the fraction that rounds to it.
_ENOUGH_DIGITS = 6
# The most by which two equal answers differ, as a share of their size. math-verify rounds to 6 places.
_ROUNDING = Decimal("1e-4")
_DECIMAL = re.compile(r"-?[\d.]+(?:e[-+]?\d{1,9})?")

Kind = Literal["choice", "words", "value"]


class _Number(NamedTuple):
    readings: tuple[Fraction, ...]
    """50% is read as 50 and as 1/2."""
    slack: Fraction
    is_ratio: bool


@lru_cache(maxsize=4096)
def _normalised(answer: str) -> str:
    text = in_ascii_digits(answer).replace("{,}", ",")
    if not text.isascii():
        text = _ROOT.sub(r"\\sqrt{\1\2}", text.translate(_AS_LATEX))
        text = _UNIT_SIGN.sub(lambda sign: " " + unicodedata.normalize("NFKC", sign[0]), text)
        text = _SUPERSCRIPT.sub(lambda power: f"^{{{unicodedata.normalize('NFKC', power[0])}}}", text)
    text = _DECORATION.sub("", text.replace("−", "-"))
    text = re.sub(r"\\[dtc]frac", r"\\frac", text)
    return " ".join(text.split()).removesuffix(".").strip()


def _unwrapped(text: str) -> str:
    return " ".join(_WRAPPED.sub(r" \1 ", text).split()).removesuffix(".")


@lru_cache(maxsize=4096)
def _number(text: str) -> _Number | None:
    if (word := _unwrapped(text).lower()) in _NUMBER_WORDS:
        text = str(_NUMBER_WORDS.index(word))
    text = _TIMES_TEN.sub(r"\1e\2", text)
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
    scale = match["percent"][-1] if match["percent"] else " ".join(unit)
    power = next((power for word, power in POWERS_OF_TEN.items() if scale and re.match(word, scale)), None)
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


def _is_huge(text: str) -> bool:
    """Whether `text` is a tower of powers that exceeds any number that could be written out."""
    if not _TOWER.fullmatch(text):
        return False
    exponent = 1
    for base in reversed(re.findall(r"\d+", text)):
        if exponent > 10 * _LONGEST:
            return True
        exponent = int(base) ** exponent
    return False


def letter_of(answer: str) -> str | None:
    """The letter of an option, if that is all that `answer` is."""
    letter = _LETTER.fullmatch(_unwrapped(_normalised(answer)))
    return (letter[1] or letter[2].upper()) if letter else None


@lru_cache(maxsize=4096)
def kind_of(answer: str) -> Kind:
    """Whether `answer` is the letter of an option, a phrase, or a number or formula."""
    text = _normalised(answer)
    if _number(text):
        return "value"
    if letter_of(text):
        return "choice"
    plain = _unwrapped(text)
    return "words" if _PHRASE_WORD.search(plain) and not _MATHS.search(plain) else "value"


def _words(text: str) -> list[str]:
    words = re.findall(r"-?\d[\d.]*+|[^\W_]+[+#]*", _unwrapped(text).casefold())
    return [_SAME_WORD.get(word, word) for word in words if word not in _SMALL_WORDS] or words


def _same_phrase(first: list[str], second: list[str]) -> bool | None:
    """Phrases that differ are wrong only where one cannot be another wording of the other."""
    if first == second:
        return True
    polar = [words[0] for words in (first, second) if words and words[0] in ("yes", "no")]
    if len(polar) == 2 and min(len(first), len(second)) == 1:
        return polar[0] == polar[1]
    if sorted(first) == sorted(second):
        return False if len(first) > 3 else None  # In a long list, the order is the answer.
    if polar or max(len(first), len(second)) > 3:
        return None
    differing = set(first) ^ set(second)
    if len(first) == len(second) and all(word[-1].isdigit() and not word[0].isalpha() for word in differing):
        return False
    stems = [{word[:4] for word in words} for words in (first, second)]
    # Phrases of different lengths with one initial may be a name and its abbreviation.
    is_abbreviation = len(first) != len(second) and first[0][0] == second[0][0]
    has_formula = any(not word.isalpha() or not word.isascii() for word in differing)
    return None if stems[0] & stems[1] or is_abbreviation or has_formula else False


def plainly_equal(first: str, second: str) -> bool | None:
    """Whether two answers are equal, as far as that shows without algebra or judgement; otherwise None."""
    first, second = _normalised(first), _normalised(second)
    if first == second or not first or not second:
        return bool(first) and first == second
    if max(len(first), len(second)) > _LONGEST:
        return None
    if (a := _number(first)) and (b := _number(second)):
        return _same_number(a, b)
    if (a and _is_huge(second)) or (_is_huge(first) and _number(second)):
        return False
    texts = [_unwrapped(first), _unwrapped(second)]
    if texts[0].replace(" ", "") == texts[1].replace(" ", "") and not any(map(_number, texts)):
        return True
    if not any(character.isalnum() for character in texts[0] + texts[1]):
        return False
    if all(len(text.strip("().")) == 1 and text.strip("().").isalpha() for text in texts):
        return texts[0].strip("().").casefold() == texts[1].strip("().").casefold()
    if all(_LETTERS.fullmatch(text) or _LETTER.fullmatch(text) for text in texts):
        return set(filter(str.isalpha, texts[0].upper())) == set(filter(str.isalpha, texts[1].upper()))
    times = [time for text in texts if (time := _TIME.fullmatch(text))]
    if len(times) == 2 and any(time[3] for time in times):
        clocks = {(int(time[1]), int(time[2] or 0)) for time in times}
        return len(clocks) == 1 and len({time[3].lower() for time in times if time[3]}) == 1
    return True if "words" in map(kind_of, texts) and _words(first) == _words(second) else None


def _other_reading(gold: str) -> str | None:
    """What a gold answer means if an accountant wrote it, or someone who uses a decimal comma."""
    if bracketed := IN_BRACKETS.fullmatch(gold):
        return f"-{bracketed[1]}"
    return gold.replace(".", "").replace(",", ".") if _CONTINENTAL.fullmatch(gold) else None


def _as_one_number(answer: str) -> str | None:
    """What an answer such as 4,5 or 1,20,000 or 5k means, where one number is asked for."""
    text = _normalised(answer)
    if _LAKHS.fullmatch(text):
        return text.replace(",", "")
    if _THOUSANDS_AS_K.fullmatch(text):
        return f"{text[:-1]}e3"
    return _DECIMAL_COMMA.sub(r"\1.", text, count=1) if "," in text else None


def compare_answers(gold: str, answer: str) -> bool | None:
    """Whether `answer` equals `gold`; None if that cannot be told, or not in time."""
    plain = plainly_equal(gold, answer)
    if not plain and (respelled := _as_one_number(answer)) and _number(_normalised(gold)):
        plain = plainly_equal(gold, respelled) or plain
    if not plain and (other := _other_reading(gold)) and plainly_equal(other, answer):
        return None
    if plain is not None:
        return plain
    first, second = _normalised(gold), _normalised(answer)
    kinds = (kind_of(first), kind_of(second))
    if max(len(first), len(second)) > _LONGEST:
        return False if _number(first) else None
    if kinds == ("words", "words") or all(
        _WORDS.fullmatch(text) and len(text) > 1 for text in (first, second)
    ):
        # As maths, "no" and "on" would be the same product.
        return _same_phrase(_words(first), _words(second)) if kinds == ("words", "words") else False
    if symbolic := symbolically_equal(first, second):
        return True
    if kinds[1] == "words" and _SPELLED_NUMBER.search(second):
        return None
    # Without the options, nothing says whether a letter stands for a value or a phrase.
    return None if kinds[0] != "value" or kinds[1] == "choice" else symbolic


def same_answer(gold: str | None, answer: str | None) -> bool:
    """Whether `answer` equals `gold`; None equals nothing. Bounded in time, and safe in any thread."""
    return gold is not None and answer is not None and bool(compare_answers(gold, answer))


def _buckets(answer: str) -> set[object]:
    """Keys of which equal answers share at least one, and unequal answers seldom do."""
    text = _normalised(answer)
    plain = _unwrapped(text).casefold()
    keys: set[object] = {plain.replace(" ", "").strip("().")}
    number = _number(text)
    if time := _TIME.fullmatch(plain):
        keys.add((int(time[1]), int(time[2] or 0)))
    if _LETTERS.fullmatch(plain.upper()):
        keys.add(frozenset(filter(str.isalpha, plain)))
    if len(text) > _LONGEST or kind_of(text) != "value":
        words = _words(text)
        keys.add(words[0] if words[:1] in (["yes"], ["no"]) else tuple(words))
        if not any(map(str.isdigit, text)) or len(text) > _LONGEST:
            return keys
    if number:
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
