import json

import openpyxl
import pytest

from ssae.errors import SSAEError
from ssae.traces import read_traces
from ssae.traces.files.archives import zipfile, zstd

ROW = {"question": "Q?", "response": "One, then two.\nIt is 2.", "gold": 2}


def zipped(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return path


def test_each_file_in_an_archive_has_its_own_layout(tmp_path):
    members = {
        "run/a.jsonl.zst": zstd.compress(json.dumps(ROW).encode()),
        "run/b.csv": "problem,solution\nP?,It is 3.\n",
        "run/README.md": "Notes.",
        "__MACOSX/run/._b.csv": b"\0\5",
    }
    traces = read_traces(zipped(tmp_path / "results.zip", members))
    assert [(trace.id, trace.answer) for trace in traces] == [("a.jsonl.zst:0", "2"), ("b.csv:0", "3")]
    with pytest.raises(SSAEError, match=r"bad\.zip.a\.jsonl, line 2"):
        read_traces(zipped(tmp_path / "bad.zip", {"a.jsonl": json.dumps(ROW) + "\noops\n"}))


@pytest.mark.parametrize("header", ["header.json", "_journal/start.json"])
def test_an_inspect_log_is_read_in_order_with_its_model_task_and_scores(header, tmp_path):
    def sample(number, epoch, reason):
        messages = [{"role": "user", "content": "Pick: Q?"}, {"role": "assistant", "content": "ANSWER: B"}]
        row = {"id": number, "epoch": epoch, "input": "Q?", "choices": ["x", "y"], "target": ["B"]}
        output = {"choices": [{"message": messages[1], "stop_reason": reason}]}
        return row | {
            "messages": messages,
            "output": output,
            "scores": {"choice": {"value": "C"}},
            "events": [{}],
        }

    runs = ((10, 1, "max_tokens"), (2, 2, "stop"), (2, 1, "stop"))
    members = {f"samples/{run[0]}_epoch_{run[1]}.json": sample(*run) for run in runs}
    members[header] = {"eval": {"task": "t", "model": "m"}}
    zipped(tmp_path / "log.eval", members, zipfile.ZIP_ZSTANDARD)
    traces = read_traces(tmp_path)
    assert [(trace.id, trace.correct) for trace in traces] == [("2", True), ("2/2", True), ("10", None)]
    assert traces[0].metadata.items() >= {"model": "m", "task": "t", "score": "C", "epoch": 1}.items()
    assert "events" not in traces[0].metadata


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_s_numbers_stay_numbers(tmp_path, read):
    row = ROW | {"reward": 0.5, "passed": True, "note": " spaced "}
    (trace,) = read_traces(workbook(tmp_path / "a.xlsx", Data=[list(row), list(row.values())]))
    assert trace.metadata == {"reward": 0.5, "passed": True, "note": "spaced"}


def test_a_workbook_s_table_is_found_below_titles_and_among_other_sheets(tmp_path, read):
    table = [["Results"], [], list(ROW), list(ROW.values()), []]
    assert read_traces(workbook(tmp_path / "a.xlsx", Notes=[["Hello"]], Data=table)) == read(ROW)
    both = workbook(tmp_path / "b.xlsx", One=table, Two=[*table, list(ROW.values())])
    with pytest.raises(SSAEError, match=r"'One', 'Two'.*--rows-field"):
        read_traces(both)
    assert len(read_traces(both, rows_field="Two")) == 2
