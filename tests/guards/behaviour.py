"""Observes what ssae prints, serves and learns, through its public surface alone."""

import json
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import ssae
from guards.surface import RELEASED, printed
from ssae.traces import TraceReader

SAMPLE = Path(__file__).parents[1] / "samples" / "v1"
POOLS = RELEASED / "pools.jsonl"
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


def key_paths(value, prefix=""):
    """Every key of a JSON value, as "summary.scores.f1". The items of a list share their paths."""
    if isinstance(value, list):
        return sorted({path for item in value for path in key_paths(item, prefix)})
    if not isinstance(value, dict):
        return []
    return sorted(
        path for key, item in value.items() for path in (prefix + key, *key_paths(item, f"{prefix}{key}."))
    )


def json_commands(sample):
    """A call of each command that has --json."""
    data, out, backbone = sample / "data.jsonl", sample / "out", sample / "backbone"
    runtime = ["--backbone", backbone, "--device", "cpu", "--dtype", "float32", "--no-cache"]
    model = ["-m", sample / "frozen", *runtime]
    brief = ["--epochs", 1, "--min-updates", 0, "--validation-share", 0.3, "--width", 4]
    return {
        "steps": [data, "--full"],
        "train": [POOLS, "-o", out, *runtime, *brief],
        "run": [data, "-o", out, *model, "--explain-minutes", 0],
        "evaluate": [data, *model],
        "encode": [data, "-o", out, *model],
        "explain": [data, "-o", out, *model, "--tags", "kind"],
        "compare": [POOLS, *model, "--by", "correct"],
        "steer": [
            data,
            *model,
            "--limit",
            1,
            "--step",
            1,
            "--other",
            "So 7.",
            "--exchange",
            "--max-tokens",
            3,
        ],
        "probe": [POOLS, "-o", out, *model, "--inputs", "naive", "code", "--probes", "linear"],
        "check": [data, *model, "--reasons"],
        "sample": [data, "-o", out, "--llm", backbone, "--samples", 2, "--max-tokens", 3, "--shots", 0],
        "vote": [POOLS, *model],
    }


def json_keys(sample, command):
    out = printed(command, *json_commands(sample)[command], "--json")
    return key_paths([json.loads(line) for line in out.splitlines()])


def _ask_routes(port):
    step = {"question": "How many?", "steps": ["Then 89 times 3 is 267."]}
    bodies = {
        "/api/traces/0": None,
        "/api/analyse": {"question": "How many?", "solution": "She has 2 + 2 = 5."},
        "/api/decode": step | {"set": {"20": 0.3}},
        "/api/similar": step,
    }

    def ask(route, body=None):
        headers = {"Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:{port}{route}", body and json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return response.headers.get_content_type(), response.read()

    try:
        for _ in range(100):  # Until the server listens.
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        keys = {route: key_paths(json.loads(ask(route, body)[1])) for route, body in bodies.items()}
        return {"/": [ask("/")[0]]} | keys
    finally:
        signal.raise_signal(signal.SIGINT)


def routes(sample):
    """The keys that each route of `ssae serve` answers with. The server is stopped as a user stops it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    usual = signal.signal(signal.SIGINT, lambda *_: None)  # The server passes the signal on as it ends.
    try:
        with ThreadPoolExecutor(1) as pool:
            answers = pool.submit(_ask_routes, port)
            printed("serve", sample / "frozen", "--backbone", sample / "backbone", "--port", port)
    finally:
        signal.signal(signal.SIGINT, usual)
    return answers.result()


def objects(sample):
    """Objects whose attributes are public, though their classes do not show them."""
    model, reader = load(sample, "frozen"), TraceReader(sample / "data.jsonl")
    store, editor = ssae.CodeStore(sample / "frozen"), ssae.StepEditor(model, next(iter(reader)), 1)
    return {
        "SSAE": model,
        "SSAE.config": model.config,
        "TraceReader": reader,
        "CodeStore": store,
        "CodeStore.info": store.info,
        "StepEditor": editor,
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
