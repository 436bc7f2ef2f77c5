"""Rows from a text or Markdown file in which someone has pasted a question and a solution."""

import re
from collections.abc import Iterable, Iterator

from ssae.errors import SSAEError
from ssae.traces.files.decoding import Line
from ssae.traces.files.rows import MAX_ROW_SIZE, ROW_TOO_LARGE, Notice, Row

_NAMES = (
    r"(?P<question>question|problem|prompt|query|user|human|q|问题|题目)"
    r"|(?P<gold>gold(?: answer)?|ground truth|(?:expected|reference) answer|标准答案|参考答案)"
    r"|(?P<reasoning>thinking|reasoning|thoughts?|思考(?:过程)?)"
    r"|(?P<response>solution|(?:model )?(?:response|output|answer)|assistant|a|回答|解答)"
)
# "## Question", "**Question:** text" or "Question 2: text".
_HEADING = re.compile(
    rf"(?P<style>#{{1,6}} *\**|\*\*|)(?:{_NAMES})(?: ?\d{{1,6}})?(?:\**[:：]\**[ \t]*|\**[ \t]*$)", re.I
)
_COLOUR = re.compile(r"\x1b\[[\d;]*+m")  # As in the saved output of a terminal.
# Inside a solution, "Answer: 30" and "## Solution" are only its text.
_MAY_FOLLOW = {
    "": ("question",),
    "question": ("reasoning", "response", "gold"),
    "reasoning": ("response", "gold", "question"),
    "response": ("gold", "question"),
    "gold": ("reasoning", "response", "question"),
}


def _heading(text: str) -> re.Match[str] | None:
    heading = _HEADING.match(_COLOUR.sub("", text))
    return heading if heading and (heading["style"] or re.search("[:：]", heading[0])) else None


def has_question_heading(head: Iterable[str]) -> bool:
    return any((heading := _heading(text)) and heading["question"] for text in head)


def _checked(lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        if line.fault:
            raise SSAEError(f"Line {line.number}: {line.fault}")
        yield line._replace(text=_COLOUR.sub("", line.text))


def headed_rows(lines: Iterable[Line], notice: Notice) -> Iterator[Row]:
    """A row for each heading that names a question, if it is written like the first one."""
    sections: dict[str, list[str]] = {}
    section, style, place, size = "", None, "", 0

    def row() -> Row:
        return Row(place, {name: "".join(texts).strip() for name, texts in sections.items()})

    for number, text, _ in _checked(lines):
        heading = _heading(text)
        name = next((name for name in _MAY_FOLLOW[section] if heading and heading[name]), None)
        if heading and name == "question":
            spelling = (heading["style"], heading["question"].lower())
            if (style := style or spelling) == spelling:
                yield from [row()] if sections else []
                sections, place, size = {}, f"line {number}", 0
            else:
                name = None
        if heading and name:
            section, text = name, text[heading.end() :]
        if (size := size + len(text)) > MAX_ROW_SIZE:
            raise SSAEError(f"Line {number}: {ROW_TOO_LARGE}")
        if section:
            sections.setdefault(section, []).append(text)
        elif text.strip():
            notice("lines above the first question, left out")
    yield row()


def unheaded_row(lines: Iterable[Line], notice: Notice) -> Row:
    """The one trace of a file with no headings, whose first paragraph is taken for the question."""
    texts, size = [], 0
    for line in _checked(lines):
        texts.append(line.text)
        if (size := size + len(line.text)) > MAX_ROW_SIZE:
            raise SSAEError(ROW_TOO_LARGE)
    question, *response = re.split(r"\n\s*\n|(?<=[?？])[ \t]*\n", "".join(texts).strip(), maxsplit=1)
    if not response:
        raise SSAEError(
            "Nothing shows where the question ends. Put 'Question:' and 'Solution:' before the two."
        )
    notice("text files with no 'Question:' heading, whose first paragraph was taken for the question")
    return Row("line 1", {"question": question, "response": response[0]})
