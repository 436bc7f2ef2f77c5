"""A file to its rows. The format is told from the content, and only for prose also from the name."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, BinaryIO

from ssae.errors import SSAEError
from ssae.traces.files.archives import ZIP_MAGIC, zip_rows, zipfile, zstd
from ssae.traces.files.decoding import Line, read_lines
from ssae.traces.files.json_files import json_rows
from ssae.traces.files.plain_text import has_question_heading, headed_rows, unheaded_row
from ssae.traces.files.rows import Notice, Row
from ssae.traces.files.snapshots import File
from ssae.traces.files.tables import HEAD_LINES, has_known_header, table_rows
from ssae.traces.options import ReadOptions

_COMPRESSIONS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip,
    b"BZh": bz2,
    b"\xfd7zXZ\x00": lzma,
    b"\x28\xb5\x2f\xfd": zstd,
}
_DAMAGE = (
    EOFError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    gzip.BadGzipFile,
    zstd.ZstdError,
    zipfile.BadZipFile,
)
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "This is an Excel workbook in the old format, or with a password. Save it as .xlsx.",
    b"version https://git-lfs": "This is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.",
}
_HEAD_SIZE = 1_000_000
_SENTENCE = re.compile(r"\A[^\t]*[.?!:$。？]\s*\Z")
_JSON_START = re.compile(r"\s*+(?:\{|\[\s*+(?:[{\[\]\"]|\Z))")


def file_rows(file: File, options: ReadOptions, notice: Notice) -> Iterator[Row]:
    """The rows of one file. A fault of the whole file raises SSAEError; a row's own fault travels with it."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(file.open())
            for magic, compression in _COMPRESSIONS.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(compression.open(stream))
            head = stream.peek(512)[:512]
            for magic, refusal in _UNREAD.items():
                if head.startswith(magic):
                    raise SSAEError(refusal)
            if head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
                options.report_unused(notice, "rows_field", "text_encoding")
                yield from _arrow_rows(stream, head)
            elif head.startswith(ZIP_MAGIC):
                options.report_unused(notice, "text_encoding")
                yield from zip_rows(stream, options, notice)
            else:
                lines = read_lines(stream, options.text_encoding, notice)
                yield from _text_rows(lines, file.path.suffix.lower(), options, notice)
    except _DAMAGE as error:
        raise _damaged(error) from None
    except OSError as error:
        raise SSAEError(f"The file cannot be read: {error.strerror or error}.") from None


def _damaged(error: Exception) -> SSAEError:
    return SSAEError(f"The file is damaged or cut short ({error}). Copy or download it again.")


def _arrow_rows(stream: BinaryIO, head: bytes) -> Iterator[Row]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        if head.startswith(b"PAR1"):
            # Without a buffer size, a whole row group is read at once, and it may be the whole file.
            file = parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            batches = file.iter_batches(batch_size=64, use_threads=False)
        elif head.startswith(b"ARROW1"):
            table = pa.ipc.open_file(stream)
            batches = map(table.get_batch, range(table.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream)
        records = (record for batch in batches for record in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, record in enumerate(records, 1):
            yield Row(f"row {number}", record)
    except pa.ArrowException as error:
        raise _damaged(error) from None


def _text_rows(lines: Iterator[Line], suffix: str, options: ReadOptions, notice: Notice) -> Iterator[Row]:
    head: list[Line] = []
    size = 0
    for line in lines:
        if head or line.text.strip():
            head.append(line)
            size += len(line.text)
        if len(head) >= HEAD_LINES or (size > _HEAD_SIZE and len(head) > 1):
            break
    filled = [line.text for line in head if line.text.strip()]
    if not filled:
        return
    everything = chain(head, lines)
    # A log line or a comment above JSON is a bad row, not a table's title.
    is_indented_json = any(text.rstrip() in ("{", "[") for text in filled[:2])
    is_json_lines = 2 * sum(text.startswith('{"') for text in filled) >= len(filled)
    is_aug = 2 * sum("||" in text for text in filled) >= len(filled)
    if _JSON_START.match(filled[0]) or is_indented_json or is_json_lines:
        yield from json_rows(filled, everything, options, notice)
        return
    options.report_unused(notice, "rows_field")
    if is_aug and ("||" in filled[0] or "||<<" in filled[-1]):
        yield from (_aug_row(line) for line in everything if line.text.strip())
    elif has_known_header(head, options):
        yield from table_rows(head, everything, options, notice)
    elif has_question_heading(filled[:5]):
        yield from headed_rows(everything, notice)
    elif suffix == ".md" or (suffix == ".txt" and _SENTENCE.search(filled[0])):
        yield unheaded_row(everything, notice)
    else:
        yield from table_rows(head, everything, options, notice)


def _aug_row(line: Line) -> Row:
    """GSM8K-Aug's `question||steps #### answer`."""
    question, bars, solution = line.text.partition("||")
    fault = None if bars else "The line has no || between the question and its steps. Add it."
    return Row(
        f"line {line.number}", {"question": question, "solution": solution.strip()}, line.fault or fault
    )
