"""Zip files: an archive of results, an Excel workbook, or the `.eval` log of Inspect."""

import re
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from ssae.errors import SSAEError, flag
from ssae.traces.files import names
from ssae.traces.files.formats import with_inspect_header
from ssae.traces.files.json_files import MAX_DOCUMENT_SIZE, parsed_row
from ssae.traces.files.rows import Notice, Row
from ssae.traces.files.snapshots import File
from ssae.traces.files.sources import data_files
from ssae.traces.files.tables import HEAD_LINES, Cells, find_header, table_rows
from ssae.traces.options import ReadOptions

# Inspect compresses with Zstandard, which the standard library reads from Python 3.14 on.
if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

__all__ = ["ZIP_MAGIC", "unpacked", "zip_rows", "zipfile", "zstd"]

ZIP_MAGIC = b"PK\x03\x04"
_WORKBOOK = "xl/workbook.xml"
_INSPECT_HEADERS = ("header.json", "_journal/start.json")  # A run that is not over has only the second.


def _is_one_table(members: list[str]) -> bool:
    is_log = any(name in members for name in _INSPECT_HEADERS) and any(
        name.startswith(("samples/", "_journal/")) for name in members
    )
    return is_log or _WORKBOOK in members


def _member(archive: Any, name: str) -> Any:
    try:
        return archive.open(name)
    except RuntimeError as error:  # It has a password, or an unusual compression.
        raise SSAEError(f"The archive cannot be read ({error}). Unzip it first.") from None


def unpacked(file: File, notice: Notice) -> list[File]:
    """The data files inside an archive of results; any other file as it is."""
    try:
        stream = file.open()
        if not stream.peek(4).startswith(ZIP_MAGIC):
            return [file]
        archive = zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, OSError):
        return [file]  # Reading it names the fault.
    if _is_one_table(archive.namelist()):
        return [file]
    members = sorted(name for name in archive.namelist() if not name.endswith("/"))
    return [
        File(file.path / name.lstrip("/"), partial(_member, archive, name), file.has_changed)
        for name in data_files(members, file.path, notice)
    ]


def zip_rows(stream: BinaryIO, options: ReadOptions, notice: Notice) -> Iterator[Row]:
    """The rows of a workbook or of an Inspect log."""
    with zipfile.ZipFile(stream) as archive:
        members = archive.namelist()
        if not _is_one_table(members):
            raise SSAEError("This is a zip archive inside another archive. Unpack the outer one.")
        if sum(member.file_size for member in archive.infolist()) > 50 * MAX_DOCUMENT_SIZE:
            raise SSAEError(f"The archive unpacks to over {50 * MAX_DOCUMENT_SIZE:,} bytes. Divide it.")
        yield from _workbook_rows(stream, options, notice) if _WORKBOOK in members else _inspect_rows(archive)


def _inspect_rows(archive: Any) -> Iterator[Row]:
    def read(name: str) -> Row:
        if archive.getinfo(name).file_size > MAX_DOCUMENT_SIZE:
            return Row(name, {}, f"The sample has over {MAX_DOCUMENT_SIZE:,} bytes. Shorten it.")
        with _member(archive, name) as member:
            return parsed_row(name, member.read().decode())

    def as_numbers(name: str) -> list[tuple[int, str]]:
        return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]

    members = set(archive.namelist())  # A sample that was scored again is there twice, and the last counts.
    header = read(next(name for name in _INSPECT_HEADERS if name in members)).record
    for name in sorted(members, key=as_numbers):
        if name.startswith("samples/") and name.endswith(".json"):
            row = read(name)
            yield row._replace(record=with_inspect_header(header, row.record))


def _sheet_lines(sheet: Any) -> Iterator[Cells]:
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> Any:
        if cell is None or isinstance(cell, int | float):
            return cell
        return unescape(str(cell)).replace("\r\n", "\n")

    sheet.reset_dimensions()  # Some programs record the sheet's size wrongly.
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield Cells(number, [value(cell) for cell in cells])


def _workbook_rows(stream: BinaryIO, options: ReadOptions, notice: Notice) -> Iterator[Row]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # It warns of styles, which are not read.
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        headers = {
            sheet.title: find_header(
                ((line, "") for line in islice(_sheet_lines(sheet), HEAD_LINES)), options
            )
            for sheet in workbook.worksheets
        }
        tables = [title for title, header in headers.items() if header and header.is_known]
        chosen = [options.rows_field] if options.rows_field else tables or list(headers)[:1]
        if len(chosen) != 1 or chosen[0] not in headers:
            raise SSAEError(
                f"The workbook has the sheets {names.listed(headers)}. Choose one with {flag('rows_field')}."
            )
        (title,) = chosen
        if not (header := headers[title]):
            raise SSAEError(
                f"The sheet {title!r} has no header row. Add names such as question and solution."
            )
        if len(headers) > 1 and not options.rows_field:
            notice(
                f"workbooks of which only the sheet {title!r} was read ({flag('rows_field')} names another)"
            )
        yield from table_rows(header, _sheet_lines(workbook[title]), notice)
    except (KeyError, SyntaxError, TypeError, ValueError) as error:
        raise SSAEError(f"The workbook is damaged ({error}). Save the sheet as CSV.") from None
