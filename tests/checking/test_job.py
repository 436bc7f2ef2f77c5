import json
import shutil
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import ssae
import tiny
from ssae.checking.checker import regression
from ssae.checking.checker.checker import require_checker
from ssae.checking.probes.views import Views
from ssae.checking.steps.readings import ReadSteps, TraceReading
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import question_fold
from ssae.traces.planted import write_planted

QUICK = {"inputs": ["naive", "code"], "probes": ["linear"]}


def figures(table):
    return {row.input: row.metrics[table.headline].value for row in table.rows}


@pytest.mark.draws
def test_every_input_is_probed_and_a_winning_baseline_is_named(trained, data, tmp_path, cli):
    write_planted(test := tmp_path / "test.jsonl", 20, seed=1)
    args = ["--test", test, "--targets", "length", "first_token", "kind", "--probes", "linear"]
    status, out, _ = cli("probe", data, "-m", trained, "-o", tmp_path / "out", *args)
    length, first, kind = ssae.Probing.load(tmp_path / "out").tables
    assert status == 0
    assert [len(table.rows) for table in (length, first, kind)] == [9, 10, 10]
    assert figures(length)["words"] < 0.6 * figures(length)["naive"] < figures(length)["code_shuffled"]
    assert figures(first)["words"] < 0.85 * figures(first)["naive"]
    assert figures(kind)["code"] > 2 * figures(kind)["code_shuffled"]
    assert "words" in [row.input for row in kind.better_than_code()]
    assert "Better than the code: " in out
    assert kind.labels == "the column kind"
    assert (tmp_path / "out/probes.svg").read_text().count("is better") >= 3


def test_each_source_of_labels_gets_its_own_table(trained, tmp_path, server):
    def answer(body):  # It cannot tell if a step has a 1, and calls it wrong if it has a 2.
        step = body["messages"][0]["content"].split("Next step: ")[1]
        return server.says("Hard to say" if "1" in step else "No." if "2" in step else "Yes")

    server.answer = answer
    sources = ["data", "arithmetic", "answer", "corruptions", "judge"]
    settings = QUICK | {"llm": "mock", "llm_url": server.url, "judge_steps": 60, "labels": sources}
    found = ssae.probe(
        tiny.TRACES[:24], trained, tmp_path / "out", targets=["correctness", "logicality"], **settings
    )
    steps = [step for trace in tiny.TRACES[:24] for step in trace.steps]
    assert len({table.labels for table in found.tables[:5]}) == 5
    assert found.tables[0].steps == sum(step.label is not None for step in steps)
    assert found.tables[2].steps == len(steps)
    assert found.tables[4].labels == found.tables[5].labels == "model-labelled by mock"
    assert found.agreement.steps == found.tables[4].steps < 60 == len(server.bodies) / 2
    assert {figures(table)["naive"] for table in found.tables} == {0.5}


def test_the_papers_label_is_whether_the_reconstruction_ends_in_the_same_number(
    trained, tmp_path, monkeypatch
):
    def decode(self, contexts, codes, max_tokens):  # Exact at even places, and far off at odd ones.
        steps = ((texts[c.question][len(c.steps)], len(c.steps)) for c in contexts)
        return [f"{text} 98765" if number % 2 else text for text, number in steps]

    texts = {trace.question: [step.text for step in trace.steps] for trace in tiny.TRACES}
    monkeypatch.setattr(ssae.SSAE, "decode", decode)
    (table,) = ssae.probe(tiny.TRACES, trained, tmp_path / "out", targets=["reconstructed"], **QUICK).tables
    places = [n for steps in texts.values() for n, text in enumerate(steps) if any(map(str.isdigit, text))]
    assert table.steps == len(places)
    assert table.rows[0].metrics["accuracy"].value == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("count", "deciding"), [(80, 80), (10, 40)])
