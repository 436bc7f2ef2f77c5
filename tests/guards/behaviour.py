"""Observes what ssae learns and encodes, through its public surface alone."""

import json
import shutil
from pathlib import Path

import ssae

SAMPLE = Path(__file__).parents[1] / "samples" / "dad9b7b"
RELEASED = Path(__file__).with_name("released")
POOLS = SAMPLE / "pools.jsonl"
ON_CPU = {"device": "cpu", "dtype": "float32"}
SOLUTIONS = {
    "Tom has 3 boxes of 12 eggs and breaks 5. How many are left?": [
        "He has 3 * 12 = 36 eggs.",
        "Wait, let me check that: 36 / 3 = 12.",
        "So 36 - 5 = 31 are left.",
    ],
    "Solve x^2 = 49 for x > 0.": ["Take the root: x = √49.", "The answer is \\boxed{7}."],
    "What is 15% of 80?": ["15% of 80 is 0.15 * 80 = 13."],
}


def copy_of_sample(folder):
    return Path(shutil.copytree(SAMPLE, folder / "sample"))


def load(sample, name):
    return ssae.SSAE.from_pretrained(sample / name, backbone=sample / "backbone", **ON_CPU)


def holds(opened, stored):
    """Whether every stored value is in `opened`, which may have gained keys at any depth."""
    if isinstance(stored, dict):
        return all(key in opened and holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


def stored_record(path):
    return {
        key: value for key, value in json.loads(path.read_bytes()).items() if not key.startswith("format")
    }


def loss_curve(sample, name):
    """The logged figures of 40 seeded updates. Every setting is given, since defaults may change."""
    recipe = "paper" if name.startswith("paper") else "frozen"
    inputs = json.loads((sample / recipe / "model/config.json").read_bytes())["provenance"]["inputs"]
    settings = {key: value for key, value in inputs.items() if key not in ("data", "init", "role_clusters")}
    settings |= {"backbone": sample / "backbone", "cache": False, "min_updates": 40, "batch_steps": 8}
    settings |= {"epochs": 1, "learning_rate": 5e-3, "warmup_updates": 5, "idle_steps": 50}
    if name == "frozen, continued":
        del settings["recipe"]
        settings["init"] = sample / "frozen"
    if name == "paper, all weights":
        settings |= {"lora_rank": 0, "code_mlp": False}
    ssae.train(POOLS, sample / "out", **settings, **ON_CPU)
    lines = [json.loads(line) for line in (sample / "out/metrics.jsonl").read_bytes().splitlines()]
    figures = ("update", "nll", "l1", "sparsity_weight", "learning_rate")
    return {figure: [line[figure] for line in lines if line["split"] == "train"] for figure in figures}


def math_small_codes():
    """Each step's active features, with their values."""
    model = ssae.SSAE.from_pretrained("math-small", **ON_CPU)
    traces = [ssae.make_trace(question, steps) for question, steps in SOLUTIONS.items()]
    return {
        step.text: {str(feature): round(value, 5) for feature, value in enumerate(code) if value}
        for encoded in model.encode(traces)
        for step, code in zip(encoded.trace.steps, encoded.codes.tolist(), strict=True)
    }
