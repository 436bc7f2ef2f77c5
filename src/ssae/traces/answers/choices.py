"""Multiple choice: a question's options, and the letter that an index or an option's text stands for."""

import re
from string import ascii_uppercase
from typing import Any

from ssae.traces.answers.equivalence import letter_of, plainly_equal

_IN_QUESTION = re.compile(r"(?:^[ \t*-]*+\(?([A-J])[).:．、]|(?<!\w)\(([A-J])\)|(?<=\s)([A-J])\))", re.M)
_LABEL = re.compile(r"\s*+\(?[A-Ja-j] ?[).:．、]\s*+")


def listed_options(value: Any) -> list[str]:
    """The options in a field: a list, an object by letter, or ARC's object with a list under `text`."""
    if isinstance(value, dict):
        value = value["text"] if isinstance(value.get("text"), list) else list(value.values())
    if not isinstance(value, list) or not 2 <= len(value) <= len(ascii_uppercase):
        return []
    if not all(isinstance(option, str | int | float) for option in value):
        return []
    options = [str(option).strip() for option in value]
    return (
        [_LABEL.sub("", option, count=1) for option in options]
        if all(map(_LABEL.match, options))
        else options
    )


def options_in(question: str) -> list[str]:
    """The options that the text of a question ends with."""
    marks: list[re.Match[str]] = []
    for mark in _IN_QUESTION.finditer(question) if "B" in question else ():
        letter = mark[1] or mark[2] or mark[3]
        if letter == "A":
            marks = [mark]
        elif letter == ascii_uppercase[len(marks)]:
            marks.append(mark)
    ends = [*(mark.start() for mark in marks[1:]), len(question)]
    texts = [
        question[mark.end() : end].strip().partition("\n")[0] for mark, end in zip(marks, ends, strict=False)
    ]
    return [text.strip(" ,;*") for text in texts] if len(texts) > 1 else []


def first_index(golds: list[Any], options: list[list[str]]) -> int | None:
    """Whether a file's gold answers count its options from 0 or from 1; None if they are no indices."""
    rows = [(gold, texts) for gold, texts in zip(golds, options, strict=True) if texts]
    if not rows or not all(
        re.fullmatch(r"\d\d?", str(gold)) and int(gold) <= len(texts) for gold, texts in rows
    ):
        return None
    # Among numbers for options, a gold answer can be either. Several rows that all fit as text settle it.
    all_fit_as_text = all(str(gold) in texts for gold, texts in rows)
    if all_fit_as_text and (len(rows) > 3 or isinstance(rows[0][0], str)):
        return None
    return int(any(int(gold) == len(texts) for gold, texts in rows) and all(int(gold) for gold, _ in rows))


def as_letter(value: str, options: list[str], first: int | None = None) -> str:
    """The letter of the option that `value` names, or else `value`. With `first`, a number is an index."""
    if first is not None and value.isdecimal() and 0 <= int(value) - first < len(options):
        return ascii_uppercase[int(value) - first]
    if (letter := letter_of(value)) and letter in ascii_uppercase[: len(options)]:
        return letter
    for text in (value, _LABEL.sub("", value, count=1)):
        equal = [index for index, option in enumerate(options) if plainly_equal(option, text)]
        if len(equal) == 1:
            return ascii_uppercase[equal[0]]
    return value
