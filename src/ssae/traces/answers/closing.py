"""The one number that a closing sentence gives as the answer, where nothing marks it.

A sentence often holds several: "50 cm are left after cutting 6 pieces of 25 cm". Those that cannot be the
answer are set aside in turn: labels such as "step 3", the numbers of side clauses and of calculations, and
those that the question gave. If more than one is left, the question's own noun or the latest calculation may
pick one. Otherwise there is no answer.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from ssae.traces.answers.equivalence import Kind, plainly_equal
from ssae.traces.answers.numerals import NUMBER, in_ascii_digits, spelled, with_decimal_points
from ssae.traces.steps import cues
from ssae.traces.steps.boundaries import Prose

_HOW_MANY = cues.pattern(
    r"\bhow (?!(?:do|does|did|can|could|to|would|should|is|are|was|I|we|you|it|the)\b)\w",
    r"\b(?:what|which) (?:number|year|percent\w*|fraction|time|value|integer)\b",
    r"combien|cu[aá]nt[oa]|wie ?viel|\bquant[oaie]s?\b|hoeveel|berapa|bao nhiêu|\bkaç|\bile\b|сколько",
    r"多少|几|幾|いくつ|いくら|何[個円人歳本枚分]|몇|얼마|कितन|\bكم\b",
)
_SETS_A_SUM = cues.pattern(
    r"\b(?:what(?! \w+ (?:you|I|we) do)|when|find|compute|calculate|evaluate|solve|determine|simplify"
    r"|convert|count|estimate|express|round|add|subtract|multiply|divide)\b",
    rf"\d ?(?:{cues.OPERATOR}|=) ?\d",
    r"\b\d[\d.]*+,? or \d[\d.]*+\?",
)
_ASKS_OTHERWISE = cues.pattern(
    r"(?:\A|[.?!:\n] *+)(?:which|who|whose|whom|why|where|how|is|are|was|were|does|do|did|can|could|will"
    r"|should|would)\b[^.?]*+\?",
    r"\bwhat \w+ (?:you|I|we) do\b",
    r"\A\W*+(?:please )?(?:fix|write|explain|describe|name|tell|make|create|implement|translate|summari[sz]e"
    r"|prove|show|change|update|refactor|run|install|set|list|compare)\b",
)
_ENGLISH = cues.pattern(r"\b(?:the|my|this|please|you|I (?:have|want|need))\b")
_NAMES_QUANTITY = cues.pattern(r"\b(?:sum|total|number|value|product|answer)\b", r"[$\\]|(?:\bis|[=:_])\W*\Z")
_COUNTED = cues.pattern(r"\bhow (?:many|much) (?:more |fewer |less |total )?([a-z]{3,}?)(?:e?s)?\b(?! and)")

_SIGNS_OFF = cues.pattern(r"\b(?:hope|let me know|feel free|anything else|good luck|done)\b", cues.AGREES)
_CHECKS = cues.pattern(r"\W*+(?:check|verification|proof)\W*:", cues.ANNOUNCES_CHECK)
_DECLINES = cues.pattern(
    r"\b(?:I am|I'm) not (?:\w+ )?(?:sure|certain)\b|\b(?:cannot|can't) (?:say|tell)\b",
    r"\blet(?: me|'s| us) (?:try|test|guess)\b",
    cues.GIVES_UP,
    r"\bplease (?:check|provide|clarify)\b",
    r"\b(?:don't|do not) know\b",
    r"[?？]\W*\Z",
)
_REMARK = re.compile(r"(?<![\d+*/×^=-] )(?<![\d\\(+*/×^=-])[(（](?=[^()（）]*[^\W\d_]{2})[^()（）=]*+[)）]")
_REST_OF_CLAUSE = r"(?:[^,;=]|(?<=\d),(?=\d))*+(?!=)"
_REASON = cues.pattern(rf"\b(?:since|because|although|given that|instead of|not)\b{_REST_OF_CLAUSE}")
# In "the number who did not pass is 12", "not" describes the subject and rules out no number.
_NOT_IN_SUBJECT = cues.pattern(r"\b(?:that|which|who) \w+ not\b(?=[^,;=]* (?:is|are|was|were) [*$]*\d)")
_CLOSING_REASON = cues.pattern(r",? (?:because|since)\b")
_CIRCUMSTANCE = cues.pattern(rf"\b(?:after|before|when|if|assuming|than|out of)\b{_REST_OF_CLAUSE}")
_CONCLUSION = cues.pattern(r"[,;] (?:and )?(?:so|therefore|thus|hence|which (?:means|is(?! not)|equals))\b")
_CONCLUDES = cues.pattern(cues.CONCLUDES)
VERB_BEFORE = re.compile(
    r"(?:\b(?:is|are|was|were|has|have|had|costs?|makes?|takes?|needs?|weighs?|ends? up with|report) "
    r"|[共是为要需有はで])[*$]*\Z"
)
_RESTATES = re.compile(r"[a-z ]{0,20}, or (?:about )?")
_CALCULATES_ON = cues.pattern(rf" ?{cues.OPERATOR} ?[\d$(]")
_PREPOSITION = cues.pattern(r"\b(?:(?<!total )of|in|with|from|on|for) \Z")
_LABEL = cues.pattern(
    r"(?:\b(?:step|line|page|figure|table|equation|case|part|option|chapter|version|port|mode|chmod"
    r"|code|error) |[#/])\Z"
)
_IDENTIFIER = re.compile(r"0\d++(?![.:])|\d++(?:\.\d++){2}")
_DESCRIBES = re.compile(r"st\b|nd\b|rd\b|th\b|-[a-z]")
_LAST_RESULT = re.compile(r".*(?:[=≈]|\\approx|\bequals\b)[\s*\\$(]*+", re.S)
_LISTS = re.compile(r"\b(?:and|or|to)\b")
_NAMES_RESULT = cues.pattern(
    cues.CONCLUDES,
    r"\b(?:total|altogether|left|remain|equal|r[eéi]sult|ergebnis|wynik|результат|итого|insgesamt|donc)",
    r"\bis the (?:number|value|amount) (?:that )?(?:\w+ ){1,2}(?:asked|looking) for\b",
)
_EQUATES = cues.pattern(r"\b(?:is|are|be|gets?|gives?|ist|sind|es|son|est|è|é)(?: about)? [*$\\(]*\Z")
# The first letters of a longer word, in a script that sets words apart.
_STEM = re.compile(r"(?<![\\\w])(?!that|this|with|have|from|the[nry]|step|time|chec)[a-zà-ɏα-я]{4}")
_LONG_WORD = re.compile(r"(?<![\\\w])[a-zà-ɏα-я]{4}", re.I)
_ABOUT_ITSELF = cues.pattern(r"\b(?:sorry|I am|I'm|my)\b")
_COMPOUND = cues.pattern(
    r"\d++ ?(?:hours?|hrs?|h),? (?:and )?\d++ ?min",
    r"\d++ ?min(?:ute)?s?,? (?:and )?\d++ ?sec",
    r"\d++ ?(?:feet|foot|ft),? (?:and )?\d++ ?in(?:ch|\b)",
    r"\d++ dollars?,? (?:and )?\d++ cents?",
)


@dataclass(frozen=True)
class Asked:
    """What is known of the answer that is asked for."""

    kind: Kind | None = None
    question: str = ""

    @cached_property
    def givens(self) -> set[str]:
        """The question's own numbers, with its commas read either way."""
        text = in_ascii_digits(self.question)
        return {_value(number) for it in (text, with_decimal_points(text)) for number in NUMBER.finditer(it)}

    @cached_property
    def is_number(self) -> bool | None:
        """Whether a number is asked for; None if that cannot be told."""
        if self.kind:
            return self.kind != "words"
        if _HOW_MANY.search(self.question):
            return True
        if _SETS_A_SUM.search(self.question):
            return True if self.givens else None
        is_task = (
            "?" not in self.question
            and _ENGLISH.search(self.question)
            and not _NAMES_QUANTITY.search(self.question)
        )
        return False if is_task or _ASKS_OTHERWISE.search(self.question) else None


