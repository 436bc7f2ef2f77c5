"""On CUDA, or on MPS. Skipped without either."""

import subprocess
import sys

import pytest
import torch

import ssae
import tiny

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU"
)
RECIPES = {"frozen": {"width": 16}, "paper": {"recipe": "paper", "learning_rate": 1e-3}}


@pytest.mark.parametrize("recipe", RECIPES)
def test_float32_on_a_gpu_computes_what_the_cpu_does(recipe):
    cpu, gpu = (tiny.model(recipe=recipe, device=device) for device in ("cpu", "auto"))
    gpu.load_weights(cpu.weights())
    ours, theirs = gpu.encode(tiny.TRACES[0]), cpu.encode(tiny.TRACES[0])
    assert gpu.device.type != "cpu"
    torch.testing.assert_close(ours.codes, theirs.codes, atol=2e-3, rtol=0)
    assert gpu.decode(ours.contexts, theirs.codes, max_tokens=3) == cpu.decode(
        ours.contexts, theirs.codes, max_tokens=3
    )


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_run_in_the_gpus_own_dtype_learns(recipe, tmp_path):
    summary = ssae.run(
        tiny.TRACES, tmp_path / "run", backbone=tiny.backbone(), min_updates=300, **RECIPES[recipe]
    )
    assert summary.evaluation.dtype != "float32"
    assert summary.evaluation.nll < summary.evaluation.nll_shuffled_code < summary.evaluation.nll_backbone


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize(
    "strategy",
    [["--multi_gpu"], ["--use_fsdp", "--fsdp_version=2", "--fsdp_auto_wrap_policy=TRANSFORMER_BASED_WRAP"]],
)
def test_two_gpus_match_one(data, tmp_path, strategy):
    settings = {
        "backbone": tiny.backbone(),
        "dtype": "float32",
        "epochs": 4,
        "min_updates": 0,
        "warmup_updates": 0,
    } | RECIPES["paper"]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes=2", *strategy]
    command = ["-m", "ssae", "train", data, "-o", tmp_path / "two", *tiny.flags(settings)]
    subprocess.run([*launcher, *command], check=True, timeout=600)
    ssae.train(data, tmp_path / "one", **settings)
    for ours, theirs in zip(tiny.figures(tmp_path / "two"), tiny.figures(tmp_path / "one"), strict=True):
        assert ours == pytest.approx(theirs, rel=5e-3)
