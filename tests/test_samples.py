"""What any version has stored still opens whole."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

import ssae
import tiny


@pytest.fixture(params=sorted(Path(__file__).with_name("samples").glob("v*")), ids=lambda path: path.name)
def sample(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "sample"))


def load(sample, name):
    return ssae.SSAE.from_pretrained(
        sample / name, backbone=sample / "backbone", device="cpu", dtype="float32"
    )


@pytest.mark.parametrize("recipe", ["frozen", "paper"])
def test_a_stored_model_gives_its_stored_codes_and_figures(sample, recipe):
    model, stored = load(sample, recipe), ssae.CodeStore(sample / recipe).matrix().toarray()
    traces = ssae.read_traces(sample / "data.jsonl")
    assert stored.any()
    np.testing.assert_allclose(torch.cat([own.codes for own in model.encode(traces)]), stored, atol=2e-3)
    saved = json.loads((sample / recipe / "evaluation.json").read_text())
    assert ssae.evaluate(traces, model).nll == pytest.approx(saved["nll"], abs=1e-3)


def test_a_stored_explanation_opens_whole(sample):
    explanation = ssae.Explanation.load(sample / "frozen")
    stored = json.loads((sample / "frozen/explanation/explanation.json").read_text())["features"]
    assert explanation.model == load(sample, "frozen").identity()
    assert any(own.role for own in explanation)
    assert any(own.patterns for own in explanation)
    for own, saved in zip(json.loads(json.dumps(asdict(explanation)))["features"], stored, strict=True):
        assert {name: own[name] for name in saved} == saved


@pytest.mark.parametrize(
    ("kind", "name"), [(ssae.Probing, "frozen/probe/probing"), (ssae.Voting, "voting/voting")]
)
def test_stored_probes_and_votes_open_whole(sample, kind, name):
    stored = json.loads((path := sample / f"{name}.json").read_text())
    del stored["format"], stored["format_version"]
    opened = json.loads(json.dumps(asdict(kind.load(path.parent))))
    assert {name: opened[name] for name in stored} == stored


def test_a_stored_checker_gives_the_stored_votes(sample):
    pools = tiny.sums(15, wrong_share=0) + tiny.sums(15, wrong_share=1)
    stored = ssae.Voting.load(sample / "voting")
    assert any(own.answer != own.majority_answer for own in stored)
    assert ssae.vote(pools, load(sample, "frozen")).votes == stored.votes


def test_a_stored_run_is_not_done_again(sample):
    ssae.run(
        sample / "data.jsonl",
        sample / "frozen",
        width=4,
        backbone=sample / "backbone",
        **tiny.SAMPLE_TRAINING,
    )
    assert (sample / "frozen/report.html").exists()
    assert not (sample / "frozen/replaced").exists()


def test_a_stored_checkpoint_resumes_to_the_stored_model(sample, caplog):
    caplog.set_level("INFO", "ssae")
    settings = tiny.SAMPLE_TRAINING | {"width": 4, "backbone": sample / "backbone"}
    model = ssae.train(sample / "data.jsonl", sample / "stopped", **settings)
    assert "Resuming after update 1" in caplog.text
    torch.testing.assert_close(model.weights(), load(sample, "frozen").weights(), atol=2e-4, rtol=0)