def _value(number: re.Match[str]) -> str:
    """One spelling for a number, whatever its sign and its trailing zeros."""
    return re.sub(r"\.0++(?!\d)|(?<=\.\d)0++(?!\d)", "", spelled(number).lstrip("-"))


def closing_sentence(text: str) -> tuple[str, str]:
    """The text before the last sentence, and that sentence. Remarks and checks are passed over."""
    prose = Prose(text)
    end = len(text)
    for start in sorted({0, *prose.sentences(), *prose.lines()}, reverse=True):
        sentence = text[start:end].strip()
        says_nothing = not any(map(str.isalnum, _REMARK.sub("", sentence)))
        is_farewell = _SIGNS_OFF.search(sentence) and not NUMBER.search(sentence)
        if not (says_nothing or is_farewell or (start and _CHECKS.match(sentence))):
            return text[:start], sentence
        end = start
    return "", ""


def singled_out(sentence: str, asked: Asked, earlier: str = "") -> re.Match[str] | None:
    """The number that `sentence` singles out, if any. `earlier` is the text that leads up to it."""
    if asked.is_number is False or _DECLINES.search(sentence):
        return None
    sentence = _blanked(_REMARK, sentence)
    reason = _CLOSING_REASON.search(sentence)
    if reason and not _CONCLUSION.search(sentence, reason.end()):
        head = sentence[: reason.start()]
        if (number := singled_out(head, asked, earlier)) and _value(number) not in asked.givens:
            return number
    conclusion = max((found.end() for found in _CONCLUSION.finditer(sentence)), default=0)
    start = conclusion if NUMBER.search(sentence, conclusion) else 0
    if result := _last_result(sentence, start):
        restates = _RESTATES.match(sentence, result.end())
        return (restates and NUMBER.match(sentence, restates.end())) or result
    latest = _last_result(earlier + sentence[:start])
    latest_value = _value(latest) if latest else None
    numbers = _candidates(sentence, start, asked, latest_value)
    if _repeats_givens(numbers, sentence, asked, earlier, latest_value):
        return None
    if all(plainly_equal(spelled(numbers[0]), spelled(other)) for other in numbers[1:]):
        return numbers[-1] if numbers else None
    for noun in _COUNTED.findall(asked.question.lower())[-1:]:
        counting = [number for number in numbers if noun in " ".join(sentence[number.end() :].split()[:2])]
        if len(set(map(_value, counting))) == 1:
            return counting[0]
    if _LISTS.search(sentence, numbers[0].end(), numbers[-1].start()):
        return None
    return next((number for number in numbers if _value(number) == latest_value), None)


