"""What the first release stored still opens whole, and its unfinished work resumes."""

import json
import shutil
from dataclasses import asdict

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import ssae
from guards.behaviour import ON_CPU, POOLS, SAMPLE, holds, load, stored_record

# The settings that the sample was trained with.
TRAINING = {"epochs": 3, "min_updates": 0, "validation_share": 0, "step_tokens": 16, "width": 4}
TRAINING |= ON_CPU | {"cache": False}


@pytest.mark.parametrize("recipe", ["frozen", "paper"])
def test_a_stored_model_gives_its_stored_codes_and_figures(sample, recipe):
    model, stored = load(sample, recipe), ssae.CodeStore(sample / recipe).matrix().toarray()
    traces = ssae.read_traces(sample / "data.jsonl")
    assert stored.any()
    codes = torch.cat([encoded.codes for encoded in model.encode(traces)])
    np.testing.assert_allclose(codes, stored, atol=2e-3)
    saved, evaluation = stored_record(sample / recipe / "evaluation.json"), ssae.evaluate(traces, model)
    for name in ("nll", "nll_backbone", "l1", "steps", "tokens"):
        assert getattr(evaluation, name) == pytest.approx(saved[name], abs=1e-3)


def test_a_stored_table_of_steps_opens_whole(sample):
    stored, store = (
        pq.read_table(sample / "frozen/codes/part-00000.parquet"),
        ssae.CodeStore(sample / "frozen"),
    )
    assert holds(store.table().to_pylist(), stored.to_pylist())
    given = [json.loads(line) for line in (sample / "data.jsonl").read_bytes().splitlines()]
    assert [step.text for step in store.trace(1).steps] == given[1]["steps"]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (ssae.Explanation, "frozen/explanation/explanation.json"),
        (ssae.Probing, "frozen/probe/probing.json"),
        (ssae.Voting, "voting/voting.json"),
    ],
)
def test_stored_results_open_whole(sample, kind, name):
    opened = kind.load((sample / name).parent)
    stored = stored_record(SAMPLE / name)
    if kind is ssae.Explanation:
        for feature in stored["features"]:
            feature["group"] = "role" if feature.pop("role") else "content"
    assert holds(json.loads(json.dumps(asdict(opened))), stored)
    assert opened.model == load(sample, "frozen").identity()


def test_a_stored_search_for_patterns_is_not_done_again(sample):
    stored = ssae.Explanation.load(sample / "frozen")
    (sample / "frozen/explanation/explanation.json").unlink()
    again = ssae.explain(sample / "data.jsonl", load(sample, "frozen"), minutes=0, cache=False)
    assert any(feature.patterns for feature in stored)
    assert [feature.patterns for feature in again] == [feature.patterns for feature in stored]


def test_a_stored_checker_gives_the_stored_votes(sample):
    stored = ssae.Voting.load(sample / "voting")
    assert any(vote.answer != vote.majority_answer for vote in stored)
    votes = ssae.vote(POOLS, load(sample, "frozen"), aggregate="mean", tau=0.8).votes
    assert [(vote.question, vote.answer) for vote in votes] == [
        (vote.question, vote.answer) for vote in stored
    ]


def test_stored_samples_are_read_and_not_drawn_again(tmp_path, server):
    stored = SAMPLE / "samples.jsonl"
    read = [(trace.id, trace.answer, trace.gold, trace.cut_off) for trace in ssae.read_traces(stored)]
    assert read == [("a/0", "7", "7", False), ("a/1", None, "7", True)]
    (tmp_path / "questions.jsonl").write_text('{"id": "a", "question": "What is 3 + 4?", "answer": "7"}')
    settings = {
        "llm": "mock",
        "llm_url": server.url,
        "samples": 2,
        "instruction": "Be brief.",
        "max_tokens": 12,
    }
    summary = ssae.sample(tmp_path / "questions.jsonl", shutil.copy(stored, tmp_path), **settings)
    assert (summary.samples, summary.cut_off, server.bodies) == (2, 1, [])


def test_a_stored_run_is_not_done_again(sample):
    run = sample / "frozen"
    finished = ["model/model.safetensors", "codes/part-00000.parquet", "evaluation.json"]
    written = [(run / name).stat().st_mtime_ns for name in finished]
    ssae.run(sample / "data.jsonl", run, backbone=sample / "backbone", **TRAINING)
    assert (run / "report.html").exists()
    assert not list(run.rglob("replaced"))
    assert [(run / name).stat().st_mtime_ns for name in finished] == written


def test_a_stored_checkpoint_resumes_to_the_stored_model(sample, caplog):
    caplog.set_level("INFO", "ssae")
    model = ssae.train(sample / "data.jsonl", sample / "stopped", backbone=sample / "backbone", **TRAINING)
    assert "Resuming after update 1" in caplog.text
    torch.testing.assert_close(model.weights(), load(sample, "frozen").weights(), atol=2e-4, rtol=0)
