"""Telling program code from prose."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[ \t]*+([^\s`]*+)[^\n`]*+$", re.M)
_PROSE_FENCES = {"latex", "tex", "math", "markdown", "md"}
_DECLARATION = re.compile(
    r"^[ \t]*+(?:(?:async )?def \w++ ?\(|class \w++ ?[:({]|import [\w.]++(?:[,;]| as |[ \t\r]*+$)"
    r"|from [\w.]++ import |#include ?[<\"]|using namespace |package [\w.]++;?\r?$|print\("
    r"|(?:pub )?(?:function|func|fn) \w++ ?[(<]|(?:public|private|static) [^\n]{0,200}[{;)]\r?$"
    r"|(?:int|void|bool|double|long) \w++ ?\(|(?:const|var) \w++ = "
    r"|(?:for|while|if) [^\n]{1,200}:[ \t\r]*+\n[ \t]++[\w.\[\]]++ ?(?:[-+*/]?=|\())",
    re.M,
)
_FIRST_STATEMENT = re.compile(
    r"\s*+(?:[#@]|//|/\*|\"\"\"|'''|[A-Za-z_][\w.]*+(?:, ?\w++)*+ *+=|[a-z_][\w.]*+\()"
)
_HEADING = re.compile(r"\s*+##")


class TextBlock(NamedTuple):
    """A stretch of prose or of code. The fences around code lie in no block."""

    start: int
    end: int
    code: bool


def is_code(text: str) -> bool:
    """Whether `text` is a program from its first line on."""
    first_line = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    if _DECLARATION.match(text, first_line):
        return True
    return bool(_FIRST_STATEMENT.match(text) and not _HEADING.match(text) and _DECLARATION.search(text))


def blocks(text: str) -> Iterator[TextBlock]:
    """`text` cut at its code fences; without any, it is all code or all prose."""
    start, opened = 0, None
    for fence in _FENCE.finditer(text) if "```" in text or "~~~" in text else ():
        if opened and (fence[2] or not fence[1].startswith(opened[1])):
            continue
        yield TextBlock(start, fence.start(), opened is not None and opened[2].lower() not in _PROSE_FENCES)
        start, opened = fence.end(), None if opened else fence
    yield TextBlock(start, len(text), opened is not None or (start == 0 and is_code(text)))