def _candidates(sentence: str, start: int, asked: Asked, latest: str | None) -> list[re.Match[str]]:
    """The numbers from `start` on that have the best claim to be the answer."""
    sentence = _blanked(_REASON, _blanked(_NOT_IN_SUBJECT, sentence))
    numbers = [number for number in NUMBER.finditer(sentence, start) if not _is_label(number)]
    main_clause = _blanked(_CIRCUMSTANCE, sentence)
    main = [
        number
        for number in numbers
        if not main_clause[number.start()].isspace() and not _DESCRIBES.match(sentence, number.end())
    ]
    if asked.question and not asked.is_number:  # As in "Paris, a city of 2 million people".
        main = [number for number in main if not _PREPOSITION.search(sentence, 0, number.start())]
    if new := [number for number in main if _value(number) not in asked.givens]:
        return new
    # The answer may happen to equal a given, or stand in a side clause: "It wears out after 6 years."
    if calculated := [number for number in numbers if _value(number) == latest]:
        return calculated
    if not asked.is_number:
        return []
    return [number for number in numbers if number in main or _value(number) not in asked.givens]


def _repeats_givens(
    numbers: list[re.Match[str]], sentence: str, asked: Asked, earlier: str, latest: str | None
) -> bool:
    """Whether the sentence only remarks on the question's numbers, after others have been named."""
    if any(_value(number) == latest or _value(number) not in asked.givens for number in numbers):
        return False
    states = any(VERB_BEFORE.search(sentence, 0, number.start()) for number in numbers)
    return bool(NUMBER.search(earlier)) and not states and not _CONCLUDES.match(sentence)


def is_stray(number: re.Match[str], asked: Asked, earlier: str) -> bool:
    """Whether nothing ties a sentence's number to the problem, as in "That took 3 steps".

    It is tied by a calculation, by words that state a result, by being the number that was named or
    calculated last, or by a word that its sentence shares with the question or the text before. The only
    number of a reply needs no tie, unless the model speaks of itself.
    """
    sentence = number.string
    is_doubtful = NUMBER.search(earlier) or _ABOUT_ITSELF.search(sentence)
    if not (is_doubtful and _LONG_WORD.search(asked.question) and _LONG_WORD.search(sentence)):
        return False
    if names_result(sentence) or _last_result(sentence) or _EQUATES.search(sentence, 0, number.start()):
        return False
    before = f"{asked.question}\n{earlier}"
    stems = set(_STEM.findall(sentence.lower()))
    if stems.intersection(_STEM.findall(before.lower())):
        return False
    named_last = [*NUMBER.finditer(earlier)][-1:]
    return _value(number) not in map(_value, filter(None, [*named_last, _last_result(earlier)]))


def names_result(sentence: str) -> bool:
    return bool(_NAMES_RESULT.search(sentence))


def is_part(number: re.Match[str]) -> bool:
    """Whether a number is only a part of a quantity, as in "1 hour 30 minutes"."""
    quantities = _COMPOUND.finditer(number.string)
    return any(quantity.start() <= number.start("digits") < quantity.end() for quantity in quantities)


def is_aside(sentence: str, offset: int) -> bool:
    """Whether `offset` lies in a clause that gives a reason or a circumstance."""
    sentence = _blanked(_NOT_IN_SUBJECT, sentence)
    clauses = (*_REASON.finditer(sentence), *_CIRCUMSTANCE.finditer(sentence))
    return any(clause.start() <= offset < clause.end() for clause in clauses)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """`text` with spaces for the matches of `pattern`, so that offsets hold."""
    return pattern.sub(lambda found: " " * len(found[0]), text)


def _is_label(number: re.Match[str]) -> bool:
    """Whether a number names something, as in "step 3" and "version 3.11.4"."""
    text, start = number.string, number.start()
    return bool(_LABEL.search(text, max(start - 12, 0), start) or _IDENTIFIER.match(text, start))


def _last_result(text: str, start: int = 0) -> re.Match[str] | None:
    """The number that the last calculation comes to."""
    equals = _LAST_RESULT.match(text, start)
    result = equals and NUMBER.match(text, equals.end())
    return result if result and not _CALCULATES_ON.match(text, result.end()) else None
