import torch

import ssae
import tiny


def test_the_baseline_counts_tokens_and_its_decoder_learns_to_use_them(data, tmp_path):
    ssae.train(data, tmp_path, backbone=tiny.backbone(), bag_of_tokens=True, **tiny.TRAINING)
    model = ssae.SSAE.from_pretrained(tmp_path)
    steps = ("So she has the pens.", "So pens has the she.", "So she has has the pens.")
    codes = [model.encode(ssae.make_trace("How many?", [step])).codes for step in steps]
    assert torch.equal(codes[0], codes[1])
    assert not torch.equal(codes[0], codes[2])
    evaluation = ssae.evaluate(data, model)
    assert evaluation.nll < evaluation.nll_shuffled_code
