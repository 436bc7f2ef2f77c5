import pytest
import torch
from torch.testing import assert_close

import plain_paper as plain
import tiny
from ssae import SSAE, make_trace
from ssae.backbone.sharing import SHAREABLE
from ssae.training.losses import step_losses

TRACES = [*tiny.TRACES[:2], make_trace("One step?", ["Yes."]), make_trace("Empty?", ["a\nb", "", "c"])]


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.requires_grad}


def assert_equals_one_pass_per_step(model):
    examples, batch = plain.examples(model, TRACES), tiny.batch(model, TRACES)
    noise = torch.randn(len(examples), model.features)
    codes = plain.encode(model, examples)
    nlls = plain.step_nlls(model, examples, codes + model.config.noise * noise)
    expected = gradients(model, nlls.mean() + 0.01 * codes.sum(1).mean())

    output = model(batch, noise)
    our_nlls, our_l1s = step_losses(batch, output)
    assert codes.count_nonzero() > len(codes)
    assert_close(output.codes, codes, atol=1e-4, rtol=0)
    assert_close(our_nlls, nlls, atol=1e-4, rtol=0)
    assert_close(gradients(model, our_nlls.mean() + 0.01 * our_l1s.mean()), expected, atol=1e-4, rtol=0)


def assert_decodes_as_without_a_cache(model):
    encoded = model.encode(TRACES)
    contexts, codes = [c for e in encoded for c in e.contexts], torch.cat([e.codes for e in encoded])
    with torch.no_grad():
        examples = plain.examples(model, TRACES)
        first = torch.stack([rows[0] for rows in plain.logits_after(model, examples, codes)])
        model.end.bias += (first[:, :-1].amax(1) - first[:, -1]).quantile(0.23)  # Some steps end at once.
        expected = plain.decode(model, examples, codes, 5)
    assert len({len(ids) for ids in expected}) > 1
    assert model.decode(contexts, codes, max_tokens=5) == [model.layout.text(ids) for ids in expected]


@pytest.mark.parametrize("expansion", [1, 4])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "gpt2"])
def test_codes_loss_and_gradients_equal_one_pass_per_step(kind, attention, expansion):
    model = tiny.model(tiny.backbone(kind), attention, recipe="paper", expansion=expansion)
    assert model.shares_context
    assert model.decoder.config._attn_implementation == attention
    assert_equals_one_pass_per_step(model)


@pytest.mark.parametrize("kind", sorted(SHAREABLE))
def test_sharing_is_exact_on_every_architecture_that_uses_it(kind):
    model = tiny.model(tiny.backbone(kind), "eager", recipe="paper", expansion=2)
    assert model.shares_context
    assert_equals_one_pass_per_step(model)
    assert_decodes_as_without_a_cache(model)


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [("mistral", {"sliding_window": 16}, "slides over 16"), ("mamba", {}, "mamba"), ("bloom", {}, "bloom")],
)
def test_other_architectures_get_a_pass_per_step_and_a_warning(kind, changes, reason, caplog):
    model = tiny.model(tiny.backbone(kind, **changes), recipe="paper")
    assert reason in caplog.text
    assert_equals_one_pass_per_step(model)
    assert_decodes_as_without_a_cache(model)


@pytest.mark.parametrize(
    ("options", "keep_products"),
    [({"unit_norm": True, "code_mlp": True}, True), ({"keep_layers": 1}, False), ({"lora_rank": 2}, True)],
)
def test_options_stay_exact_under_gradient_checkpointing(options, keep_products):
    model = tiny.model(recipe="paper", expansion=2, **options).train()
    model.enable_gradient_checkpointing(keep_products)
    assert_equals_one_pass_per_step(model)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_lora_saves_its_adapters_and_not_the_backbone(kind, tmp_path):
    model = tiny.model(tiny.backbone(kind), recipe="paper", lora_rank=2)
    inside = [name for name in model.weights() if name.startswith(("encoder.", "decoder."))]
    assert inside
    assert all("lora_" in name for name in inside)
    model.save_pretrained(tmp_path)
    loaded = SSAE.from_pretrained(tmp_path, device="cpu", dtype="float32")
    assert_close(loaded(tiny.batch(loaded, TRACES)).nll, model(tiny.batch(model, TRACES)).nll)


def test_the_vocabulary_is_never_resized():
    model = tiny.model(tiny.backbone("qwen2"), recipe="paper")
    rows = model.backbone.config.vocab_size
    assert rows > len(model.backbone.tokenizer)
    assert len(model.encoder.get_input_embeddings().weight) == len(model.decoder.lm_head.weight) == rows
