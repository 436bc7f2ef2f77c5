from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import tiny
from ssae import SSAE, make_trace
from ssae.backbone.layout import SEPARATOR
from ssae.backbone.runtime import Runtime
from ssae.store.states import StateSource

CLOSE = {"atol": 4e-3, "rtol": 2e-3}


def last_state(model, ids):
    """What a plain pass gives at the last of `ids`, at the encoder's layer and unit RMS."""
    ids = torch.tensor([[model.layout.separator if token == SEPARATOR else token for token in ids]])
    state = model.backbone.lm(ids, output_hidden_states=True).hidden_states[model.layer][0, -1]
    return F.rms_norm(state, state.shape).half()


@pytest.mark.parametrize("reading", [{}, {"pooled": True}, {"codes_only": True, "pooled": True}])
def test_a_part_closes_at_its_separator_or_within_a_step_at_its_last_token(reading):
    model = tiny.model(context_tokens=64, step_tokens=8)
    trace = make_trace("How many?", ["So.", "and on " * 9, *(f"Add {number}." for number in range(12))])
    windows = tiny.windows(model, [trace, replace(trace, steps=trace.steps[:1])])
    assert len(windows) > 2
    states = model.read_states(windows, **reading)
    lengths = list(map(len, model.layout.step_tokens(trace)))
    expected = [
        last_state(model, [*window.ids[:end], *[SEPARATOR] * (offset + end - start == lengths[step])])
        for window in windows
        for start, end, step, offset, _ in window.parts.tolist()
    ]
    assert_close(states.closing, torch.stack(expected), **CLOSE)


def test_a_window_that_fills_the_backbones_last_position_is_read():
    model = tiny.model(tiny.backbone("gpt2", n_positions=64), step_tokens=16)
    (window,) = tiny.windows(model, [make_trace("?" * 30, ["?" * 16, "?" * 16])])
    assert len(window.ids) == 64
    assert_close(model.read_states([window]).closing[-1], last_state(model, window.ids), **CLOSE)


def test_the_cache_keeps_closing_states_for_any_choice_of_parts():
    model = tiny.model()
    windows, source = tiny.windows(model, tiny.TRACES[:3]), StateSource(model, Runtime())
    source.reserve(windows)
    closing = source.read(windows).split(windows)[1].closing
    assert torch.equal(source.cache.get(windows[1].select(1, 3)).closing, closing[1:3])


def test_codes_alone_load_no_upper_layer_and_the_rest_comes_when_needed(tmp_path):
    whole = tiny.model(tiny.backbone(num_hidden_layers=4), layer=2)
    whole.save_pretrained(tmp_path)
    model = SSAE.from_pretrained(tmp_path, device="cpu", dtype="float32")
    encoded = model.encode(tiny.TRACES[0])
    assert "lm" not in vars(model.backbone)
    assert len(model.backbone.body(model.layer).layers) == 2
    expected = whole.encode(tiny.TRACES[0], logprobs=True)
    assert torch.equal(encoded.codes, expected.codes)
    assert torch.equal(model.encode(tiny.TRACES[0], logprobs=True).logprobs, expected.logprobs)
    assert len(model.backbone.body(model.layer).layers) == 4