def test_added_traces_are_not_scored_and_set_the_threshold_only_if_the_data_is_too_small(
    trained, tmp_path, monkeypatch, count, deciding
):
    sizes = []
    monkeypatch.setattr(regression, "best_threshold", lambda found, _: sizes.append(len(found)) or 0.0)
    traces = tiny.sums(count + 30)
    settings = QUICK | {"targets": ["correctness"], "also_train": traces[count:]}
    errors = ssae.probe(traces[:count], trained, tmp_path / "out", **settings).checkers[-1].first_errors
    assert errors.wrong + errors.right == count
    assert max(sizes) == deciding


def test_the_checker_finds_planted_slips_and_says_why(probed, tmp_path, cli):
    traces = tiny.sums(30, seed=2)
    results = ssae.check([*traces, ssae.Trace("empty", "Why?", ())], probed)
    assert ssae.first_errors(results).f1.value > 80
    assert (results[-1].step_scores, results[-1].first_error) == ((), -1)
    found = next(r for r in results if r.first_error >= 0 and r.steps[r.first_error].false_calculations)
    assert found.steps[found.first_error].signals[0].label == "false calculation"
    scores = [
        score for r in results for score, s in zip(r.step_scores, r.trace.steps, strict=True) if s.label
    ]
    assert np.mean(scores) > 0.85 > 0.5 > found.step_scores[found.first_error]

    row = {"question": "[red]Q\x1b[2J", "steps": ["[/b] So 3 * 4 = 13", "So 13."]}
    (path := tmp_path / "one.jsonl").write_text(json.dumps(row))
    assert set(cli("check", path, "-m", probed, "--json")[1]) >= {"id", "step_scores", "first_error"}
    out = cli("check", path, "-m", probed)[1]
    assert all(text in out for text in ("[red]Q\\x1b[2J", "[/b] So 3 * 4 = 13", "3 × 4 is 12, not 13"))


def test_final_answers_alone_teach_the_checker_which_step_is_wrong(trained, tmp_path):
    found = ssae.probe(tiny.sums(60), trained, tmp_path, targets=["correctness"], labels=["answer"], **QUICK)
    assert found.checkers[-1].auroc.value > 0.9
    assert found.checkers[-1].first_errors is None
    assert ssae.first_errors(ssae.check(tiny.sums(30, seed=2), trained, probe=tmp_path)).f1.value > 70


def test_check_repeats_the_cross_fitted_figure_on_the_training_data(probed):
    results = ssae.check(tiny.sums(60), probed)
    scores = {score.input: score for score in ssae.Probing.load(probed).checkers}
    assert ssae.first_errors(results) == scores["code and signals"].first_errors
    assert scores["naive"].auroc.value == 0.5 < scores["signals"].auroc.low


def test_a_questions_probe_owes_nothing_to_the_labels_of_its_fold(probed, tmp_path):
    def flipped(trace):
        steps = tuple(replace(step, label=step.label is False) for step in trace.steps)
        return replace(trace, steps=steps) if question_fold(trace.question) == 0 else trace

    model, traces = ssae.SSAE.from_pretrained(probed), tiny.sums(60)
    ssae.probe(map(flipped, traces), model, tmp_path / "out", targets=["correctness"], **QUICK)
    inputs = Inputs.open(traces, model, Use())
    before, after = require_checker(inputs), require_checker(inputs, tmp_path / "out")
    is_same = [before.probe_for(trace.question) == after.probe_for(trace.question) for trace in traces]
    assert is_same == [question_fold(trace.question) == 0 for trace in traces]


def test_a_step_read_in_parts_gets_one_row_and_an_empty_one_gets_none():
    model = tiny.model(step_tokens=8)
    trace = ssae.Trace("", "Why?", tuple(map(ssae.Step, ["She has 3 * 4 = 12 pens. " * 3, "", "So 12."])))
    inputs = Inputs.open([trace], model, Use())
    (reading,) = map(TraceReading.of, inputs.encoded(logprobs=True))
    assert [model.layout.text(ids) for ids in reading.token_ids] == [step.text for step in trace.steps[::2]]
    sums = [logprobs.sum() for logprobs in reading.token_logprobs]
    np.testing.assert_allclose(sums, model.encode(trace, logprobs=True).logprobs[::2], atol=1e-4)
    views = Views(inputs, ReadSteps([reading]), [0])
    assert [views[name].shape[0] for name in ("signals", "context", "token_sae_last")] == [2, 2, 2]
    states = model.read_states(inputs.corpus.windows_of(0)).middle.numpy()
    last_step = states[-len(reading.token_ids[-1]) :]
    np.testing.assert_allclose(views["dense"][-1], np.append(last_step.mean(0), last_step[-1]), atol=0.01)
    np.testing.assert_allclose(views["context"][-1], states[-len(last_step) - 1], atol=0.01)


