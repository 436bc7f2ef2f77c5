"""A record that lacks a newer setting keeps the behaviour that it was made under."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import ssae
import tiny
from ssae import SSAE, SSAEError
from ssae.sae import config

SAMPLE = Path(__file__).parents[1] / "samples/v1"
SETTINGS = tiny.SAMPLE_TRAINING | {"backbone": SAMPLE / "backbone"}


@pytest.fixture
def new_default(monkeypatch):
    """As if the released behaviour had been another than today's default."""
    monkeypatch.setitem(config._AS_RELEASED, "carried_tokens", 7)


def test_every_newer_setting_has_its_released_value():
    released = json.loads((SAMPLE / "frozen/model/config.json").read_text())["model"]
    assert {*released, *config.released_settings(released)} == set(vars(config.ModelConfig()))


def test_a_released_model_keeps_its_behaviour_and_identity(new_default, tmp_path):
    model = SSAE.from_pretrained(SAMPLE / "frozen", backbone=SAMPLE / "backbone")
    assert model.config.carried_tokens == 7
    assert model.identity() == ssae.Explanation.load(SAMPLE / "frozen").model
    further = ssae.train(SAMPLE / "data.jsonl", tmp_path / "further", init=SAMPLE / "frozen", **SETTINGS)
    assert further.config.carried_tokens == 7


def test_a_released_training_resumes_as_it_began_and_refuses_a_change(new_default, tmp_path):
    folder = shutil.copytree(SAMPLE / "stopped", tmp_path / "stopped")
    with pytest.raises(SSAEError, match="carried_tokens was 7, is 9"):
        ssae.train(SAMPLE / "data.jsonl", folder, width=4, carried_tokens=9, **SETTINGS)
    assert ssae.train(SAMPLE / "data.jsonl", folder, width=4, **SETTINGS).config.carried_tokens == 7


def test_only_a_model_with_a_newer_setting_needs_the_newer_format(tmp_path):
    released = json.loads((SAMPLE / "frozen/model/config.json").read_text())
    old = SSAE.from_pretrained(SAMPLE / "frozen", backbone=SAMPLE / "backbone")
    new = SSAE.create(config.ModelConfig(**vars(old.config) | {"carried_tokens": 5}))
    new.load_weights(old.weights())
    for name, model in {"old": old, "new": new}.items():
        model.save_pretrained(tmp_path / name)
    records = [json.loads((tmp_path / name / "config.json").read_text()) for name in ("old", "new")]
    assert [record["format_version"] for record in records] == [1, 2]
    assert records[0]["model"].keys() == released["model"].keys()
    assert SSAE.from_pretrained(tmp_path / "new").identity() == new.identity() != old.identity()


def test_a_stored_model_of_version_2_gives_its_stored_codes():
    folder = Path(__file__).with_name("sample-v2")
    model = SSAE.from_pretrained(folder, backbone=SAMPLE / "backbone", device="cpu", dtype="float32")
    expected = json.loads((folder / "expected.json").read_text())
    assert model.identity() == expected["identity"]
    codes = model.encode(ssae.read_traces(SAMPLE / "data.jsonl")[0]).codes
    torch.testing.assert_close(codes, torch.tensor(expected["codes"]), atol=2e-3, rtol=0)
