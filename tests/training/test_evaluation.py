import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from scipy import sparse

import ssae
import tiny
from ssae import make_trace
from ssae.store.code_statistics import CodeStatistics


def test_statistics_of_known_codes():
    statistics = CodeStatistics(4)
    for rows in ([[1, 2, 0, 0]], [[1, 0, 0, 0], [1, 2, 2, 0]]):
        statistics.add(sparse.csr_array(np.array(rows, np.float32)))
    expected = {"l0": 2, "l1": 3, "dead": 0.25, "always_on": 0.25, "activation_ratio": 0.5, "jaccard": 0.5}
    assert asdict(statistics.result()) == pytest.approx(expected)


@pytest.mark.parametrize("recipe", ["frozen", "paper"])
def test_figures_equal_those_of_one_plain_pass(recipe):
    model, traces = tiny.model(recipe=recipe), tiny.TRACES[:12]
    model.backbone.chunk_tokens, model.backbone.batch_tokens = 700, 300
    batch = tiny.batch(model, traces)
    output, result = model(batch), ssae.evaluate(traces, model)
    assert result.nll == pytest.approx(output.nll.mean().item(), rel=1e-4)
    assert result.nll_backbone == pytest.approx(-batch.states.logprobs.mean().item(), rel=1e-4)
    assert result.l1 == pytest.approx(output.codes.sum(1).mean().item(), rel=1e-3)
    assert result.nll_shuffled_code != pytest.approx(result.nll, rel=1e-4)
    assert result.steps == sum(len(trace.steps) for trace in traces)
    assert (
        result.in_context.tokens + result.not_in_context.tokens + result.steps
        == result.tokens
        == len(output.nll)
    )


def test_tokens_are_told_apart_by_the_context():
    result = ssae.evaluate([make_trace("1+2", ["1*1*7", "7=2"])], tiny.model())
    assert (result.in_context.tokens, result.not_in_context.tokens) == (4, 4)


def test_exact_match_is_what_greedy_decoding_achieves(tmp_path):
    traces = tiny.TRACES[:3]
    settings = tiny.TRAINING | {"width": 32, "min_updates": 60, "learning_rate": 0.01, "validation_share": 0}
    model = ssae.train(traces, tmp_path / "out", backbone=tiny.backbone(), **settings)
    traces = tiny.TRACES[:4]
    matches = [
        decoded == step.text
        for encoded in model.encode(traces)
        for decoded, step in zip(
            model.decode(encoded.contexts, encoded.codes, max_tokens=40), encoded.trace.steps, strict=True
        )
    ]
    assert 0 < ssae.evaluate(traces, model).exact_match == np.mean(matches) < 1


def test_a_single_step_and_features_that_never_fire_cause_no_nan():
    model = tiny.model(behaviours=0, numbers=0, track_code=False)
    with torch.no_grad():
        model.encoder.bias.fill_(-1e3)
    result = ssae.evaluate([make_trace("One?", ["Yes."])], model)
    assert (result.dead, result.l0, result.nll_shuffled_code, result.jaccard) == (1, 0, None, None)
    json.dumps(asdict(result), allow_nan=False)


def test_batches_are_halved_when_memory_runs_out_and_nothing_counts_twice(caplog):
    model, traces, calls = tiny.model(), tiny.TRACES[:3], []
    whole = ssae.evaluate(traces, model)

    def allocate(module, inputs):
        calls.append(module)
        if len(calls) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.decoder.register_forward_pre_hook(allocate)
    halved = ssae.evaluate(traces, model)
    assert "Memory ran out" in caplog.text
    assert (halved.steps, halved.tokens) == (whole.steps, whole.tokens)
    assert halved.nll == pytest.approx(whole.nll, rel=1e-4)
