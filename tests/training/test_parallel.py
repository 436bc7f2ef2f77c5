"""Real processes, over gloo on loopback."""

import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import ssae
import tiny
from ranks import start, statuses
from ssae.sae.checkpoint import checkpoints
from ssae.traces.planted import planted_traces, write_planted

SETTINGS = {
    "frozen": tiny.TRAINING | {"epochs": 3, "idle_steps": 50},
    "paper": tiny.TRAINING | {"recipe": "paper", "width": 192, "epochs": 3, "learning_rate": 1e-3},
}
SHARDED = str(Path(__file__).with_name("sharded_on_cpu.py"))


@pytest.fixture
def launch():
    """Starts `ssae` on some ranks with the variables that torchrun sets."""
    started = []

    def start_all(ranks, args, program="ssae"):
        with socket.create_server(("127.0.0.1", 0)) as free:
            group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        group |= {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
        group["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "true"  # As `accelerate launch` does.
        group["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        for rank in map(str, range(ranks)):
            environment = group | {"RANK": rank, "LOCAL_RANK": rank} if ranks > 1 else {}
            started.append(start(program, args, environment))
        return started[-ranks:]

    yield start_all
    for process in started:
        process.kill()
    statuses(started)


def kill_after_checkpoint(processes, folder):
    deadline = time.monotonic() + 200
    while not any(int(path.name) >= 4 for path in checkpoints(folder)):
        assert time.monotonic() < deadline
        assert all(process.is_alive() for process in processes)
        time.sleep(0.005)
    for process in processes:
        process.kill()
    statuses(processes)
    assert not (folder / "config.json").exists()


@pytest.mark.parametrize(
    ("recipe", "ranks", "program"),
    [("frozen", 1, "ssae"), ("frozen", 2, "ssae"), ("paper", 2, "ssae"), ("paper", 2, SHARDED)],
    ids=["one process", "frozen under DDP", "paper under DDP", "paper under FSDP"],
)
def test_a_killed_and_resumed_job_matches_one_unbroken_process(
    data, tmp_path, launch, recipe, ranks, program
):
    settings = SETTINGS[recipe] | {
        "backbone": tiny.backbone(tie_word_embeddings=True),
        "micro_batch_tokens": 400,
        "explain_minutes": 0,
    }
    many, one = tmp_path / "many", tmp_path / "one"
    args = ["run", data, "-o", many, "--checkpoint-seconds=0", *tiny.flags(settings)]
    kill_after_checkpoint(launch(ranks, args, program), many / "model")
    assert statuses(launch(ranks, args, program)) == [0] * ranks
    ssae.run(data, one, **settings)

    tolerance = 0 if ranks == 1 else 2e-4
    weights = (load_file(folder / "model/model.safetensors") for folder in (many, one))
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)
    for ours, theirs in zip(tiny.figures(many / "model"), tiny.figures(one / "model"), strict=True):
        assert ours == pytest.approx(theirs, rel=10 * tolerance)
    ours, theirs = ssae.CodeStore(many), ssae.CodeStore(one)
    assert ours.info.parts == ranks
    assert ours.table(["trace_id", "step"]).to_pylist() == theirs.table(["trace_id", "step"]).to_pylist()
    np.testing.assert_allclose(ours.matrix().toarray(), theirs.matrix().toarray(), atol=5e-3)


def test_ranks_share_the_caching_with_no_step_lost_or_doubled(tmp_path, launch):
    write_planted(tmp_path / "data.jsonl", 700)
    args = ["train", tmp_path / "data.jsonl", "-o", tmp_path / "out", "--backbone", tiny.backbone()]
    assert statuses(launch(2, [*args, *tiny.flags(tiny.TRAINING | {"epochs": 0.01})])) == [0, 0]
    shards = [load_file(path)["keys"] for path in (tmp_path / "cache").rglob("*.safetensors")]
    assert len(shards) > 2
    keys = torch.cat(shards)
    assert len(keys) == len(keys.unique()) == sum(len(trace.steps) for trace in planted_traces(700))
