"""A user's text as the page takes it: pieces that it shows as text, as maths, or marked."""

import re
from typing import Any

from ssae.traces.steps.maths import unbreakable_spans

Rich = str | list[Any]
"""A string, or a list of strings, {"tex", "source", "display"} and {"mark"}."""

_DELIMITED = re.compile(r"\$\$(.*)\$\$|\$(.*)\$|\\\[(.*)\\\]|\\\((.*)\\\)|(\\(?:begin|boxed)\{.*)", re.S)


def _pieces(text: str, marked: range) -> list[Any]:
    """Maths that holds the mark stays source text, so that the mark can be seen."""
    special: list[tuple[int, int, Any]] = []
    for start, end, display in unbreakable_spans(text):
        is_marked = bool(marked) and start < marked.stop and marked.start < end
        found = _DELIMITED.fullmatch(source := text[start:end])
        is_money = source.endswith("$") and not display and text[end : end + 1].isdigit()
        if found and not is_marked and not is_money:
            tex = next(group for group in found.groups() if group is not None)
            special.append((start, end, {"tex": tex, "source": source, "display": display}))
    if marked:
        special.append((marked.start, marked.stop, {"mark": text[marked.start : marked.stop]}))
    pieces, position = [], 0
    for start, end, piece in sorted(special, key=lambda span: span[0]):
        pieces += [text[position:start], piece]
        position = end
    return [piece for piece in (*pieces, text[position:]) if piece]


def rich(text: str, most: int | None = None) -> Rich:
    """Cut `text` to `most` letters, and divide it into text and maths."""
    text = text if most is None or len(text) <= most else text[:most] + "…"
    pieces = _pieces(text, range(0))
    return pieces if any(not isinstance(piece, str) for piece in pieces) else text


def rich_answer(answer: str | None) -> Rich | None:
    """As `rich`, for an answer, whose maths comes without delimiters."""
    if answer is None or "\\" not in answer or not isinstance(rich(answer), str):
        return answer and rich(answer)
    return [{"tex": answer, "source": answer, "display": False}]


def with_mark(before: str, mark: str, after: str, most: int) -> Rich:
    """As `rich`, for a text with a marked part and at most `most` letters on either side of it."""
    before = before if len(before) <= most else "…" + before[-most:]
    after = after if len(after) <= most else after[:most] + "…"
    return _pieces(before + mark + after, range(len(before), len(before) + len(mark)))
