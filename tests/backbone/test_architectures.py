"""Wrapped and unusual backbones are trained on, read and decoded as a plain pass computes them."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch.testing import assert_close

import ssae
import tiny
from ssae import SSAE, SSAEError

SLIDING = {"sliding_window": 8}
LAYERS = {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
EXPERTS = {"num_experts_per_tok": 2}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
PER_LAYER = {"vocab_size_per_layer_input": 640, "hidden_size_per_layer_input": 4, "global_head_dim": 8}
# For each architecture: its text model's settings, its image encoder's, and whether it can stop at a layer.
ARCHITECTURES = {
    "qwen3": ({}, None, True),
    "mistral": (SLIDING, None, True),
    "mixtral": (EXPERTS | {"num_local_experts": 4}, None, True),
    "qwen3_moe": (EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16}, None, True),
    "gpt_oss": (EXPERTS | SLIDING | LAYERS | {"num_local_experts": 4}, None, True),
    "gemma3": (SLIDING | LAYERS, VISION | {"image_size": 32, "patch_size": 2}, True),
    "gemma4": (
        SLIDING | PER_LAYER | {"layer_types": [*LAYERS["layer_types"][::2], "full_attention"]},
        VISION,
        False,
    ),
    "mistral3": ({"model_type": "ministral3"}, VISION | {"model_type": "pixtral", "head_dim": 8}, True),
}
TRAINING = tiny.TRAINING | {"epochs": 1, "cache": False, "validation_share": 0, "context_tokens": 512}
TRACES = tiny.TRACES[:3]


def saved(kind, folder):
    """A random model of this architecture, which is also saved in `folder` with a chat tokenizer."""
    changes, vision, _ = ARCHITECTURES[kind]
    text = {
        "vocab_size": 640,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 3,
        "head_dim": 8,
    }
    text |= {
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "initializer_range": 0.2,
        "pad_token_id": 0,
    }
    text |= changes
    config = transformers.AutoConfig.for_model(
        kind, **({"text_config": text, "vision_config": vision} if vision else text)
    )
    torch.manual_seed(0)
    auto = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
    model = auto.from_config(config).eval()
    model.save_pretrained(folder)
    tiny.chat_tokenizer().save_pretrained(folder)
    return model


@pytest.mark.parametrize("kind", ARCHITECTURES)
@torch.no_grad()
def test_a_trained_model_reads_and_decodes_as_a_plain_pass_does(kind, tmp_path):
    plain = saved(kind, tmp_path / "backbone")
    with torch.enable_grad():
        ssae.train(TRACES, tmp_path / "model", backbone=tmp_path / "backbone", **TRAINING)
    model = SSAE.from_pretrained(tmp_path / "model", device="cpu", dtype="float32")
    (window,) = model.layout.lay_out(TRACES[0])
    rows = [row for part in window.parts for row in range(part.start - 1, part.end)]
    ids = torch.tensor(window.ids, dtype=torch.long)
    expected = plain(input_ids=ids[None], output_hidden_states=True)
    middle = F.rms_norm(expected.hidden_states[model.layer][0, rows], [32]).half()

    encoded = model.encode(TRACES)[0]
    for pooled in (False, True):
        states = model.read_states([window, window], pooled=pooled, codes_only=True)
        assert_close(states.middle[len(rows) :], middle, atol=4e-3, rtol=2e-3)
    assert ("lm" not in vars(model.backbone)) == ARCHITECTURES[kind][2]

    whole, last = model.encode(TRACES[0], logprobs=True), window.parts[-1]
    logprobs = expected.logits[0, last.start - 1 : last.end - 1].log_softmax(1)
    assert_close(
        whole.logprobs[-1], logprobs.gather(1, ids[last.start : last.end, None]).sum(), atol=0.05, rtol=0
    )
    assert_close(whole.codes, encoded.codes, atol=2e-3, rtol=0)

    model.layout.step_text, known = lambda ids: ids, len(model.layout.tokenizer)
    step = model.decode(encoded.contexts[-1], encoded.codes[-1], max_tokens=4)
    hidden, end = model.read_out(tiny.batch_of_ids(model, window.ids[: last.start], step), encoded.codes[-1:])
    best = torch.cat([model.backbone.head.logits(hidden)[:, :known], end[:, None]], 1).argmax(1)
    assert best[:4].tolist()[: len(step) + 1] == [*step, known][:4]


def test_the_paper_recipe_trains_a_wrapped_text_model_alone_or_refuses_it_by_name(tmp_path):
    settings = {name: value for name, value in TRAINING.items() if name != "width"} | {"recipe": "paper"}
    for kind in ("gemma3", "gemma4"):
        saved(kind, tmp_path / kind)
    model = ssae.train(TRACES, tmp_path / "model", backbone=tmp_path / "gemma3", **settings)
    assert not [name for name in model.saved_names() if "vision" in name]
    assert SSAE.from_pretrained(tmp_path / "model", dtype="float32").identity() == model.identity()
    with pytest.raises(SSAEError, match="gemma4_text needs a token's id"):
        ssae.train(TRACES, tmp_path / "other", backbone=tmp_path / "gemma4", **settings)


@pytest.mark.parametrize("kind", ["gemma3", "qwen3_moe"])
def test_a_loaded_model_is_known_by_its_files_though_loading_renames_its_weights(kind, tmp_path):
    kind_of_model = type(saved(kind, tmp_path / "backbone"))
    tiny.model(str(tmp_path / "backbone")).save_pretrained(tmp_path / "model")
    loaded = kind_of_model.from_pretrained(tmp_path / "backbone")
    assert SSAE.from_pretrained(tmp_path / "model", backbone=loaded).backbone.lm is loaded
