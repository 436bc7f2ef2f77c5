"""A solution's text to its steps."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Literal, get_args

from ssae.errors import SSAEError, flag
from ssae.traces.steps.boundaries import Prose
from ssae.traces.steps.markup import RULE, answer_lines, regions, without_markup
from ssae.traces.steps.source_code import TextBlock, blocks
from ssae.traces.trace import Step

SplitMode = Literal["auto", "line", "paragraph", "sentence", "code"]

MAX_STEPS = 20_000
"""Steps per trace. A 32K-token trace has one or two thousand."""

_LINE = re.compile(r"[^\n]+")
_PARAGRAPH = re.compile(r"(?:[ \t]*+\S[^\n]*+\n?)++|\s")
_CONTENT = re.compile(r"[^\W_]")

_Piece = tuple[int, int, str]


def split_steps(text: str, by: SplitMode = "auto", separator: str | None = None) -> list[Step]:
    """Split a solution into steps, at each `separator` if one is given.

    `text[step.start:step.end]` is the step's text, apart from markup inside it.
    """
    if by not in get_args(SplitMode):
        raise SSAEError(f"Steps cannot be split by {by!r}. Choose from {', '.join(get_args(SplitMode))}.")
    if separator == "":
        raise SSAEError("The step separator is empty. Give the text that stands between two steps.")
    steps = list(islice(_steps(text, by, separator), MAX_STEPS + 1))
    if len(steps) > MAX_STEPS:
        raise SSAEError(
            f"The solution has more than {MAX_STEPS:,} steps. Shorten it, or use "
            f"{flag('split_by', 'paragraph')}."
        )
    return steps


def _steps(text: str, by: SplitMode, separator: str | None) -> Iterator[Step]:
    for region in regions(text):
        inside = text[region.start : region.end]
        for block in [TextBlock(0, len(inside), code=False)] if separator else blocks(inside):
            part, offset = inside[block.start : block.end], region.start + block.start
            if block.code or (by == "code" and not separator):
                pieces = _code_pieces(part, _PARAGRAPH if by == "paragraph" else _LINE)
            else:
                pieces = _prose_pieces(part, by, separator)
            for start, end, step in pieces:
                yield Step(step, offset + start, offset + end, region.thinking)


def _code_pieces(text: str, unit: re.Pattern[str]) -> Iterator[_Piece]:
    for match in unit.finditer(text):
        if code := match[0].rstrip():
            yield match.start(), match.start() + len(code), code.replace("\r\n", "\n")


def _prose_pieces(text: str, by: SplitMode, separator: str | None) -> Iterator[_Piece]:
    edges = [0, *(edge for line in answer_lines(text) for edge in line.span()), len(text)]
    for offset, stop in zip(edges[::2], edges[1::2], strict=True):
        part = text[offset:stop]
        for start, end in _separated(part, separator) if separator else _cut(part, by):
            if step := without_markup(part[start:end]):
                yield offset + start, offset + end, step


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def _separated(text: str, separator: str) -> Iterator[tuple[int, int]]:
    prose, start = Prose(text), 0
    for match in re.finditer(re.escape(separator), text):
        if prose.can_cut(match.start()):
            yield _trimmed(text, start, match.start())
            start = match.end()
    yield _trimmed(text, start, len(text))


def _cut(text: str, by: SplitMode) -> list[tuple[int, int]]:
    prose = Prose(text)
    cuts = {"line": prose.lines, "paragraph": prose.paragraphs, "sentence": prose.sentences}
    spans: list[tuple[int, int]] = []
    can_extend = False
    for edges in pairwise([0, *cuts.get(by, prose.automatic)(), len(text)]):
        start, end = _trimmed(text, *edges)
        if RULE.fullmatch(text, start, end):
            can_extend = False
        elif start < end:
            if can_extend and not _CONTENT.search(text, start, end):
                start = spans.pop()[0]  # Stray punctuation is no step of its own.
            spans.append((start, end))
            can_extend = by in ("auto", "sentence")
    return spans
