"""Rows from tables, as spreadsheets and pandas save them.

The header, and with it the delimiter, is found by its column names. A sniffer that counts characters is
misled by cells of prose and formulas, and by titles above the table.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
_LONGEST_NAME = 100


class Cells(NamedTuple):
    """One line of a table."""

    number: int
    values: Sequence[Any]
    fault: str | None = None


class Header(NamedTuple):
    line: int
    columns: Sequence[Any]
    is_known: bool
    """Whether it names at least two columns that traces are read from."""
    delimiter: str = ""


def _is_blank(value: Any) -> bool:
    return value is None or not str(value).strip()


def find_header(head: Iterable[tuple[Cells, str]], options: ReadOptions) -> Header | None:
    """Of some lines, each cut at some delimiter, the first that is most like a header."""
    # Single letters are left out: they are also the answers to multiple-choice questions.
    known = {names.plain(name) for name in (*_KNOWN, *options.named_fields) if len(name) > 1}
    ranked = []
    for line, delimiter in head:
        filled = [str(value).strip() for value in line.values if not _is_blank(value)]
        if any(len(name) > _LONGEST_NAME for name in filled):
            continue
        count = len(set(map(names.plain, filled)) & known)
        if count or len(filled) > 1:
            rank = (min(count, 2), len(filled) > 1, -line.number, len(filled))
            ranked.append((rank, Header(line.number, line.values, count > 1, delimiter)))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def csv_header(head: list[Line], options: ReadOptions) -> Header | None:
    def cut(line: Line, delimiter: str) -> Cells:
        text = line.text[:20_000].replace("\n", " ")
        return Cells(line.number, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []))

    return find_header(((cut(line, mark), mark) for line in head for mark in _DELIMITERS), options)


def _cell(column: str, text: Any) -> Any:
    """A cell's value; None if it is empty."""
    if not isinstance(text, str):
        return text
    value = text.strip()
    # As a gold answer, "[0, 1]" is an interval.
    is_list = value.startswith("[") and names.plain(column) not in _GOLD
    if value.endswith(("]", "}")) and (is_list or _NESTED_TEXT.match(value)):
        return parsed(column, value)
    return (text if "\n" in value else value) or None


def csv_rows(header: Header, lines: Iterator[Line], notice: Notice) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
    above = []
    for line in lines:  # A title need not be valid CSV, so each line is taken for one cell.
        if line.fault:
            raise SSAEError(f"Line {line.number}: {line.fault}")
        if line.number == header.line:
            break
        above.append(Cells(line.number, [line.text.strip(_DELIMITERS + ' \n"')]))
    rows = table_rows(header, chain(above, _records(lines, header.delimiter)), notice)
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


def table_rows(header: Header, lines: Iterable[Cells], notice: Notice) -> Iterator[Row]:
    """A row for each line below the header."""
    columns = [
        f"column {number}" if _is_blank(name) else str(name).strip()
        for number, name in enumerate(header.columns, 1)
    ]
    if repeated := [name for name, count in Counter(map(names.plain, columns)).items() if count > 1]:
        raise SSAEError(
            f"Line {header.line}: several columns are named {names.listed(repeated)}. Rename them."
        )
    unnamed = {name for name, given in zip(columns, header.columns, strict=True) if _is_blank(given)}
    for number, cells, fault in lines:
        is_fence = cells == ["```"]  # It closes a table that was pasted from a chat.
        if number == header.line or is_fence or (not fault and all(map(_is_blank, cells))):
            continue
        if number < header.line:
            notice("lines above a table's header, left out")
            continue
        if cells == header.columns:
            notice("repeats of a table's header, left out")
            continue
        if not fault and not all(map(_is_blank, cells[len(columns) :])):
            quote = f"Put double quotes around text that holds {header.delimiter!r}."
            mend = quote if header.delimiter else "Name each column."
            fault = f"The row has {len(cells)} cells, and the header {len(columns)}. {mend}"
        try:
            record = {name: _cell(name, cell) for name, cell in zip(columns, cells, strict=False)}
        except SSAEError as error:
            record, fault = {}, str(error)
        record = {name: value for name, value in record.items() if value is not None or name not in unnamed}
        yield Row(f"line {number}", record, fault)


def _records(lines: Iterator[Line], delimiter: str) -> Iterator[Cells]:
    """The records of a CSV file. A quoted cell may span lines."""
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
        yield Cells(taken[0].number, cells, next((line.fault for line in taken if line.fault), fault))
