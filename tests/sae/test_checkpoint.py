import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import tiny
from ssae import SSAE, SSAEError

EXACT = {"device": "cpu", "dtype": "float32"}


@pytest.fixture
def saved(trained, tmp_path):
    SSAE.from_pretrained(trained, **EXACT).save_pretrained(tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize("recipe", ["frozen", "paper"])
def test_a_saved_model_computes_the_same(recipe, tmp_path):
    model = tiny.model(recipe=recipe)
    model.save_pretrained(tmp_path)
    loaded = SSAE.from_pretrained(tmp_path, **EXACT)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "model.safetensors"]
    assert loaded.identity() == model.identity()
    assert torch.equal(
        loaded(tiny.batch(loaded, tiny.TRACES[:2])).nll, model(tiny.batch(model, tiny.TRACES[:2])).nll
    )


def test_another_backbone_is_refused_by_both_names_and_a_moved_one_is_not(saved, tmp_path):
    other = tiny.backbone(seed=1)
    with pytest.raises(SSAEError, match=f"{tiny.backbone()}.*{other}"):
        SSAE.from_pretrained(saved, backbone=other)
    moved = SSAE.from_pretrained(saved, backbone=shutil.copytree(tiny.backbone(), tmp_path / "moved"))
    assert moved.identity() == SSAE.from_pretrained(saved).identity()


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_truncated_file_is_named(saved, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:-40])
    with pytest.raises(SSAEError, match=f"{name} is .*damaged"):
        SSAE.from_pretrained(saved)


def test_a_later_format_asks_for_an_upgrade(saved):
    config = saved / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    with pytest.raises(SSAEError, match=r"version 99 .* Upgrade"):
        SSAE.from_pretrained(saved)


def test_saving_never_overwrites_another_kind_of_model(saved, tmp_path):
    folder = Path(shutil.copytree(tiny.backbone(), tmp_path / "backbone"))
    before = (folder / "model.safetensors").read_bytes()
    with pytest.raises(SSAEError, match="not in the ssae-model format"):
        SSAE.from_pretrained(saved).save_pretrained(folder)
    assert (folder / "model.safetensors").read_bytes() == before


def test_a_masked_language_model_is_no_backbone(tmp_path):
    config = transformers.BertConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, vocab_size=900
    )
    transformers.BertForMaskedLM(config).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny.backbone()).save_pretrained(tmp_path)
    with pytest.raises(SSAEError, match="causal language model"):
        tiny.model(str(tmp_path))
