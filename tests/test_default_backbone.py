"""The one test on a real backbone. It downloads SmolLM2-135M."""

import torch

import ssae
from ssae.traces.planted import planted_traces


def test_a_short_training_with_default_settings_beats_the_backbone(tmp_path):
    ssae.train(
        planted_traces(24), tmp_path / "model", epochs=8, min_updates=0, warmup_updates=5, batch_steps=24
    )
    model, unseen = ssae.SSAE.from_pretrained(tmp_path / "model"), planted_traces(4, seed=1)
    result = ssae.evaluate(unseen, model)
    assert (model.features, model.groups["concept"]) == (2176, range(1152, 2176))
    assert result.nll < min(result.nll_backbone, result.nll_shuffled_code) - 0.3

    encoded = model.encode(unseen[0])
    assert all(model.decode(encoded.contexts[:2], encoded.codes[:2], max_tokens=8))
    if model.device.type == "cpu":
        torch.testing.assert_close(model.encode(unseen)[0].codes, encoded.codes, atol=2e-4, rtol=0)
