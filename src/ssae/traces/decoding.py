"""Bytes to lines of text, whatever saved them."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ssae.errors import SSAEError
from ssae.traces.rows import MAX_ROW_SIZE, ROW_TOO_LARGE, Notice

MAX_BLANK_LINES = 1_100_000
"""Beyond one for each other line. A spreadsheet may save all of its 1,048,576 rows."""
_BLANK = " \t\n,;|"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# The `surrogateescape` handler keeps each undecodable byte as one of these.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
# Western text has an accent here and there. Long runs of high bytes are another script.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{5}")
_MEND = "Save the file as UTF-8, or name its encoding with --text-encoding."


class Line(NamedTuple):
    number: int
    text: str
    fault: str | None = None


def _encoding_of(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    if even + odd:
        raise SSAEError("This is not a text or Parquet file. Save the traces as JSON Lines, CSV or Parquet.")
    return None


def read_lines(stream: BinaryIO, head: bytes, encoding: str | None, notice: Notice) -> Iterator[Line]:
    """The lines of `stream`, which starts with `head`, each ending in a plain new line.

    A line over the size limit comes in pieces, each with a fault, so memory stays bounded. Without a
    byte-order mark, the first line that is not ASCII decides between UTF-8 and Windows-1252.
    """
    encoding = encoding or _encoding_of(head)
    number, continued, windows = 1, False, False
    spare = MAX_BLANK_LINES
    with io.TextIOWrapper(stream, encoding or "utf-8", errors="surrogateescape") as file:
        while text := file.readline(MAX_ROW_SIZE + 1):
            ended = text.endswith("\n")
            fault = ROW_TOO_LARGE if continued or len(text) - ended > MAX_ROW_SIZE else None
            if not text.isascii():
                if encoding is None:
                    windows = len(_STRAY_BYTE.findall(text)) > len(_DECODED.findall(text))
                    encoding = "cp1252" if windows else "utf-8"
                    if windows:
                        notice("files read as Windows-1252, since they are not UTF-8")
                if windows:
                    text, fault = _as_windows(text, fault)
                elif _STRAY_BYTE.search(text):
                    fault = f"The line is not valid {encoding.upper()}. {_MEND}"
                # Files joined with `cat` have a mark at the start of each part.
                text = text if continued else text.removeprefix("\ufeff")
            if is_blank := not text.strip(_BLANK):
                spare -= 1 + len(text) // 100
            if spare < 0:
                raise SSAEError(
                    f"Line {number}: The file has over {MAX_BLANK_LINES:,} blank lines. Remove them."
                )
            spare += not is_blank
            yield Line(number, text, fault)
            number, continued = number + ended, not ended


def _as_windows(text: str, fault: str | None) -> tuple[str, str | None]:
    raw = text.encode(errors="surrogateescape")
    if not _STRAY_BYTE.search(text):
        return text, fault  # Valid UTF-8 is almost never so by chance: the file was joined from two.
    decoded = raw.decode("cp1252", errors="replace")
    if "\ufffd" in decoded or _OTHER_SCRIPT.search(raw):
        return decoded, f"The line is neither UTF-8 nor Windows-1252. {_MEND}"
    return decoded, fault
