"""A file to its rows. The format is told from the content, and only for prose also from the name."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, dropwhile
from typing import Any, BinaryIO

from ssae.errors import SSAEError
from ssae.traces.files.archives import ZIP_MAGIC, zip_rows, zipfile, zstd
from ssae.traces.files.decoding import Line, read_lines
from ssae.traces.files.json_files import json_rows
from ssae.traces.files.plain_text import has_question_heading, headed_rows, unheaded_row
from ssae.traces.files.rows import Notice, Row
from ssae.traces.files.snapshots import File
from ssae.traces.files.tables import HEAD_LINES, csv_header, csv_rows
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
_FENCE = re.compile(r"```\w*\s*")
_JSON_LINE = re.compile(r'\{"|[{[]\s*\Z')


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
                lines = read_lines(stream, options.text_encoding)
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
    for line in dropwhile(lambda line: not line.text.strip(), lines):
        head.append(line)
        size += len(line.text)
        if len(head) >= HEAD_LINES or (size > _HEAD_SIZE and len(head) > 1):
            break
    filled = [line.text for line in head if line.text.strip()]
    if not filled:
        return iter(())
    lines = chain(head, lines)
    if _FENCE.fullmatch(filled[0]) and filled[1:] and _JSON_START.match(filled[1]):  # Pasted from a chat.
        filled = [text for text in filled if not _FENCE.fullmatch(text)]
        lines = (line for line in lines if not _FENCE.fullmatch(line.text))
    if _JSON_START.match(filled[0]):
        return json_rows(filled, lines, options, notice)
    options.report_unused(notice, "rows_field")
    is_aug = 2 * sum("||" in text for text in filled) >= len(filled)
    if is_aug and ("||" in filled[0] or "||<<" in filled[-1]):
        return (_aug_row(line) for line in lines if line.text.strip())
    header = csv_header(head, options)
    if header and header.is_known:
        return csv_rows(header, lines, notice)
    if has_question_heading(filled[:5]):
        return headed_rows(lines, notice)
    # A log line or a comment above JSON is a bad row, and not a question or a table's title.
    if suffix != ".md" and any(map(_JSON_LINE.match, [*filled[:2], filled[-1]])):
        return json_rows(filled, lines, options, notice)
    if suffix == ".md" or (suffix == ".txt" and _SENTENCE.search(filled[0])):
        return iter([unheaded_row(lines, notice)])
    if not header:
        raise SSAEError(
            head[0].fault
            or "The file is not JSON, Parquet or `question||steps` lines, and has no header row. "
            "If it is a table, put column names such as question,solution on its first line."
        )
    return csv_rows(header, lines, notice)


def _aug_row(line: Line) -> Row:
    """GSM8K-Aug's `question||steps #### answer`."""
    question, bars, solution = line.text.partition("||")
    fault = None if bars else "The line has no || between the question and its steps. Add it."
    return Row(
        f"line {line.number}", {"question": question, "solution": solution.strip()}, line.fault or fault
    )
