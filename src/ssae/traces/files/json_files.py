"""Rows from JSON Lines, and from whole JSON documents.

Python's own parser reads both. Streaming parsers refuse the NaN that Python and pandas write into logs.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Any

from ssae.errors import SSAEError
from ssae.traces.files.decoding import Line
from ssae.traces.files.documents import as_row, numbered, unwrapped
from ssae.traces.files.rows import ROW_TOO_LARGE, Notice, Record, Row
from ssae.traces.options import ReadOptions

MAX_DOCUMENT_SIZE = 1_000_000_000
"""Characters in a JSON file that is not JSON Lines, since it is held in memory whole."""

_VALUE_START = re.compile(r"[^\s,]")


def _object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(f"the key {key!r} appears twice, with different values")
    return record


# pandas writes a missing value as NaN. Not strict: a raw tab inside a string can mean only a tab.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_constant=lambda name: None if name == "NaN" else float(name),
    strict=False,
)


def _fault(error: Exception) -> str:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return f"This is not valid JSON ({cause}). Mend it or remove it."


def parsed_row(place: str, text: str) -> Row:
    """The row that `text` spells as one JSON value."""
    try:
        return as_row(place, _DECODER.decode(text.rstrip()))
    except (ValueError, RecursionError) as error:
        return Row(place, {}, _fault(error))


def _line_rows(lines: Iterator[Line], notice: Notice) -> Iterator[Row]:
    has_rows = False
    for _, pieces in groupby(lines, lambda line: line.number):
        line = next(pieces)
        if not line.text.strip():
            continue
        place = f"line {line.number}"
        row = Row(place, {}, line.fault) if line.fault else parsed_row(place, line.text)
        is_open = line.text.startswith("{") and not line.text.endswith("\n") and row.fault != ROW_TOO_LARGE
        if row.fault and is_open and has_rows:
            notice("half-written last lines, left out")
        else:
            has_rows = True
            yield row


def _is_document(head: list[str]) -> bool:
    """Whether the first line opens a value that goes on below it, or is a whole array of rows."""
    first = head[0].strip()
    if first.startswith("["):
        return len(head) == 1 or parsed_row("", first).fault is not None
    if not first.startswith("{") or len(head) == 1:
        return False
    # A first row that is broken is followed by another row.
    is_followed_by_row = head[1].startswith("{") and not first.endswith(("[", "},"))
    return not is_followed_by_row and parsed_row("", first).fault is not None


def json_rows(head: list[str], lines: Iterator[Line], options: ReadOptions, notice: Notice) -> Iterator[Row]:
    """The rows of a JSON file whose first lines, without blank ones, are `head`."""
    rows = _document_rows(lines) if _is_document(head) else _line_rows(lines, notice)
    first = list(islice(rows, 2))
    if len(first) == 1 and not first[0].fault and not head[0].lstrip().startswith("["):
        yield from unwrapped(first[0], options)
    else:
        options.report_unused(notice, "rows_field")
        yield from chain(first, rows)


def _document_rows(lines: Iterable[Line]) -> Iterator[Row]:
    """The rows of an array, or of a series of indented objects. The text is parsed whole."""
    parts, size, first_line = [], 0, 0
    for line in lines:
        if line.fault and line.fault != ROW_TOO_LARGE:
            raise SSAEError(f"Line {line.number}: {line.fault}")
        first_line = first_line or line.number
        parts.append(line.text)
        if (size := size + len(line.text)) > MAX_DOCUMENT_SIZE:
            raise SSAEError(
                f"A JSON document is read whole, and this has over {MAX_DOCUMENT_SIZE:,} characters. "
                "Save it as JSON Lines or Parquet, which are streamed."
            )
    return numbered(_values("".join(parts), first_line))


def _values(text: str, first_line: int) -> list[Any]:
    values, position = [], 0
    try:
        while start := _VALUE_START.search(text, position):
            value, position = _DECODER.raw_decode(text, start.start())
            values += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        # Past a syntax error nothing says where the next row starts, so this cannot be skipped.
        raise SSAEError(f"Line {first_line + getattr(error, 'lineno', 1) - 1}: {_fault(error)}") from None
    return values
