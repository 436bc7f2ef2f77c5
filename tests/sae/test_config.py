"""Models and trainings of earlier releases keep the behaviour that they were made under."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import ssae
import tiny
from ssae import SSAE, SSAEError

SAMPLE = Path(__file__).parents[1] / "samples/dad9b7b"
SETTINGS = tiny.SAMPLE_TRAINING | {"backbone": SAMPLE / "backbone"}


def test_a_model_with_role_features_keeps_its_identity_and_can_be_trained_further(tmp_path):
    model = SSAE.from_pretrained(SAMPLE / "frozen", backbone=SAMPLE / "backbone")
    assert (model.config.architecture, model.config.track_code) == ("roles", False)
    assert model.identity() == ssae.Explanation.load(SAMPLE / "frozen").model
    model.save_pretrained(tmp_path / "copy")
    assert SSAE.from_pretrained(tmp_path / "copy").identity() == model.identity()
    further = ssae.train(SAMPLE / "data.jsonl", tmp_path / "further", init=SAMPLE / "frozen", **SETTINGS)
    assert further.groups == model.groups


def test_a_released_training_resumes_as_it_began_and_refuses_a_change(tmp_path):
    folder = shutil.copytree(SAMPLE / "stopped", tmp_path / "stopped")
    with pytest.raises(SSAEError, match="carried_tokens was None, is 9"):
        ssae.train(SAMPLE / "data.jsonl", folder, width=4, carried_tokens=9, **SETTINGS)
    assert ssae.train(SAMPLE / "data.jsonl", folder, width=4, **SETTINGS).config.architecture == "roles"


def test_a_stored_model_of_version_2_gives_its_stored_codes():
    folder = SAMPLE.with_name("before-f09910a") / "model-v2"
    model = SSAE.from_pretrained(folder, backbone=SAMPLE / "backbone", device="cpu", dtype="float32")
    expected = json.loads((folder / "expected.json").read_text())
    assert model.identity() == expected["identity"]
    codes = model.encode(ssae.read_traces(SAMPLE / "data.jsonl")[0]).codes
    torch.testing.assert_close(codes, torch.tensor(expected["codes"]), atol=2e-3, rtol=0)
