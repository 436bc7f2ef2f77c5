import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pytest
from pyarrow import parquet

from ssae.errors import SSAEError
from ssae.traces import read_traces
from ssae.traces.files import decoding

ROWS = [
    {"question": "Zoë’s café; 2, or 3?", "response": 'Say "two".\nIt is 2.', "gold": "2"},
    {"question": "And 1 + 2?", "response": "It is 3.", "gold": "4"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(delimiter=",", header=tuple(ROWS[0]), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def arrow(write):
    sink = io.BytesIO()
    write(pa.Table.from_pylist(ROWS), sink)
    return sink.getvalue()


def arrow_stream(rows, sink):
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)


FILES = {
    "lines with blanks and CRLF": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode(),
    "utf-16": LINES.encode("utf-16"),
    "utf-32": LINES.encode("utf-32"),
    "array on one line": json.dumps(ROWS).encode(),
    "array with a row per line": ("[" + ",\n".join(map(json.dumps, ROWS)) + "]").encode(),
    "wrapped": json.dumps({"task": "sums", "samples": ROWS}).encode(),
    "wrapped and indented": json.dumps({"info": {"v": 1}, "data": ROWS}, indent=2).encode("utf-8-sig"),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "keyed by id": json.dumps(dict(enumerate(ROWS))).encode(),
    "by column": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}).encode(),
    "pandas": json.dumps({key: dict(enumerate(row[key] for row in ROWS)) for key in ROWS[0]}).encode(),
    "csv": table().encode(),
    "csv pasted from a chat": f"```csv\n{table()}```\n".encode(),
    "lines pasted from a chat": f"```jsonl\n{LINES}```\n".encode(),
    "array pasted from a chat": f"```json\n{json.dumps(ROWS, indent=1)}\n```".encode(),
    "excel unicode text": table("\t").encode("utf-16"),
    "excel": (
        "sep=;\nQuestion bank;;\n;;\n" + table(";", (" QUESTION", "Response ", "Gold")) + ";;\n"
    ).encode("utf-8-sig"),
    "gzip": gzip.compress(LINES.encode()),
    "gzip csv": gzip.compress(table().encode("utf-8-sig")),
    "bzip2": bz2.compress(LINES.encode()),
    "xz": lzma.compress(LINES.encode()),
    "parquet": arrow(parquet.write_table),
    "arrow": arrow(arrow_stream),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "misleading.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("kind", FILES)
def test_every_container_reads_the_same_whatever_its_name(kind, saved, read):
    assert read_traces(saved(FILES[kind])) == read(*ROWS)


def test_gsm8k_aug_lines(saved):
    first, second = read_traces(
        saved("Is it 3, or 4?||<<1+2=3>> <<3*2=6>> #### 6\nAnd now?||<<2/.5=4>> #### 4\n")
    )
    assert ([step.text for step in first.steps], first.gold, second.question) == (
        ["1+2=3", "3*2=6"],
        "6",
        "And now?",
    )


def test_lists_in_a_table_are_read_but_an_interval_stays_text(saved):
    row = {"question": "Where?", "steps": ["It's here.", "Done."], "labels": [True, False], "gold": "[0, 1]"}
    (trace,) = read_traces(saved(table(header=tuple(row), rows=[row])))
    assert [(step.text, step.label) for step in trace.steps] == [("It's here.", True), ("Done.", False)]
    assert trace.gold == "[0, 1]"


def test_a_spreadsheet_s_numbers_and_errors(saved, warnings_of):
    path = saved("question;response;gold\nHalf of 7?;It is 3.5.;3,5\nAnd 1/0?;It is 0.;#DIV/0!\n")
    assert [trace.correct for trace in read_traces(path)] == [True, None]
    assert "decimal comma" in warnings_of(path) and "without a gold answer: 1" in warnings_of(path)


@pytest.mark.parametrize(
    ("question", "encoding"),
    [("Ile jabłek?", "cp1250"), ("3 × 4 €?", "cp1252"), ("有几个苹果", "gbk"), ("Why?", "utf-16-be")],
)
@pytest.mark.parametrize("plain_rows", [0, 100])
def test_another_encoding_is_named_not_guessed(question, encoding, plain_rows, saved):
    text = "question,gold\n" + ("Why" * 33 + "?,1\n") * plain_rows + f"{question},2\n"
    path = saved(text.encode(encoding))
    with pytest.raises(SSAEError, match="--text-encoding"):
        read_traces(path)
    assert read_traces(path, text_encoding=encoding)[-1].question == question


def test_a_stray_zero_byte_does_not_make_text_binary(saved):
    assert read_traces(saved("question,gold\nWhy\0 so?,1\n"))[0].question == "Why\0 so?"


def test_a_byte_order_mark_outranks_the_named_encoding(saved, read):
    assert read_traces(saved(LINES.encode("utf-8-sig")), text_encoding="cp1252") == read(*ROWS)


def test_one_of_several_lists_is_chosen_by_flag(saved):
    path = saved(json.dumps({"train": ROWS, "test": ROWS[:1]}))
    with pytest.raises(SSAEError, match=r"'train', 'test'.*--rows-field"):
        read_traces(path)
    assert len(read_traces(path, rows_field="test")) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("[]", "is empty"),
        ("question,solution\n", "is empty"),
        (LINES + '{"question": "cut\n', "line 3: This is not valid JSON"),
        ('{"question": \n' + LINES, "line 1: This is not valid JSON"),
        ("loading model...\n" + LINES, "line 1: This is not valid JSON"),
        ("// rows\n" + json.dumps(ROWS, indent=1), "line 1: This is not valid JSON"),
        ("question,solution\n,It is 3.\n", "'question' holds no text"),
        (LINES + "[1]", "line 3: The row is not a JSON object"),
        (LINES + '{"question": "a", "question": "b"}\n', "line 3: .* appears twice"),
        (LINES + "[" * 100_000, "line 3: .*nested too deeply"),
        (LINES.encode() + b'{"question": "\xff"}\n', "line 3: The line is not valid UTF-8"),
        (json.dumps(ROWS, indent=1)[:-20], "line 9: This is not valid JSON"),
        (json.dumps([ROWS[0], 7], indent=1), r"row 2: The row is not a JSON object"),
        (table() + "Why, then?,It is 3.,3\n", "line 5: The row has 4 cells"),
        (table() + 'Why?,"It is 3.,3\n', "line 5: The row's quotes do not match"),
        ("question,solution,Solution\na,b,c\n", "several columns"),
        ("question,steps\nWhy?,['One.' 'Two.']\n", "line 2: .*NumPy"),
        ("Just some words.\nAnd more of them.\n", "has no header row"),
        (FILES["gzip"][:-12], "damaged or cut short"),
        (FILES["parquet"][:-12], "damaged or cut short"),
        (b"PK\x03\x04rest", "damaged or cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "not Parquet or UTF-8 text"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_file_is_named_with_its_line_and_cause(content, message, saved):
    with pytest.raises(SSAEError, match=f"misleading.csv.*{message}"):
        read_traces(saved(content))


def test_an_oversized_line_is_one_bad_row(saved, monkeypatch, warnings_of):
    monkeypatch.setattr(decoding, "MAX_ROW_SIZE", 200)
    path = saved(LINES + json.dumps({"question": "x" * 1000}) + "\n" + LINES + "oops\n")
    told = warnings_of(path, skip_bad_rows=True)
    assert "line 3: The row has more than" in told and "line 6: This is not" in told and "2 of 6" in told


def test_lines_are_streamed(saved):
    damaged_at_the_end = gzip.compress(LINES.encode() * 2000)[:-12]
    assert len(read_traces(saved(damaged_at_the_end), limit=3)) == 3


@pytest.mark.parametrize("blank", [b"\n", b",,\r\n", b" " * 999 + b"\n"], ids=["empty", "commas", "spaces"])
def test_endless_blank_lines_are_refused_even_if_bad_rows_are_skipped(blank, saved, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BLANK_LINES", 1000)
    with pytest.raises(SSAEError, match="over 1,000 blank lines"):
        read_traces(saved(gzip.compress(LINES.encode() + blank * 2000)), skip_bad_rows=True)
    assert len(read_traces(saved(LINES.replace("\n", "\n\n") * 600))) == 1200


def test_a_half_written_last_line_is_left_out_with_a_warning(saved, warnings_of):
    path = saved(LINES.encode() + '{"question": "café'.encode()[:-1])
    assert len(read_traces(path)) == 2 and "Half-written last lines" in warnings_of(path)


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [("csv", "rows_field", "data"), ("gzip", "rows_field", "data"), ("parquet", "text_encoding", "gbk")],
)
def test_an_option_that_a_file_has_no_use_for_is_reported(kind, option, value, saved, warnings_of):
    assert f"--{option.replace('_', '-')} has no effect" in warnings_of(saved(FILES[kind]), **{option: value})
