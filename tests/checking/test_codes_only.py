"""A checker that does without log-probabilities, so that the backbone stops at the model's layer."""

import shutil

import pytest

import ssae
import tiny
from ssae.backbone import pretrained

SETTINGS = {"codes_only": True, "probes": ["linear"]}


@pytest.fixture(scope="module")
def shallow(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("shallow") / "model")
    ssae.probe(tiny.sums(40), folder, targets=["correctness"], inputs=["naive"], cache=False, **SETTINGS)
    return folder


def test_probing_reads_each_trace_once_and_only_up_to_the_layer(trained, tmp_path, backbone_reads):
    inputs = ["logprobs", "dense", "code"]
    found = ssae.probe(
        tiny.TRACES, trained, tmp_path / "out", targets=["first_token"], inputs=inputs, **SETTINGS
    )
    assert backbone_reads == [True] * len(tiny.TRACES)
    assert [row.input for row in found.tables[0].rows] == ["dense", "code"]


def test_check_vote_and_run_stop_at_the_layer_too(shallow, tmp_path, backbone_reads):
    traces = tiny.sums(6, seed=1)
    scores = [checked.step_scores for checked in ssae.check(traces, shallow)]
    pool = [ssae.make_trace("3 + 4?", f"3 + 4 = {n}. The answer is {n}.") for n in (7, 8)]
    assert ssae.vote(pool, shallow, aggregate="mean").scored == 2
    ssae.run(traces, tmp_path / "run", model=shallow)
    assert backbone_reads and all(backbone_reads) and len(set(scores)) > 1
    ssae.encode(traces, shallow, tmp_path / "whole", cache=False)
    backbone_reads.clear()
    for store in ("run", "whole"):
        for checked, wanted in zip(ssae.check(tmp_path / store), scores, strict=True):
            assert checked.step_scores == pytest.approx(wanted, abs=1e-3)
    assert not backbone_reads


def test_a_large_backbone_says_what_it_takes_before_it_is_fetched(monkeypatch, caplog):
    def fetch(*_):
        raise ssae.SSAEError("Fetched.")

    monkeypatch.setattr(pretrained, "_LARGE_BYTES", 0)
    monkeypatch.setattr(pretrained, "fetch_weights", fetch)
    with pytest.raises(ssae.SSAEError, match="Fetched"):
        tiny.model(layer=1)
    # The embeddings and the head have 103 kB each, and each of the two layers has 31 kB.
    assert "memory: 134.3 kB for codes, and 268.7 kB for log-probabilities too" in caplog.text
