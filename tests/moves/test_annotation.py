import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ssae
import tiny
from ssae import SSAE, Step, Trace, bundled
from ssae.cli.main import main


def lines(capsys, *args):
    assert main(["annotate", *map(str, args), "--json"]) == 0
    return list(map(json.loads, capsys.readouterr().out.splitlines()))


def test_json_has_a_line_for_each_trace_and_an_entry_for_each_step(thinker, data, capsys, monkeypatch):
    monkeypatch.setitem(bundled.MODELS, "think-small", thinker)
    monkeypatch.setattr(bundled, "THINKING_MODEL", thinker)
    model = SSAE.from_pretrained(thinker)
    group, traces = model.groups["behaviour"], list(ssae.read_traces(data, limit=3))
    for line, encoded in zip(lines(capsys, data, "--limit", 3), model.encode(traces), strict=True):
        assert line.pop("id") == encoded.trace.id
        assert {len(entries) for entries in line.values()} == {len(encoded.trace.steps)}
        assert {type(flag) for flag in line["doubt"] + line["backtrack"]} == {bool}
        activations = (encoded.codes * encoded.norms[:, None]).numpy()
        for row, features, values in zip(
            activations, line["behaviours"], line["behaviour_values"], strict=True
        ):
            assert sorted(features) == [number for number in group if row[number] > 0]
            assert values == sorted(values, reverse=True)
            np.testing.assert_allclose(values, row[features], rtol=1e-4)
        assert any(line["behaviours"])


def test_only_the_lower_layers_are_loaded(thinker):
    model = SSAE.from_pretrained(thinker)
    table = ssae.annotate([*tiny.TRACES[:2], Trace("gap", "Why?", (Step(""),))], model).to_pandas()
    assert "lm" not in vars(model.backbone)
    assert len(table) == 1 + sum(len(trace.steps) for trace in tiny.TRACES[:2])
    assert list(table["move"].isna()) == list(table["p_plan"].isna()) == list(table["trace_id"] == "gap")
    assert list(table["doubt"]) == list(table["p_doubt"] >= 0.6)


def test_a_store_resumes_and_then_needs_neither_the_model_nor_torch(thinker, data, tmp_path, capsys):
    model, out = shutil.copytree(thinker, tmp_path / "model"), tmp_path / "codes"
    first = lines(capsys, data, "-m", model, "-o", out)
    written = [path.stat().st_mtime_ns for path in out.glob("*.parquet")]
    assert lines(capsys, data, "-m", model, "-o", out) == first
    assert [path.stat().st_mtime_ns for path in out.glob("*.parquet")] == written
    shutil.rmtree(model)
    program = f"import sys, ssae; print(ssae.annotate({str(out)!r})[0].moves, 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout == f"{tuple(first[0]['moves'])} False\n"


def test_a_terminal_shows_moves_as_words_and_text_as_text(thinker, labelled, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    data = labelled([{"question": "Why?", "steps": ["[bold]Wait\x1b[2J", "So 3."]}])
    found = ssae.annotate(data, thinker)
    _, shown, _ = cli("annotate", data, "-m", thinker)
    row = next(line for line in shown.splitlines() if "Wait" in line)
    assert row.split()[: 2 + len(found[0].marks[0])] == [
        "0",
        found[0].moves[0],
        *(f"+{m}" for m in found[0].marks[0]),
    ]
    assert "[bold]Wait\\x1b[2J" in row and f"[feature {found[0].behaviours[0][0]}]" in row


def test_behaviours_have_the_names_of_the_models_explanation(thinker, tmp_path):
    model = shutil.copytree(thinker, tmp_path / "model")
    explanation = ssae.explain(tiny.TRACES, model)
    table = ssae.annotate(tiny.TRACES[:2], model).to_pandas()
    active = table[table["behaviours"].map(bool)]
    assert len(active)
    assert list(active["behaviour"]) == [explanation[found[0]].label for found in active["behaviours"]]


def test_a_store_without_moves_is_no_output_folder(thinker, trained, tmp_path):
    ssae.encode(tiny.TRACES[:1], trained, tmp_path / "codes")
    with pytest.raises(ssae.SSAEError, match="without moves"):
        ssae.annotate(tiny.TRACES[:1], thinker, tmp_path / "codes")


def test_a_head_for_other_weights_is_not_used(thinker, tmp_path):
    tiny.model().save_pretrained(tmp_path / "other")
    shutil.copytree(thinker / "moves", tmp_path / "other" / "moves")
    with pytest.raises(ssae.SSAEError, match="no head"):
        ssae.annotate(tiny.TRACES[:1], tmp_path / "other")


def test_a_run_follows_its_models_head_and_suggests_think_small(with_head, tmp_path, monkeypatch, caplog):
    model = shutil.copytree(with_head, tmp_path / "model")
    monkeypatch.setattr(bundled, "MODEL", model)

    def run(traces):
        caplog.clear()
        ssae.run(traces, tmp_path / "run", model=model, explain_minutes=0)
        return "think-small fits them better" in caplog.text

    traces = tiny.TRACES[:3]
    assert not run(traces)
    tiny.add_head(model, moves=("a", "b"))
    assert run([replace(t, steps=tuple(replace(step, thinking=True) for step in t.steps)) for t in traces])
    assert ssae.annotate(tmp_path / "run").names.moves == ("a", "b")
    assert "named again" not in caplog.text


def test_a_run_prints_the_share_of_each_move(thinker, labelled, cli, tmp_path):
    _, shown, _ = cli("run", labelled(3), "-m", thinker, "-o", tmp_path / "run", "--explain-minutes", 0)
    shares = ssae.annotate(tmp_path / "run").to_pandas().move.value_counts(normalize=True)
    printed = [line.split() for line in shown.splitlines() if line.endswith("%")]
    assert sorted(printed) == sorted([move, f"{share:.0%}"] for move, share in shares.items())


def test_a_head_of_version_1_gives_what_it_gave(tmp_path):
    samples = Path(__file__).parents[1] / "samples"
    model = shutil.copytree(samples / "dad9b7b" / "frozen" / "model", tmp_path / "model")
    shutil.copytree(samples / "before-f09910a/move-head-v1", model / "moves")
    trace = ssae.make_trace("What is 2 + 3?", "We add 2 + 3.\nSo 2 + 3 = 5.\nWait, is 2 + 3 = 5?")
    table = ssae.annotate(
        [trace], model, backbone=samples / "dad9b7b" / "backbone", dtype="float32"
    ).to_pandas()
    expected = [[0.9281, 0.5658], [0.9141, 0.4319], [0.9129, 0.5973]]
    np.testing.assert_allclose(table[["p_plan", "p_doubt"]], expected, atol=2e-3)
