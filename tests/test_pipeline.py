import errno
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM

import ssae
import tiny
from guards.behaviour import copy_of_sample
from pages import data_of
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.files import write_text

STAGES = (
    "model/model.safetensors",
    "codes/part-00000.parquet",
    "evaluation.json",
    "explanation/explanation.json",
    "report.html",
)


def run(folder, traces=tiny.TRACES, **settings):
    summary = ssae.run(
        traces, folder, **{"backbone": tiny.backbone(), "explain_minutes": 0} | tiny.TRAINING | settings
    )
    return summary, [(folder / name).stat().st_mtime_ns for name in STAGES]


def redone(before, after):
    return [name.split("/")[0] for name, old, new in zip(STAGES, before, after, strict=True) if old != new]


def test_finished_stages_are_skipped_and_changed_ones_redone_with_nothing_lost(tmp_path):
    folder = tmp_path / "run"
    summary, first = run(folder)
    assert summary.evaluated_on == "the validation questions"
    assert summary.evaluation.steps == summary.training["validation_steps"]
    assert ssae.Discovery.read(folder / "discoveries/new.json").data == summary.codes.data
    noted = (folder / "run.json").stat().st_mtime_ns
    assert run(folder) == (summary, first)
    assert (folder / "run.json").stat().st_mtime_ns == noted  # So a finished run may be read-only.

    renamed = [ssae.Trace(f"new {trace.id}", trace.question, trace.steps) for trace in tiny.TRACES]
    _, second = run(folder, renamed)
    assert redone(first, second) == ["codes", "explanation", "report.html"]

    _, third = run(folder, renamed, l1_target=3)
    assert len(redone(second, third)) == 5
    assert ssae.SSAE.from_pretrained(folder / "replaced/model-1").identity() == summary.codes.model
    assert ssae.CodeStore(folder / "replaced/codes-1").info == summary.codes


def test_a_larger_budget_takes_the_search_for_patterns_further(trained, tmp_path):
    summaries = [ssae.run(tiny.TRACES[:2], tmp_path, model=trained, explain_minutes=m) for m in (0, 1, 0)]
    assert summaries[0].explanation.unsearched > 0 == summaries[1].explanation.unsearched
    assert summaries[2] == summaries[1]
    assert not list(tmp_path.glob("explanation/codes*"))


@pytest.mark.draws
def test_a_given_model_is_used_as_it_is_with_its_checker(probed, tmp_path):
    summary = ssae.run(tiny.TRACES[:1], tmp_path, model=probed, evaluate=True)
    assert summary.evaluation.steps == len(tiny.TRACES[0].steps)
    assert summary.evaluated_on == "the given data"
    assert ssae.SSAE.from_pretrained(tmp_path).identity() == summary.codes.model
    copied = ssae.Probing.load(tmp_path)
    assert copied.tables == ssae.Probing.load(probed).tables
    assert copied.scored_on == "the data that the model came with"
    with pytest.raises(ssae.SSAEError, match="--epochs applies to training"):
        ssae.run(tiny.TRACES, tmp_path, model=probed, epochs=2)


def test_a_given_model_reads_each_trace_once_and_the_rest_waits_for_a_request(
    with_head, tmp_path, backbone_reads, monkeypatch
):
    monkeypatch.setattr("ssae.pipeline._LEAST_QUESTIONS_TO_PROBE", 1)
    with monkeypatch.context() as patches:
        patches.setattr(ssae.SSAE, "decode", None)
        summary = ssae.run(tiny.TRACES[:4], tmp_path, model=with_head, cache=False)
        assert backbone_reads == [True] * 4
        assert summary.evaluation is None and not (tmp_path / "probe").exists()
        shown = data_of(tmp_path / "report.html")
        assert shown["evaluation"] is None and shown["probing"] is None

        monkeypatch.setattr("ssae.pipeline.write_report", lambda *_: None)
        assert ssae.run(tiny.TRACES[:6], tmp_path, model=with_head, cache=False).codes.traces == 6
        assert backbone_reads == [True] * 6 and not list(tmp_path.glob("replaced/codes*"))
    evaluation = ssae.run(tiny.TRACES[:6], tmp_path, model=with_head, evaluate=True).evaluation
    assert ssae.run(tiny.TRACES[:6], tmp_path, model=with_head).evaluation == evaluation is not None
    assert ssae.run(tiny.TRACES[:7], tmp_path, model=with_head).evaluation is None


