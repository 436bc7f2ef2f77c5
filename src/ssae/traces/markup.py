"""The named markup: the only text, besides whitespace, that steps leave out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Every repetition is bounded or possessive, so that no input makes a pattern backtrack far.
CALCULATOR_NOTE = re.compile(r"<<(?!=)((?=[^<>\n]{0,200}=)[^<>\n]{1,200}|[\d.+*/()-]{1,200})>>")
_ONLY_NOTES = re.compile(rf"(?:\s*+{CALCULATOR_NOTE.pattern})++[\s.]*+")
_ANSWER_TAG = re.compile(r"</?answer>|<\|(?:begin|end)_of_solution\|>", re.I)
_STEP = r"step ?\d{1,4}"
STEP_PREFIX = re.compile(
    rf"(?:#{{1,6}} ?)?(?:\*\*{_STEP}(?:[:.]\*\*|\*\*[:.])|{_STEP}(?::|\.(?!\d))|(\*\*){_STEP}:)\s*+", re.I
)
RULE = re.compile(r"-{3,}|\*{3,}|_{3,}|={3,}")
_THINK_TAG = re.compile(
    r"(?<!`)(?:(?P<opens><(?:think|thinking|thought|reasoning)>|<\|begin_of_thought\|>|\[THINK\])"
    r"|</(?:think|thinking|thought|reasoning)>|<\|end_of_thought\|>|\[/THINK\])"
)
_HASHES = re.compile(r"(?<!#)####(?!#)[ \t]*+([^\n#]{0,200}+)(?=\n|\Z)")
_NUMBER_WITH_UNIT = re.compile(r"[-−+]?\\?[$€£]? ?-?\.?\d[\d,./]*+%?(?:(?<!\.)(?: [a-z]++){1,2}\.?)?")


class Region(NamedTuple):
    """A stretch of a solution between think tags."""

    start: int
    end: int
    thinking: bool


def regions(text: str) -> list[Region]:
    """`text` cut at its think tags. Either tag may be missing: a chat template often holds the opening one,
    and a sample that was cut off has no closing one."""
    tags = list(_THINK_TAG.finditer(text))
    last_closing = max((tag.start() for tag in tags if not tag["opens"]), default=-1)
    found, start = [], 0
    thinking = bool(tags) and not tags[0]["opens"]
    for tag in tags:
        starts_line = not text[max(tag.start() - 8, 0) : tag.start()].rpartition("\n")[2].strip()
        if tag["opens"] and tag.start() > last_closing and not starts_line:
            continue  # A sentence that mentions the tag.
        found.append(Region(start, tag.start(), thinking))
        start, thinking = tag.end(), bool(tag["opens"])
    return [*found, Region(start, len(text), thinking)]


def answer_lines(text: str) -> Iterator[re.Match[str]]:
    """Each `#### answer` in `text`, with the answer as group 1. A Markdown heading is not one."""
    if "####" not in text:
        return
    last, headed = len(text.rstrip()), False
    for match in _HASHES.finditer(text):
        value = match[1].strip()
        is_last = match.end() >= last and not value.endswith(":") and not STEP_PREFIX.match(value)
        if (is_last and not (headed and value[:1].isalpha())) or _NUMBER_WITH_UNIT.fullmatch(value):
            yield match
        else:
            headed = True


def without_markup(step: str) -> str:
    """The text of a step, given the stretch of the solution that it covers."""
    step = step.replace("\r\n", "\n").strip()
    if prefix := STEP_PREFIX.match(step):
        step = (prefix[1] or "") + step[prefix.end() :]
    if "<" in step:
        step = CALCULATOR_NOTE.sub(r"\1" if _ONLY_NOTES.fullmatch(step) else "", step)
        step = _ANSWER_TAG.sub("", step)
    return step.strip()


def without_think_tags(text: str) -> str:
    return _THINK_TAG.sub("", text)
