"""Bytes to numbered lines of text. No encoding is guessed, since a wrong guess garbles text in silence."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from ssae.errors import SSAEError, flag
from ssae.traces.files.rows import MAX_ROW_SIZE, ROW_TOO_LARGE

MAX_BLANK_LINES = 1_100_000
"""Beyond one for each other line. A spreadsheet may save all of its 1,048,576 rows."""

# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# The `surrogateescape` handler keeps each undecodable byte as one of these.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


class Line(NamedTuple):
    number: int
    text: str
    fault: str | None = None


def read_lines(stream: io.BufferedReader, encoding: str | None) -> Iterator[Line]:
    """The lines of `stream`, in the encoding of its byte-order mark, or else in `encoding` or UTF-8.

    A line over the size limit comes in pieces, each with a fault, so that memory stays bounded.
    """
    start = stream.peek(512)[:512]
    encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), encoding)
    if not encoding and 8 * start.count(0) > len(start):  # As in UTF-16 with no mark, or a binary file.
        raise SSAEError(
            f"This is not Parquet or UTF-8 text. If it is text, give its {flag('text_encoding')}."
        )
    encoding = encoding or "utf-8"
    mend = f"Save the file as UTF-8, or name its encoding with {flag('text_encoding')}, such as cp1252 or gbk"
    invalid = f"is not valid {encoding.upper()}. {mend}."
    number, is_piece, spare_blanks = 1, False, MAX_BLANK_LINES
    try:
        with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as file:
            while text := file.readline(MAX_ROW_SIZE + 1):
                spare_blanks += 1 if text.strip(" \t\n,;|") else -1 - len(text) // 100
                if spare_blanks < 0:
                    raise SSAEError(f"The file has over {MAX_BLANK_LINES:,} blank lines. Remove them.")
                has_ended = text.endswith("\n")
                is_piece = is_piece or (len(text) > MAX_ROW_SIZE and not has_ended)
                fault = ROW_TOO_LARGE if is_piece else None
                if not text.isascii() and _STRAY_BYTE.search(text):
                    fault = f"The line {invalid}"
                yield Line(number, text.removeprefix("\ufeff"), fault)  # Joined files each bring a mark.
                if has_ended:
                    number, is_piece = number + 1, False
    except UnicodeError:
        raise SSAEError(f"The file {invalid}") from None
