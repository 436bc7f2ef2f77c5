import pytest
import torch
from torch.testing import assert_close

import tiny
from ssae import make_trace


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gpt2", "gemma2", "granite", "opt", "bloom", "mamba"])
def test_decoding_gives_what_teacher_forcing_predicts(kind):
    model = tiny.model(tiny.backbone(kind))
    encoded = model.encode(tiny.TRACES[:2])
    contexts, codes = [c for e in encoded for c in e.contexts], torch.cat([e.codes for e in encoded])
    model.layout.text = lambda ids: ids
    steps = model.decode(contexts, codes, max_tokens=6)
    assert any(steps)
    known = len(model.layout.tokenizer)
    for context, code, ids in zip(contexts, codes, steps, strict=True):
        batch = tiny.batch_of_ids(model, model.layout.context(context), ids)
        hidden, end = model.read_out(batch, code[None])
        best = torch.cat([model.backbone.head.logits(hidden)[:, :known], end[:, None]], 1).argmax(1)
        assert best[:6].tolist()[: len(ids) + 1] == [*ids, known][:6]


@pytest.mark.parametrize("kind", ["llama", "gpt2", "gemma2", "granite", "opt"])
def test_log_probabilities_are_the_backbones_own(kind):
    model = tiny.model(tiny.backbone(kind))
    tokenizer, trace = model.backbone.tokenizer, make_trace("How many?", ["First 3 pens.", "Then 4."])
    pieces = [
        tokenizer(text, add_special_tokens=False)["input_ids"] for text in ("\n", "First 3 pens.", "Then 4.")
    ]
    ids = torch.tensor(tokenizer(trace.question)["input_ids"] + pieces[0] + pieces[1] + pieces[0] + pieces[2])
    logprobs = model.backbone.lm(ids[None]).logits[0].log_softmax(1)[:-1].gather(1, ids[1:, None])
    assert_close(
        model.encode(trace, logprobs=True).logprobs[1], logprobs[-len(pieces[2]) :].sum(), atol=0.02, rtol=0
    )


def test_a_new_feature_is_set_off_by_its_token():
    model = tiny.model(width=32)
    batch = tiny.batch(model, tiny.TRACES[:8])
    counts = torch.zeros(len(model.backbone.head.weight))
    (token,) = model.layout.tokenize(["7"])[0]
    counts[token] = 1
    model.calibrate([batch], counts)
    encoded = model.encode(make_trace("How many?", ["so it is=7, then"]))
    assert encoded.codes[0, 0] > 0
    assert encoded.tokens[0][encoded.triggers[0, 0]] == "7"


def test_active_features_are_capped_and_codes_have_unit_norm():
    model = tiny.model(max_active=5, concepts=0, behaviours=0, numbers=0, track_code=False)
    codes = model.encode(tiny.TRACES[0]).codes
    assert (codes > 0).sum(1).tolist() == [5] * len(codes)
    assert_close(codes.norm(dim=1), torch.ones(len(codes)))


def test_behaviours_have_a_quarter_of_the_cap_to_themselves():
    model = tiny.model(max_active=5, concepts=0)
    codes = torch.cat([encoded.codes for encoded in model.encode(tiny.TRACES[:4])])
    content, behaviours = ((codes[:, model.groups[name]] > 0).sum(1) for name in ("content", "behaviour"))
    assert content.tolist() == [4] * len(codes) and behaviours.max() == 1
    assert_close(codes.norm(dim=1), torch.ones(len(codes)))


def test_two_threads_read_the_states_that_one_does():
    model = tiny.model()
    model.backbone.batch_tokens = 256
    windows = tiny.windows(model, tiny.TRACES)
    alone = model.read_states(windows)
    torch.set_num_threads(2)
    try:
        together = model.read_states(windows)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    torch.testing.assert_close(together, alone, atol=0, rtol=0)
