"""Tokenizers, loaded models, device maps, and running out of memory or of range."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import normalizers
from torch.testing import assert_close

import ssae
import tiny
from ssae import SSAE, SSAEError
from ssae.sae.config import FrozenConfig

EXACT = {"device": "cpu", "dtype": "float32"}
TRACE = tiny.TRACES[0]


def load(**options):
    return transformers.AutoModelForCausalLM.from_pretrained(tiny.backbone(), **options)


@pytest.fixture(scope="module")
def expected(trained):
    return SSAE.from_pretrained(trained, **EXACT).encode(TRACE, logprobs=True)


@pytest.fixture
def backbone(tmp_path):
    return Path(shutil.copytree(tiny.backbone(), tmp_path / "backbone"))


def test_a_byte_level_tokenizer_that_is_labelled_as_llamas_keeps_its_spaces(backbone):
    settings = json.loads((backbone / "tokenizer_config.json").read_text())
    (backbone / "tokenizer_config.json").write_text(
        json.dumps(settings | {"tokenizer_class": "LlamaTokenizerFast"})
    )
    layouts = [SSAE.create(FrozenConfig(backbone=str(name))).layout for name in (backbone, tiny.backbone())]
    assert layouts[0].tokenize(["She has 3 pens."]) == layouts[1].tokenize(["She has 3 pens."])


def test_a_tokenizer_that_loses_text_is_refused_with_what_it_gives(backbone):
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace(" ", "")
    tokenizer.save_pretrained(backbone)
    with pytest.raises(SSAEError, match=r"comes back as 'So12\+30"):
        SSAE.create(FrozenConfig(backbone=str(backbone)))


@pytest.mark.parametrize("placing", ["device map", "loaded", "loaded, partly on disk"])
def test_a_backbone_gives_the_same_wherever_it_lies(placing, trained, expected, tmp_path):
    if placing == "device map":
        model = SSAE.from_pretrained(trained, dtype="float32", device_map="auto")
    elif placing == "loaded":
        model = SSAE.from_pretrained(trained, backbone=load())
    else:
        on_cpu = dict.fromkeys(
            ["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm"], "cpu"
        )
        places = on_cpu | {"model.layers.1": "disk", "lm_head": "disk"}
        model = SSAE.from_pretrained(trained, backbone=load(device_map=places, offload_folder=tmp_path))
    encoded = model.encode(TRACE, logprobs=True)
    assert_close((encoded.codes, encoded.logprobs), (expected.codes, expected.logprobs), atol=2e-3, rtol=1e-3)
    usual = SSAE.from_pretrained(trained, **EXACT)
    steps = [each.decode(expected.contexts, expected.codes, max_tokens=3) for each in (model, usual)]
    assert steps[0] == steps[1]


def test_a_model_that_was_changed_in_memory_is_another_backbone(trained, tmp_path):
    changed = load()
    with torch.no_grad():
        changed.model.layers[0].mlp.up_proj.weight[5, 5] = 0
    with pytest.raises(SSAEError, match="other weights"):
        SSAE.from_pretrained(trained, backbone=changed)
    model = ssae.train(tiny.TRACES[:4], tmp_path / "model", backbone=changed, **tiny.TRAINING)
    assert all(weight.requires_grad and weight.grad is None for weight in changed.parameters())
    assert SSAE.from_pretrained(tmp_path / "model", backbone=changed).identity() == model.identity()
    with pytest.raises(SSAEError, match="other weights"):
        SSAE.from_pretrained(tmp_path / "model")


def test_a_hooked_model_does_not_share_the_cache_of_the_plain_one(trained):
    hooked = load()
    hooked.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: output + 1)
    backbones = [SSAE.from_pretrained(trained, backbone=model).backbone for model in (hooked, load())]
    assert backbones[0].settings_digest != backbones[1].settings_digest


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"device_map": "auto", "device": "cpu"}, "neither --device"),
        ({"dtype": "bfloat16", "backbone": load}, "stays as it is"),
    ],
)
def test_settings_that_would_have_no_effect_are_refused(trained, options, fault):
    with pytest.raises(SSAEError, match=fault):
        SSAE.from_pretrained(
            trained, **{name: value() if callable(value) else value for name, value in options.items()}
        )


def test_batches_are_halved_until_they_fit_and_a_window_that_cannot_is_explained(trained, caplog):
    model = SSAE.from_pretrained(trained, **EXACT)
    traces = [TRACE] * 8
    whole, room = model.encode(traces), 3 * model.layout.lay_out(TRACE)[0].padded_length

    def allocate(module, inputs):
        if inputs[0].shape[0] * inputs[0].shape[1] > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.backbone.body(model.layer).layers[0].register_forward_pre_hook(allocate)
    assert_close(model.encode(traces)[-1].codes, whole[-1].codes, atol=2e-4, rtol=0)
    assert "Memory ran out" in caplog.text
    room = 8
    with pytest.raises(SSAEError, match="Lower --context-tokens"):
        model.encode(traces)


def test_an_overflow_in_float16_is_named_wherever_it_happens(trained, expected):
    model = SSAE.from_pretrained(trained, device="cpu", dtype="float16")
    model.backbone.lm.model.layers[0].mlp.down_proj.weight.mul_(2e4)
    for work in (
        lambda: model.encode(TRACE),
        lambda: model.decode(expected.contexts, expected.codes),
        lambda: model.read_tokens(torch.arange(40)[None]),
    ):
        with pytest.raises(SSAEError, match="not finite in float16"):
            work()
