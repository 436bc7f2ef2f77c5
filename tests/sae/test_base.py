"""What holds for both recipes."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import tiny
from ssae import Context, SSAEError, Step, Trace, make_trace

TRACE = tiny.TRACES[0]


@pytest.fixture(scope="module", params=["frozen", "paper"])
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def model(recipe):
    return tiny.model(recipe=recipe)


def assert_same_codes(ours, theirs):
    assert theirs.count_nonzero()
    assert_close(ours, theirs, atol=2e-4, rtol=0)


def test_a_code_is_the_same_alone_and_in_a_padded_batch(model):
    assert_same_codes(model.encode(tiny.TRACES[:9])[0].codes, model.encode(TRACE).codes)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_editing_a_step_leaves_earlier_codes_alone(recipe, attention):
    model = tiny.model(attention=attention, recipe=recipe)
    edited = replace(TRACE, steps=(*TRACE.steps[:2], Step("Something else, and much longer. " * 4)))
    before, after = (
        model.encode([TRACE, tiny.TRACES[1]])[0].codes,
        model.encode([edited, tiny.TRACES[2]])[0].codes,
    )
    assert_same_codes(after[:2], before[:2])
    assert (after[2] - before[2]).abs().max() > 0.01


def test_noise_is_added_only_when_the_trainer_gives_it(model):
    batch = tiny.batch(model, [TRACE])
    quiet, again = model.train()(batch), model.eval()(batch)
    noisy = model(batch, torch.randn_like(quiet.codes))
    assert torch.equal(quiet.nll, again.nll)
    assert torch.equal(noisy.codes, quiet.codes)
    assert not torch.equal(noisy.nll, quiet.nll)


def test_a_long_trace_gets_a_code_for_every_step_and_a_warning(recipe, caplog):
    model = tiny.model(recipe=recipe, context_tokens=128, step_tokens=16)
    steps = [f"Add {number} to it." for number in range(60)] + ["and on " * 40]
    encoded = model.encode(make_trace("How many pens? " * 30, steps))
    assert encoded.codes.shape == (61, model.features)
    assert (encoded.codes.sum(1) > 0).all()
    assert ["".join(tokens) for tokens in encoded.tokens] == [step.strip() for step in steps]
    for warning in ("longer than the window of 128", "Questions longer than", "Steps longer than 16"):
        assert warning in caplog.text
    assert_same_codes(model.encode(make_trace("How many pens? " * 30, steps[:45])).codes, encoded.codes[:45])
    assert len(model.decode(encoded.contexts[-3:], encoded.codes[-3:])) == 3
    if recipe == "frozen":
        assert 16 <= encoded.triggers[-1].max() < len(encoded.tokens[-1])


def test_empty_steps_questions_and_traces_keep_their_places(model):
    traces = [Trace("a", "No solution?", ()), Trace("b", "", (Step(""), Step("x")))]
    none, some = model.encode(traces)
    assert (none.codes.shape, some.codes.shape) == ((0, model.features), (2, model.features))
    assert some.codes.isfinite().all()
    assert model.encode(traces[0]).tokens == []
    assert model.encode([]) == model.decode([], torch.zeros(0, model.features)) == []


def test_decoding_is_the_same_alone_and_in_a_batch(model):
    encoded = model.encode(tiny.TRACES[:3])
    contexts, codes = [c for e in encoded for c in e.contexts], torch.cat([e.codes for e in encoded])
    alone = [model.decode(context, code, max_tokens=4) for context, code in zip(contexts, codes, strict=True)]
    assert len(set(alone)) > 1
    assert model.decode(contexts, codes, max_tokens=4) == alone


def test_sampling_follows_its_seed_and_a_tiny_nucleus_is_greedy(model):
    encoded = model.encode(TRACE)

    def decode(**options):
        return model.decode(encoded.contexts, encoded.codes, max_tokens=4, **options)

    assert decode(temperature=1, seed=1) == decode(temperature=1, seed=1) != decode(temperature=1, seed=2)
    assert decode(temperature=1, top_p=1e-9) == decode()


def test_bad_arguments_are_named(model):
    context, code = Context("How many?"), torch.zeros(model.features)
    with pytest.raises(SSAEError, match=r"shape \(3,\)"):
        model.decode(context, torch.zeros(3))
    with pytest.raises(SSAEError, match="NaN"):
        model.decode(context, code * torch.nan)
    with pytest.raises(SSAEError, match="temperature"):
        model.decode(context, code, temperature=-1)
    with pytest.raises(SSAEError, match="no such file"):
        model.encode("missing.jsonl")


def test_bfloat16_stays_close_to_float32(recipe):
    exact, fast = (tiny.model(recipe=recipe, dtype=dtype) for dtype in ("float32", "bfloat16"))
    fast.load_weights(exact.weights())
    encoded = fast.encode(TRACE)
    assert torch.cosine_similarity(encoded.codes, exact.encode(TRACE).codes).min() > 0.95
    assert_close(
        fast(tiny.batch(fast, [TRACE])).nll.mean(),
        exact(tiny.batch(exact, [TRACE])).nll.mean(),
        atol=0.1,
        rtol=0,
    )
    assert any(fast.decode(encoded.contexts, encoded.codes, max_tokens=2))
