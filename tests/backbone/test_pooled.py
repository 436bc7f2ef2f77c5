from dataclasses import replace

import pytest
import torch

import tiny
from ssae import make_trace


@pytest.mark.parametrize(("kind", "shares"), [("llama", True), ("gpt2", True), ("bloom", False)])
def test_a_shared_question_is_read_once_and_gives_the_same_states(kind, shares):
    model, read = tiny.model(tiny.backbone(kind)), []
    questions = [trace.question for trace in tiny.TRACES[:3]]
    traces = [replace(trace, question=questions[n % 3]) for n, trace in enumerate(tiny.TRACES[:9])]
    windows = tiny.windows(model, [*traces, tiny.TRACES[20]])
    plain = model.read_states(windows)
    with model.backbone.lm.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: read.extend(ids[0])
    ):
        pooled = model.read_states(windows, pooled=True)
    torch.testing.assert_close(pooled, plain, atol=4e-3, rtol=2e-3)
    opening = windows[0].ids[:12].tolist()
    assert sum(line[:12].tolist() == opening for line in read) == (1 if shares else 3)


def test_padding_past_the_backbones_last_position_is_harmless():
    model = tiny.model(tiny.backbone("gpt2"))
    # A long question with a short step shares a batch with a short question that has many steps.
    shapes = [("\x01" * 200, ["\x02" * 9]), ("Why?", ["\x02" * 50] * 7)]
    windows = tiny.windows(model, [make_trace(question, steps) for question, steps in shapes * 2])
    model.backbone.batch_tokens = 8192
    torch.testing.assert_close(
        model.read_states(windows, pooled=True), model.read_states(windows), atol=4e-3, rtol=2e-3
    )