def test_a_step_with_no_text_has_no_score_and_is_never_the_first_error(probed, tmp_path, cli):
    row = {
        "question": "Ana has 3 bags of 4 pens. How many pens?",
        "steps": ["", "She has 3 * 4 = 13 pens.", " "],
    }
    (path := tmp_path / "one.jsonl").write_text(json.dumps(row))
    line = cli("check", path, "-m", probed, "--json", "--reasons")[1]
    assert [score is None for score in line["step_scores"]] == [True, False, True]
    assert (line["first_error"], len(line["steps"])) == (1, 3)
    blank, _ = ssae.check([ssae.Trace("", "Why?", (ssae.Step(""),)), tiny.TRACES[0]], probed)
    assert (blank.step_scores, blank.first_error) == ((None,), -1)


def test_steps_with_no_text_are_not_probed(trained, tmp_path):
    padded = [replace(t, steps=(ssae.Step("", label=True), *t.steps)) for t in tiny.sums(30)]
    (table,) = ssae.probe(padded, trained, tmp_path, targets=["correctness"], **QUICK).tables
    assert table.steps == sum(step.label is not None for trace in tiny.sums(30) for step in trace.steps)


def test_probes_whose_figure_could_not_be_written_are_unfinished_and_can_be_redone(trained, tmp_path):
    probe = partial(
        ssae.probe, tiny.sums(20), trained, tmp_path / "out", targets=["correctness"], inputs=["naive"]
    )
    with (
        patch("ssae.checking.probe.save_figure", side_effect=OSError("No space")),
        pytest.raises(OSError),
    ):
        probe()
    assert [path.name for path in (tmp_path / "out").glob("*.json")] == ["checker.json"]
    assert probe().tables == ssae.Probing.load(tmp_path / "out").tables


def test_earlier_probes_are_kept_and_few_labels_get_a_warning(probed, tmp_path, caplog):
    folder = shutil.copytree(probed, tmp_path / "model")
    found = ssae.probe(tiny.TRACES[:1], folder, **QUICK)
    assert not found.tables
    assert "too few questions" in caplog.text
    assert (folder / "probe/replaced/probing-1.json").read_text() == (
        probed / "probe/probing.json"
    ).read_text()
    assert (folder / "probe/checker.json").read_text() == (probed / "probe/checker.json").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["check"], "no probe of correctness"),
        (["check", "--probe", "."], "holds no checker.json"),
        (["probe", "--targets", "kinds"], "no target 'kinds'. Choose from length"),
        (["probe", "--targets", "logicality"], "Give one with --llm"),
        (["probe", "--judge-steps", "5"], "--judge-steps is for --labels judge"),
        (["probe", "--llm", "some/model"], "--llm is for --labels judge"),
        (["probe", "--labels", "answer", "--targets", "length"], "--labels is for correctness"),
        (["probe", "--probes"], "at least one value"),
        (["check", "--explanation", ".", "--json"], "only with --reasons"),
        (["probe", "--labels", "data", "--labels-field", "none"], "no step has a label"),
    ],
)
def test_bad_input_gets_one_message(trained, data, cli, args, message):
    status, _, err = cli(args[0], data, "-m", trained, *args[1:])
    assert status == 2
    assert message in err


def test_another_models_probe_is_refused(probed):
    with pytest.raises(ssae.SSAEError, match="is for model"):
        ssae.check(tiny.TRACES[:1], tiny.model(), probe=probed)
