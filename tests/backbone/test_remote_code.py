"""Loading a model runs no code from the Hub, unless the user asks for it."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import transformers

import tiny
from ssae import SSAEError
from ssae.backbone.loading import load_config
from ssae.backbone.pretrained import Pretrained
from ssae.llm import LLMConfig, open_llm

LOADERS = {
    "backbone": lambda folder: Pretrained(folder, None, torch.device("cpu"), torch.float32).lm,
    "writer": lambda folder: open_llm(LLMConfig(folder), device="cpu", cache_dir=None).loaded()[0],
}
each_loader = pytest.mark.parametrize("load", LOADERS.values(), ids=LOADERS)


@pytest.fixture(autouse=True)
def kernelize(monkeypatch):
    """Stands for the step at which transformers fetches kernels, on a GPU."""
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", Mock(side_effect=AssertionError))
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", spy := Mock())
    return spy


def with_settings(folder, **settings):
    path = Path(shutil.copytree(tiny.backbone(), folder / "model")) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return str(path.parent)


@each_loader
@pytest.mark.parametrize("is_asked", [False, True])
def test_layers_are_swapped_for_kernels_only_if_that_is_asked_for(load, is_asked, kernelize, monkeypatch):
    if is_asked:
        monkeypatch.setenv("USE_HUB_KERNELS", "1")
    load(tiny.backbone())
    assert {call.args[0] for call in kernelize.call_args_list} == {is_asked}


@each_loader
def test_a_kernel_that_the_config_names_is_not_used(load, tmp_path):
    model = load(with_settings(tmp_path, attn_implementation="kernels-community/flash-attn3"))
    assert model.config._attn_implementation == "sdpa"


@each_loader
def test_a_model_that_needs_its_own_code_is_refused_without_a_question(load, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", ask := Mock(return_value="n"))
    folder = with_settings(tmp_path, model_type="novel", auto_map={"AutoConfig": "novel.Config"})
    with pytest.raises(SSAEError, match="custom code"):
        load(folder)
    assert not ask.called


@pytest.mark.parametrize("method", ["mxfp4", "fp8"])
def test_weights_that_would_need_a_kernel_are_widened(method, tmp_path):
    config = load_config(with_settings(tmp_path, quantization_config={"quant_method": method}), None)
    assert transformers.quantizers.AutoQuantizationConfig.from_dict(config.quantization_config).dequantize


def test_weights_that_cannot_be_widened_are_refused(tmp_path):
    with pytest.raises(SSAEError, match="USE_HUB_KERNELS=1"):
        load_config(with_settings(tmp_path, quantization_config={"quant_method": "eetq"}), None)
