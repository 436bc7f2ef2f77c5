"""Where maths and other unbreakable spans lie in a text, found in linear time."""

import re
from typing import NamedTuple

from ssae.traces.steps.markup import CALCULATOR_NOTE

# A delimiter whose partner is further off than this was left open by mistake.
_LONGEST_DISPLAY = 10_000
_LONGEST_INLINE = 1_500

_OPENER = re.compile(
    r"\\[\\$]|\$\$?|\\[\[(]|\\begin\{[a-zA-Z]{1,20}\*?\}|\\[a-zA-Z]{1,20}\{|\[asy\]|`|"
    + CALCULATOR_NOTE.pattern
)
_CLOSERS = {"$$": "$$", "\\[": "\\]", "\\(": "\\)", "[asy]": "[/asy]", "`": "`"}
_DOLLAR = re.compile(r"(?<!\\)\$|(?<=\\\\)\$")
_BRACE = re.compile(r"\\[\\{}]|[{}]")
_ENVIRONMENT = re.compile(r"\\(begin|end)\{([a-zA-Z]{1,20}\*?)\}")
_PROSE_ENVIRONMENTS = {"document", "enumerate", "itemize", "proof", "solution", "theorem", "lemma", "center"}
_BLANK_LINE = re.compile(r"\n[ \t\r]*+\n")
_TWO_WORDS = re.compile(r"(?<![\w\\])[^\W\d_]{2,}+[.,?!]?\s++[^\W\d_]{2}")
_TEXT_COMMAND = re.compile(r"\\(?:text|mbox|mathrm|operatorname)[a-z]{0,4} ?\{[^{}]*+\}")
_AMOUNT = re.compile(r" ?(?:\.?\d|<<)")
_NEW_SENTENCE = re.compile(r"[.?!]\s++[A-Z]|\n")


class Span(NamedTuple):
    """A stretch that no step boundary may fall in."""

    start: int
    end: int
    display: bool


def brace_partners(text: str) -> dict[int, int]:
    """For the offset of each `{` that is closed, the offset of its `}`."""
    partners, opened = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif brace[0] == "}" and opened:
            partners[opened.pop()] = brace.start()
    return partners


def _environment_ends(text: str) -> dict[int, int]:
    ends: dict[int, int] = {}
    opened: dict[str, list[int]] = {}
    for mark in _ENVIRONMENT.finditer(text):
        if mark[1] == "begin":
            opened.setdefault(mark[2], []).append(mark.start())
        elif opened.get(mark[2]) and mark[2] not in _PROSE_ENVIRONMENTS:
            ends[opened[mark[2]].pop()] = mark.end()
    return ends


def _inline_end(text: str, start: int) -> int | None:
    """The end of the maths that the `$` at `start` opens; None where it is a currency sign."""
    closer = _DOLLAR.search(text, start + 1, start + _LONGEST_INLINE)
    if not closer:
        return None
    inside = text[start + 1 : closer.start()]
    if _BLANK_LINE.search(inside):
        return None
    tight = not inside[:1].isspace() and not inside[-1:].isspace()
    if "\\" in inside and tight:
        return closer.end()
    if _TWO_WORDS.search(_TEXT_COMMAND.sub("", inside)) or text[closer.end() : closer.end() + 1].isdigit():
        return None
    if _AMOUNT.match(inside) or text[start - 1 : start].isdigit():
        lopsided = inside[:1].isspace() != inside[-1:].isspace()
        if "\\" not in inside and (lopsided or _NEW_SENTENCE.search(inside)):
            return None
    return None if "\n" in inside and not tight and "\\" not in inside else closer.end()


def _delimited_end(text: str, opener: re.Match[str]) -> int | None:
    mark, start = opener[0], opener.end()
    closer = _CLOSERS[mark]
    end = text.find(closer, start, start + _LONGEST_DISPLAY + len(closer))
    if end < 0 or (mark == "`" and "\n" in text[start:end]):
        return None
    again = text.find(mark, start, end) if mark != closer else -1
    # `\\[2pt]` is a line break, not a second opener.
    return None if again >= 0 and text[again - 1] != "\\" else end + len(closer)


def unbreakable_spans(text: str) -> list[Span]:
    """Maths, LaTeX arguments, diagrams, inline code and calculator notes, in order and without overlap."""
    spans, position = [], 0
    braces = brace_partners(text) if "\\" in text else {}
    environments = _environment_ends(text) if "\\begin" in text else {}
    while opener := _OPENER.search(text, position):
        mark, start = opener[0], opener.start()
        end, display = None, mark in ("$$", "\\[", "[asy]")
        if mark == "$":
            end = _inline_end(text, start)
        elif mark in _CLOSERS:
            end = _delimited_end(text, opener)
        elif mark.startswith("<<"):
            end = opener.end()
        elif mark.startswith("\\begin{"):
            end, display = environments.get(start), True
        elif 0 <= (partner := braces.get(opener.end() - 1, -1)) < start + _LONGEST_DISPLAY:
            end = partner + 1
        if end:
            spans.append(Span(start, end, display))
        position = end or opener.end()
    return spans
