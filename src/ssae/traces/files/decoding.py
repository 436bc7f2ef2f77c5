"""Bytes to numbered lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ssae.errors import SSAEError
from ssae.traces.files.rows import MAX_ROW_SIZE, ROW_TOO_LARGE, Notice

MAX_BLANK_LINES = 1_100_000
"""Beyond one for each other line. A spreadsheet may save all of its 1,048,576 rows."""

# Given a free choice, a detector takes a short Windows-1252 file for Arabic or Russian.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_VIEW = 512
_ACCENTED = re.compile(rb"[\x80-\xff][^\n]{0,200}\n?")
# The `surrogateescape` handler keeps each undecodable byte as one of these.
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# Western text has an accent here and there. A run of them is another script, and "Ã©" is UTF-8.
_NOT_WESTERN = re.compile("[^\0-\x7f]{5}|[¡-ÿ]{4}|[ÂÃ][\xa0-¿]|â€|[\udc80-\udcff]")


class Line(NamedTuple):
    number: int
    text: str
    fault: str | None = None


def _decoded(stream: BinaryIO, encoding: str | None, notice: Notice) -> Iterator[tuple[str, str]]:
    """Blocks of text with their encoding, which is told from the first bytes that are not ASCII."""
    decoder = None
    is_start = True
    while block := stream.read1(1 << 16):  # type: ignore[attr-defined]
        has_zeros, is_start = is_start and b"\0" in block[:_VIEW], False  # As UTF-16 has.
        if not encoding and (has_zeros or not block.isascii()):
            import chardet

            block += stream.readline(_VIEW)  # The block may end inside a character.
            accent = None if has_zeros else _ACCENTED.search(block)
            sample = block[: accent.end() if accent else _VIEW]
            encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
            if not encoding:
                raise SSAEError("This is not a text or Parquet file. Save it as JSON Lines, CSV or Parquet.")
            if encoding == "Windows-1252":
                notice("files read as Windows-1252, since they are not UTF-8")
        if encoding and not decoder:
            decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
        yield decoder.decode(block) if decoder else block.decode(), encoding or "utf-8"


def read_lines(stream: BinaryIO, encoding: str | None, notice: Notice) -> Iterator[Line]:
    """The lines of `stream`, each ending in a plain new line, except perhaps the last.

    A line over the size limit comes in pieces, each with a fault, so that memory stays bounded.
    """
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    number, held, is_piece, found = 1, "", False, "utf-8"
    spare_blanks = MAX_BLANK_LINES

    def line(text: str) -> Line:
        if is_piece or len(text) > MAX_ROW_SIZE + 1:
            return Line(number, text, ROW_TOO_LARGE)
        is_guess = found == "Windows-1252" and not encoding
        if not text.isascii() and (_NOT_WESTERN if is_guess else _STRAY_BYTE).search(text):
            mend = "Save the file as UTF-8, or name its encoding with --text-encoding."
            return Line(number, text, f"The line is not valid {found.upper()}. {mend}")
        return Line(number, text.removeprefix("\ufeff"))  # Files joined with `cat` each bring a mark.

    for block, found in _decoded(stream, encoding, notice):  # noqa: B007  (`line` reads it)
        *ended, rest = newlines.decode(block).split("\n")
        for end in ended:
            text = f"{held}{end}\n"
            spare_blanks += 1 if text.strip(" \t\n,;|") else -1 - len(text) // 100
            if spare_blanks < 0:
                raise SSAEError(f"The file has over {MAX_BLANK_LINES:,} blank lines. Remove them.")
            yield line(text)
            number, held, is_piece = number + 1, "", False
        held += rest
        if len(held) > MAX_ROW_SIZE + 1:
            yield line(held)
            held, is_piece = "", True
    if held:
        yield line(held)
