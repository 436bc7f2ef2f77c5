"""Rows from JSON Lines, and from whole JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import Any

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.chat import is_chat
from ssae.traces.files.decoding import Line
from ssae.traces.files.formats import format_of, with_inspect_header
from ssae.traces.files.rows import MAX_ROW_SIZE, ROW_TOO_LARGE, Notice, Record, Row
from ssae.traces.options import ReadOptions

MAX_DOCUMENT_SIZE = 1_000_000_000
"""Characters in a JSON file that is not JSON Lines, since it is held in memory whole."""

_VALUE_START = re.compile(r"[^\s,]")
_OPENS_ROWS = re.compile(r"\[\s*+(?:\{|\Z)")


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


def _row(place: str, value: Any) -> Row:
    if is_chat(value):
        return Row(place, {"messages": value})
    if isinstance(value, dict):
        return Row(place, value)
    return Row(place, {}, 'The row is not a JSON object. Write it as {"question": ..., "solution": ...}.')


def parsed_row(place: str, text: str) -> Row:
    """The row that `text` spells as one JSON value."""
    try:
        return _row(place, _DECODER.decode(text.rstrip()))
    except (ValueError, RecursionError) as error:
        return Row(place, {}, _fault(error))


def _line_row(line: Line) -> Row:
    place = f"line {line.number}"
    return Row(place, {}, line.fault) if line.fault else parsed_row(place, line.text)


def _line_rows(lines: Iterator[Line], notice: Notice) -> Iterator[Row]:
    has_rows = False
    for _, pieces in groupby(lines, lambda line: line.number):
        line = next(pieces)
        if not line.text.strip():
            continue
        row = _line_row(line)
        is_open = line.text.startswith("{") and not line.text.endswith("\n") and row.fault != ROW_TOO_LARGE
        if row.fault and is_open and has_rows:
            notice("half-written last lines, left out")
        else:
            has_rows = True
            yield row


def _is_json_lines(head: list[str]) -> bool:
    """Whether a file that starts with these lines, none blank, has a row per line."""
    first = head[0].strip()
    if len(head[0]) > MAX_ROW_SIZE:
        return not _OPENS_ROWS.search(first, 0, 2000)
    if first.startswith("["):
        return _line_row(Line(1, first)).fault is None
    if len(head) == 1 or not first.startswith("{"):
        return True
    # The first row may be the broken one, and then the second line tells.
    next_is_row = head[1].startswith("{") and not first.endswith(("[", "},"))
    return next_is_row or _line_row(Line(1, first)).fault is None


def json_rows(head: list[str], lines: Iterator[Line], options: ReadOptions, notice: Notice) -> Iterator[Row]:
    """The rows of a JSON file whose first lines, without blank ones, are `head`."""
    rows = _line_rows(lines, notice) if _is_json_lines(head) else _document_rows(lines)
    first = list(islice(rows, 2))
    if len(first) == 1 and not first[0].fault and not head[0].lstrip().startswith("["):
        yield from _unwrapped(first[0], options)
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
    return _numbered(_values("".join(parts), first_line))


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


def _unwrapped(only: Row, options: ReadOptions) -> Iterable[Row]:
    """The rows inside a file's only object; or that object, if it is a row itself."""
    record = only.record
    if options.rows_field:
        inside = names.lookup(record, options.rows_field)
        if not isinstance(inside, list):
            raise SSAEError(
                f"--rows-field {options.rows_field} is no list. The keys are {names.listed(record)}."
            )
        return _numbered(inside)
    if isinstance(record.get("eval"), dict) and "plan" in record:
        return _numbered([with_inspect_header(record, sample) for sample in record.get("samples") or ()])
    if format_of(record):
        return [only]
    if options.question_field and names.lookup(record, options.question_field) is not names.MISSING:
        asked = [names.lookup(record, options.question_field)]
    else:
        asked = [names.lookup(record, name) for name in (*names.QUESTION, *names.CHAT)]
    if any(isinstance(value, str) or is_chat(value) for value in asked):
        return [only]
    if (columns := _from_columns(record, asked)) is not None:
        return _numbered(columns)
    lists = [
        key
        for key, value in record.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(lists) > 1:
        raise SSAEError(f"The file holds several lists: {names.listed(lists)}. Choose one with --rows-field.")
    if lists:
        return _numbered(record[lists[0]])
    by_id = bool(record) and all(isinstance(value, dict) for value in record.values())
    if by_id and all(value is names.MISSING for value in asked):
        return (Row(f"row {key!r}", {"id": key} | value) for key, value in record.items())
    return [] if list(record.values()) == [[]] else [only]


def _from_columns(record: Record, asked: list[Any]) -> list[Record] | None:
    """A table saved by column, as `DataFrame.to_json` and `Dataset.to_dict` do."""
    for questions in asked:
        if isinstance(questions, dict) and questions and all(key.isdecimal() for key in questions):
            columns = {name: column for name, column in record.items() if isinstance(column, dict)}
            return [{name: column.get(key) for name, column in columns.items()} for key in questions]
        if isinstance(questions, list) and questions and isinstance(questions[0], str):
            if any(
                not isinstance(column, list) or len(column) != len(questions) for column in record.values()
            ):
                raise SSAEError("The file holds columns of different lengths. Save one object per trace.")
            return [dict(zip(record, cells, strict=True)) for cells in zip(*record.values(), strict=True)]
    return None


def _numbered(values: list[Any]) -> Iterator[Row]:
    return (_row(f"row {number}", value) for number, value in enumerate(values, 1))
