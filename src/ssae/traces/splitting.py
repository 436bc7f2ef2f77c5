"""A solution's text to its steps."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Literal, get_args

from ssae.errors import SSAEError
from ssae.traces.boundaries import Prose
from ssae.traces.markup import RULE, answer_lines, regions, without_markup
from ssae.traces.source_code import blocks
from ssae.traces.trace import Step

SplitMode = Literal["auto", "line", "paragraph", "sentence", "code"]

MAX_STEPS = 20_000
"""Steps per trace. A 32K-token trace has one or two thousand."""

_LINE = re.compile(r"[^\n]+")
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
            f"The solution has more than {MAX_STEPS:,} steps. Shorten it, or use --split-by paragraph."
        )
    return steps


def _steps(text: str, by: SplitMode, separator: str | None) -> Iterator[Step]:
    for region in regions(text):
        for start, end, step in _pieces(text[region.start : region.end], by, separator):
            yield Step(step, region.start + start, region.start + end, region.thinking)


def _shifted(pieces: Iterator[_Piece], offset: int) -> Iterator[_Piece]:
    return ((start + offset, end + offset, step) for start, end, step in pieces)


def _pieces(text: str, by: SplitMode, separator: str | None) -> Iterator[_Piece]:
    if separator:
        yield from _prose_pieces(text, by, separator)
        return
    for block in blocks(text):
        part = text[block.start : block.end]
        if not block.code and by != "code":
            yield from _shifted(_prose_pieces(part, by, None), block.start)
        elif by == "paragraph":
            yield from _shifted(_code_pieces(part, re.compile(r"(?:[ \t]*+\S[^\n]*+\n?)++|\s")), block.start)
        else:
            yield from _shifted(_code_pieces(part, _LINE), block.start)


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


def _cut(text: str, by: SplitMode) -> Iterator[tuple[int, int]]:
    prose = Prose(text)
    cuts = {"line": prose.lines, "paragraph": prose.paragraphs, "sentence": prose.sentences}
    held: tuple[int, int] | None = None
    for edges in pairwise([0, *cuts.get(by, prose.automatic)(), len(text)]):
        start, end = _trimmed(text, *edges)
        if start == end:
            continue
        if RULE.fullmatch(text, start, end):
            yield from [held] if held else []
            held = None
        elif held and by in ("auto", "sentence") and not _CONTENT.search(text, start, end):
            held = held[0], end  # Stray punctuation is no step of its own.
        else:
            yield from [held] if held else []
            held = start, end
    yield from [held] if held else []
