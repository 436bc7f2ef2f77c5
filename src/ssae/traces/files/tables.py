"""Rows from CSV and TSV, as spreadsheets and pandas save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.decoding import Line
from ssae.traces.files.printed_lists import parsed
from ssae.traces.files.rows import MAX_ROW_SIZE, ROW_TOO_LARGE, Notice, Row
from ssae.traces.options import ReadOptions

HEAD_LINES = 50
"""A file's format, and a table's header, are looked for in this many lines."""

_DELIMITERS = ",;\t|"
_KNOWN = (
    names.QUESTION + names.VAGUE_QUESTION + names.CHAT + names.STEPS + names.SAMPLES + names.RESPONSE
    + names.REFERENCE + names.THINKING + names.CODE + names.GOLD + names.ID
)  # fmt: skip
_GOLD = {names.plain(name) for name in names.GOLD}
_NESTED_TEXT = re.compile(r"\[\s*+[{'\"]|\{\s*+['\"]")
_DECIMAL_COMMA = re.compile(r"-?(?:\d+,(?:\d{1,2}|\d{4,})|0,\d+|\d{1,3}(?:[.\s]\d{3})+,\d+)")
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9]\d{0,2}(?:(?:\.\d{3})+|,\d{3})")
_SAMPLE_ROWS = 1_000


class _Header(NamedTuple):
    known: int
    width: int
    line: int
    delimiter: str
    columns: list[str]


def _possible_headers(head: list[Line], options: ReadOptions) -> list[_Header]:
    # Single letters are left out: they are also the answers to multiple-choice questions.
    known = {names.plain(name) for name in (*_KNOWN, *options.named_fields) if len(name) > 1}
    candidates = []
    for line in head:
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader(
                    [line.text[:20_000].replace("\n", " ")], delimiter=delimiter, skipinitialspace=True
                ),
                [],
            )
            filled = [cell.strip() for cell in cells if cell.strip()]
            if filled and max(map(len, filled)) <= 100:
                count = len({names.plain(cell) for cell in filled} & known)
                candidates.append(_Header(count, len(filled), line.number, delimiter, cells))
    return candidates


def has_known_header(head: list[Line], options: ReadOptions) -> bool:
    """Whether one of these lines names at least two columns that traces are read from."""
    return any(header.known > 1 for header in _possible_headers(head, options))


def _find_header(head: list[Line], options: ReadOptions) -> _Header:
    """The first line with the most known column names, under any delimiter. Titles may stand above it."""
    candidates = _possible_headers(head, options)
    named = [header for header in candidates if header.known]
    if named:
        return max(
            named, key=lambda header: (min(header.known, 2), header.width > 1, -header.line, header.width)
        )
    first = next((header.line for header in candidates if header.width > 1), None)
    if first is None:
        raise SSAEError(
            "The file is not JSON, Parquet or `question||steps` lines, and has no header row. "
            "If it is a table, put column names such as question,solution on its first line."
        )
    return max((header for header in candidates if header.line == first), key=lambda header: header.width)


def _cell(column: str, text: str) -> Any:
    """A cell's value; None if it is empty."""
    value = text.strip()
    # As a gold answer, "[0, 1]" is an interval.
    is_list = value.startswith("[") and names.plain(column) not in _GOLD
    if value.endswith(("]", "}")) and (is_list or _NESTED_TEXT.match(value)):
        return parsed(column, value)
    return (text if "\n" in value else value) or None


def table_rows(
    head: list[Line], lines: Iterator[Line], options: ReadOptions, notice: Notice
) -> Iterator[Row]:
    """The rows of a table whose first lines are `head`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
    header = _find_header(head, options)
    rows = _rows_below(header, lines, notice)
    return _with_decimal_commas(rows, notice) if header.delimiter == ";" else rows


def _with_decimal_commas(rows: Iterator[Row], notice: Notice) -> Iterator[Row]:
    """Spreadsheets use semicolons where the comma is the decimal sign. There, "1.350" may be 1350."""

    def golds(row: Row) -> dict[str, str]:
        cells = row.record.items()
        return {name: cell for name, cell in cells if names.plain(name) in _GOLD and isinstance(cell, str)}

    first = list(islice(rows, _SAMPLE_ROWS))
    has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in first for cell in golds(row).values())
    for row in chain(first, rows):
        for name, cell in golds(row).items():
            is_either = _THOUSANDS_OR_DECIMAL.fullmatch(cell)
            if _DECIMAL_COMMA.fullmatch(cell) or (is_either and has_commas):
                has_commas = True
                row.record[name] = re.sub(r"[.\s]", "", cell).replace(",", ".")
                notice("gold answers read with a decimal comma, as their table has semicolons")
            elif is_either:
                notice("gold answers like 1.350 in a table with semicolons, read as in English (write 1350)")
        yield row


def _rows_below(header: _Header, lines: Iterator[Line], notice: Notice) -> Iterator[Row]:
    columns = [name.strip() or f"column {number}" for number, name in enumerate(header.columns, 1)]
    if repeated := [name for name, count in Counter(map(names.plain, columns)).items() if count > 1]:
        raise SSAEError(
            f"Line {header.line}: several columns are named {names.listed(repeated)}. Rename them."
        )
    for line in lines:
        if line.fault:
            raise SSAEError(f"Line {line.number}: {line.fault}")
        if line.number == header.line:
            break
        if line.text.strip(_DELIMITERS + ' \n"'):
            notice("lines above a table's header, left out")
    unnamed = {name for name, given in zip(columns, header.columns, strict=True) if not given.strip()}
    for place, cells, fault in _records(lines, header.delimiter):
        if not fault and not any(cell.strip() for cell in cells):
            continue
        if cells == ["```"]:  # The table was pasted from a chat. The opening fence stood above its header.
            continue
        if cells == header.columns:
            notice("repeats of a table's header, left out")
            continue
        if any(cell.strip() for cell in cells[len(columns) :]):
            fault = fault or (
                f"The row has {len(cells)} cells, and the header {len(columns)}. "
                f"Put double quotes around text that holds {header.delimiter!r}."
            )
        try:
            record = {name: _cell(name, cell) for name, cell in zip(columns, cells, strict=False)}
        except SSAEError as error:
            record, fault = {}, str(error)
        record = {name: value for name, value in record.items() if value is not None or name not in unnamed}
        yield Row(place, record, fault)


def _records(lines: Iterator[Line], delimiter: str) -> Iterator[tuple[str, list[str], str | None]]:
    """Each record's place, cells and fault. A quoted cell may span lines."""
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.text

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        taken.clear()
        cells, fault = [], None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            fault = (
                f"The row's quotes do not match ({error}). Close each quoted cell; double any inner quotes."
            )
            fault = ROW_TOO_LARGE if "field limit" in str(error) else fault
        yield f"line {taken[0].number}", cells, next((line.fault for line in taken if line.fault), fault)
