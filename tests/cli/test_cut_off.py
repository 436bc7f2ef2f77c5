"""Traces that were cut off are counted on their own in every summary."""

import json

import pytest

import ssae
import tiny


@pytest.fixture
def rows(tmp_path):
    """Twelve traces, of which the first three were cut off."""
    path = tmp_path / "rows.jsonl"
    lines = [
        {"question": trace.question, "response": trace.text, "finish_reason": "length" if n < 3 else "stop"}
        for n, trace in enumerate(tiny.TRACES[:12])
    ]
    for line in lines[:3]:
        line["response"] = "First we add 3 and 4. Then we take the"
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def test_encode_counts_them_over_all_shards(cli, rows, trained, tmp_path):
    command = ("encode", rows, "-m", trained, "-o", tmp_path / "codes", "--json", "--shard")
    assert [cli(*command, shard)[1]["cut_off"] for shard in ("0/2", "1/2")] == [2, 1]
    assert ssae.CodeStore(tmp_path / "codes").info.cut_off == 3


def test_run_counts_them(cli, rows, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("ssae.pipeline.write_report", lambda *_: None)
    printed = cli("run", rows, "-m", trained, "-o", tmp_path / "run", "--explain-minutes=0")[1]
    assert "3 of 12 traces" in printed


def test_check_counts_and_marks_them(cli, rows, probed):
    printed = cli("check", rows, "-m", probed, "--limit=4")[1]
    assert printed.count("(cut off)") == 3 and "as far as they go: 3." in printed
    assert "as far as they go: 1." in cli("check", rows, "-m", probed, "--limit=1", "--json")[2]


def test_probe_counts_them(cli, rows, trained, tmp_path):
    quick = ("--targets", "length", "--inputs", "naive", "--probes", "linear")
    assert "no final answer: 3." in cli("probe", rows, "-m", trained, "-o", tmp_path / "probe", *quick)[1]
    assert ssae.Probing.load(tmp_path / "probe").cut_off == 3
