"""A user's text as the page takes it: pieces that it shows as text, as maths, or in a style of Markdown.

Only bold, italics, headings and program text are styled. A full Markdown parser would take the stars of
`2*3*4` for emphasis, drop backslashes and renumber lists, and so change what a model wrote. Links, images and
HTML stay text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ssae.traces.steps.maths import unbreakable_spans

Rich = str | list[Any]
"""A string, or a list of strings, {"tex", "source", "display"}, {"open", "source"} and {"close", "source"}.
The strings and the sources, end to end, are the text."""

_DELIMITED = re.compile(r"\$\$(.*)\$\$|\$(.*)\$|\\\[(.*)\\\]|\\\((.*)\\\)|(\\(?:begin|boxed)\{.*)", re.S)
_FENCE = re.compile(r"^(```[\w+#-]*\n)(?s:.{0,20000}?)(\n```)$", re.M)
_STYLES = (
    ("strong", re.compile(r"^(#{1,6} +)\S.*()$", re.M)),
    ("strong", re.compile(r"(?<![\w*)\]])(\*\*)(?=[^\s*])[^\n]{0,500}?[^\s*](\*\*)(?![\w*(])")),
    ("em", re.compile(r"(?<![^\s(“\"])(\*)[^\W\d_][^\n*]{0,200}?[^\s*](\*)(?![^\s.,:;!?)”\"])")),
)
_HIDDEN = "\ufffc"
"""It stands for each letter of maths or program text while styles are looked for."""


class _Special(NamedTuple):
    start: int
    end: int
    piece: dict[str, Any]


def _styled(style: str, opener: tuple[int, int], closer: tuple[int, int]) -> list[_Special]:
    return [_Special(*opener, {"open": style}), _Special(*closer, {"close": style})]


def _hide(text: str, start: int, end: int) -> str:
    return text[:start] + _HIDDEN * (end - start) + text[end:]


def _specials(text: str) -> Iterator[_Special]:
    prose = text
    for fence in _FENCE.finditer(text):
        yield from _styled("code", fence.span(1), fence.span(2))
        prose = _hide(prose, *fence.span())
    for start, end, display in unbreakable_spans(prose):
        source = text[start:end]
        is_money = source.endswith("$") and not display and text[end : end + 1].isdigit()
        if _HIDDEN in prose[start:end]:
            continue
        if (maths := _DELIMITED.fullmatch(source)) and not is_money:
            tex = next(group for group in maths.groups() if group is not None)
            yield _Special(start, end, {"tex": tex, "display": display})
        elif source.startswith("`") and len(source) > 2:
            yield from _styled("code", (start, start + 1), (end - 1, end))
        prose = _hide(prose, start, end)
    for style, pattern in _STYLES:
        for found in pattern.finditer(prose):
            yield from _styled(style, found.span(1), found.span(2))


def rich(text: str) -> Rich:
    """Divide `text` into text, maths, and the signs that begin and end a style."""
    pieces, position = list[Any](), 0
    for start, end, piece in sorted(_specials(text), key=lambda special: special.start):
        pieces += [text[position:start], piece | {"source": text[start:end]}]
        position = end
    return [piece for piece in (*pieces, text[position:]) if piece] if pieces else text


def rich_answer(answer: str | None) -> Rich | None:
    """As `rich`, for an answer, whose maths comes without delimiters."""
    if answer is None or "\\" not in answer or not isinstance(rich(answer), str):
        return answer and rich(answer)
    return [{"tex": answer, "source": answer, "display": False}]


def shown_text(text: str, most: int | None = None) -> dict[str, Any]:
    """`text`, cut to `most` letters, and under `rich` its pieces if it is not plain."""
    text = text if most is None or len(text) <= most else text[:most] + "…"
    return {"text": text} if isinstance(pieces := rich(text), str) else {"text": text, "rich": pieces}
