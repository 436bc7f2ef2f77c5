"""Where a solution mentions each number, read so generously that what is not found is surely not there.

Numbers count as the same if they have the same significant digits, so that 25% is found as 0.25 and 2 million
as 2,000,000. They are found in words too.
"""

import re
from collections.abc import Iterator

from ssae.traces.calculations.expressions import NUMBER
from ssae.traces.steps import cues

_ONES = (
    "zero|none|nothing one|once|single|first two|twice|doubl|half|halv|both|pair|couple|second"
    " three|thrice|tripl|third four|quarter|quadrupl five|fifth six seven eight nine|ninth ten eleven"
    " twelve|twelfth|dozen thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twent thirt fort fift sixt sevent eight ninet"
_STEMS = {stem: value for value, stems in enumerate(_ONES.split()) for stem in stems.split("|")}
_STEMS |= {stem + ending: 10 * tens for tens, stem in enumerate(_TENS.split(), 2) for ending in ("y", "ieth")}
_STEMS |= {"hundred": 100, "thousand": 1000}
_STEM = "|".join(sorted(_STEMS, key=len, reverse=True))
_SPELLED = re.compile(rf"\b({_STEM})(?:(?<=y)[- ]({_STEM}))?", re.I | re.A)
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?!\s)|\n(?=\s{0,8}[-+*/×÷=]))+")
_CALCULATES = cues.pattern(
    cues.OPERATOR,
    cues.OPERATION,
    r"[=≈−–²³√]|\\[dt]?frac|\\sqrt|[0-9] ?x ?[0-9$]|\b(?:sum|product|difference|equals?|tak\w+ away)\b",
    r"(?:%|percent|half|third|quarter) of\b|\btwice\b",
    r"^[^a-z]*$",  # A line of a sum in columns.
)


def significant_digits(number: str | int) -> str:
    return re.sub(r"[^0-9]", "", str(number)).strip("0")


def mentions_in(text: str) -> Iterator[tuple[int, str]]:
    """The place of each number in `text`, and its significant digits."""
    for found in NUMBER.finditer(text):
        yield found.start(), significant_digits(found[0])
    for found in _SPELLED.finditer(text):
        parts = [_STEMS[stem.lower()] for stem in found.groups() if stem]
        for value in {*parts, sum(parts)}:
            yield found.start(), significant_digits(value)


class Mentions:
    """The numbers of a `solution`. Places are counted in its characters, and numbers are given as written."""

    def __init__(self, question: str, solution: str) -> None:
        self._solution = solution
        self._mentioned: set[str] = set()
        self._last_in_calculation: dict[str, int] = {}
        self._end_of_calculations = 0
        given = {digits for _, digits in mentions_in(question)}
        for sentence in _SENTENCE.finditer(solution):
            found = sorted(mentions_in(sentence[0]))
            numbers = {digits for _, digits in found}
            # "With 48 eggs and 3 broken, 45 are left" calculates without saying so.
            works_out = len(found) > 1 and numbers - given - self._mentioned
            if found and (works_out or _CALCULATES.search(sentence[0])):
                self._last_in_calculation |= {digits: sentence.start() + place for place, digits in found}
                self._end_of_calculations = sentence.start() + found[-1][0]
            self._mentioned |= numbers

    def has(self, number: str) -> bool:
        return significant_digits(number) in self._mentioned

    def may_calculate_with(self, number: str, after: int = 0) -> bool:
        return self._last_in_calculation.get(significant_digits(number), -1) >= after

    def may_calculate_after(self, place: int) -> bool:
        return self._end_of_calculations >= place

    def may_go_on_at(self, place: int) -> bool:
        """Whether the sentence may calculate with what ends at `place`, as in "= 12 pens + x"."""
        rest = _SENTENCE.match(self._solution, place, place + 80)
        return bool(rest and re.search("[a-zA-Z0-9]", rest[0]) and _CALCULATES.search(rest[0]))