def test_a_run_probes_and_votes_and_keeps_a_probe_that_the_user_made(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("ssae.pipeline._LEAST_QUESTIONS_TO_PROBE", 1)
    monkeypatch.setattr("ssae.pipeline.write_report", lambda *_: None)
    quick = {"targets": ("correctness",), "inputs": ("code",)}
    monkeypatch.setattr("ssae.pipeline.ProbeConfig", partial(ProbeConfig, **quick))
    traces = tiny.sums(20, wrong_share=0) + tiny.sums(20, wrong_share=1)

    def probed_steps(steps):
        ssae.run(traces, tmp_path, model=trained, explain_minutes=0, probe_steps=steps)
        return ssae.Probing.load(tmp_path).settings["max_steps"]

    assert [probed_steps(steps) for steps in (200, 200, 300, None)] == [200, 200, 300, 300]
    assert sorted(path.name for path in tmp_path.glob("replaced/*")) == ["probe-1", "voting-1"]
    assert len(ssae.Voting.load(tmp_path)) == 20
    ssae.probe(traces, tmp_path, probes=["linear"], max_steps=400, **quick)
    assert probed_steps(200) == 400


def test_a_folder_may_change_between_a_given_and_a_trained_model(trained, tmp_path):
    folder, traces = tmp_path / "run", tiny.TRACES[:3]
    given = ssae.run(traces, folder, model=trained)
    assert ssae.run(traces, folder, model=trained) == ssae.run(traces, folder, model=folder) == given
    assert not (folder / "replaced").exists()
    fresh, _ = run(folder, traces)
    assert ssae.SSAE.from_pretrained(folder).identity() == fresh.codes.model != given.codes.model
    with pytest.raises(ssae.SSAEError, match="lies in the output folder"):
        ssae.run(traces, folder, init=folder)


def test_a_models_labels_carry_over_to_other_traces_with_their_rates(trained, data, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    ssae.run(data, first, model=trained, limit=10, explain_minutes=0.01)
    ssae.run(tiny.sums(3), second, model=first)
    known, carried = map(ssae.Explanation.load, (first, second))
    assert [(feature.label, feature.patterns, feature.score) for feature in carried] == [
        (feature.label, feature.patterns, feature.score) for feature in known
    ]
    rates = (ssae.CodeStore(second).matrix() > 0).mean(0)
    live = [feature for feature in carried if not feature.dead]
    assert [feature.rate for feature in live] == pytest.approx([rates[feature.number] for feature in live])
    for feature in live:  # A concept's examples are its strong steps, so it may have none.
        rate = feature.concept.strong_rate if feature.concept else feature.rate
        assert feature.examples or feature.concept
        assert any(example.trace_id.isdigit() for example in feature.examples[:1]) == (rate > 0)
    ssae.run(tiny.sums(3), second, model=first)
    assert not (second / "replaced").exists() and ssae.Explanation.load(second) == carried


def test_a_run_whose_every_write_fails_once_ends_whole(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("ssae.pipeline._LEAST_QUESTIONS_TO_PROBE", 1)
    monkeypatch.setattr("ssae.pipeline.write_report", lambda _, path, __: write_text(path, "report"))
    monkeypatch.setattr(
        "ssae.pipeline.ProbeConfig", partial(ProbeConfig, targets=("correctness",), inputs=("naive",))
    )
    traces, model = (
        tiny.sums(8, wrong_share=0) + tiny.sums(8, wrong_share=1),
        ssae.SSAE.from_pretrained(trained),
    )
    stopped_at, rename = set(), Path.replace

    def failing_once(draft, path):
        place = (path.name, path.name == "run.json" and draft.read_text())
        if ".unfinished" not in str(path) and place not in stopped_at:
            stopped_at.add(place)
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(draft, path)

    monkeypatch.setattr(Path, "replace", failing_once)
    for _ in range(30):
        with suppress(OSError):
            ssae.run(traces, tmp_path, model=model, explain_minutes=0, probe_steps=100)
            break
    names = {path.name for path in tmp_path.rglob("*")}
    assert {name for name, _ in stopped_at} <= names
    assert {"taxonomy.svg", "checker.json", "probes.svg", "accuracy.svg", "report.html"} <= names
    monkeypatch.setattr(Path, "replace", rename)
    ssae.run(traces, tmp_path, model=model, explain_minutes=0, probe_steps=200)
    assert ssae.Probing.load(tmp_path).settings["max_steps"] == 200  # The run knows the probes for its own.


def test_bad_input_leaves_no_folder(tmp_path):
    with pytest.raises(ssae.SSAEError, match="no model at"):
        ssae.run(tiny.TRACES, tmp_path / "run", model=tmp_path / "nowhere")
    assert not (tmp_path / "run").exists()


def test_a_released_run_on_cut_off_traces_is_redone_and_loses_nothing(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("ssae.pipeline.write_report", lambda *_: None)
    sample = copy_of_sample(tmp_path)
    folder, (first, *others) = sample / "frozen", ssae.read_traces(sample / "data.jsonl")
    before = {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    traces = [replace(first, cut_off=True, answer=None, correct=None), *others]
    settings = {"backbone": sample / "backbone", "width": 4, "explain_minutes": 0} | tiny.SAMPLE_TRAINING
    for _ in range(2):
        ssae.run(traces, folder, **settings)
    assert "loaded already" not in caplog.text
    assert sorted(path.name for path in folder.glob("replaced/*")) == ["codes-1", "explanation-1"]
    after = {file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    assert {name.name for name, content in before.items() if content not in after} <= {"run.json"}


def test_a_run_takes_a_backbone_that_is_loaded_already(tmp_path):
    loaded, passes = AutoModelForCausalLM.from_pretrained(tiny.backbone()), []
    loaded.model.layers[0].register_forward_hook(lambda *_: passes.append(True))
    settings = {"backbone": loaded, "explain_minutes": 0, "cache": False}
    first = ssae.run(tiny.TRACES[:3], tmp_path / "first", **settings | tiny.TRAINING)
    assert passes
    passes.clear()
    second = ssae.run(
        tiny.TRACES[:3], tmp_path / "second", model=tmp_path / "first", evaluate=True, **settings
    )
    assert passes
    assert second.evaluation.nll == pytest.approx(first.evaluation.nll, rel=1e-3)
