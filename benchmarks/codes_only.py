"""`encode --codes-only` against a bare pass and against an earlier release, and its memory on more traces.

python benchmarks/codes_only.py DATA_FOLDER RELEASED_SOURCE [TOKENS]

RELEASED_SOURCE is the src folder of that release. Speed is measured with math-small on the first traces
of each set that hold about TOKENS tokens, and memory on twice as many traces and on ten times that. A long
trace takes memory of its own, so the fewer traces are also measured with the longest of all among them.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import ssae
from measuring import cost_of, seconds_of
from ssae.backbone.layout import SEPARATOR, by_length

SETS = {"GSM8K": "gsm8k/test.jsonl", "thinking": "thinking/maths.jsonl.xz"}
# It prints the seconds that `encode` takes from an empty cache, once the model is loaded and warm.
RELEASED = """
import sys, tempfile, time, ssae
model = ssae.SSAE.from_pretrained("math-small")
model.encode(ssae.make_trace("What is 2 + 2?", "It is 4."), logprobs=True)
with tempfile.TemporaryDirectory() as folder:
    started = time.perf_counter()
    ssae.encode(sys.argv[1], model, folder + "/codes", cache_dir=folder, limit=int(sys.argv[2]))
    print(time.perf_counter() - started)
"""

data, released_source = Path(sys.argv[1]), sys.argv[2]
wanted_tokens = int(sys.argv[3]) if len(sys.argv) > 3 else 6000
transformers.logging.set_verbosity_error()  # It would list the layers that the bare model leaves out.
model = ssae.SSAE.from_pretrained("math-small")
backbone = model.backbone
bare_model = transformers.AutoModel.from_pretrained(
    backbone.name, revision=backbone.revision, dtype=backbone.dtype, num_hidden_layers=model.layer
).to(model.device)


def first_traces(path: Path) -> tuple[int, list[torch.Tensor]]:
    """How many traces hold the wanted tokens, and the ids of their windows."""
    count, lines = 0, []
    for trace in ssae.read_traces(path, limit=wanted_tokens // 20):
        windows = (torch.tensor(window.ids).long() for window in model.layout.lay_out(trace))
        lines += [ids.masked_fill(ids == SEPARATOR, model.layout.separator) for ids in windows]
        count += 1
        if count > 1 and sum(map(len, lines)) >= wanted_tokens:
            break
    return count, lines


@torch.inference_mode()
def bare(lines: list[torch.Tensor]) -> None:
    """The layers up to the encoder's, on ready tokens in length-sorted batches. Nothing is kept."""
    for batch in by_length(list(map(len, lines)), backbone.batch_tokens):
        ids = pad_sequence([lines[index] for index in batch], batch_first=True)
        bare_model(ids.to(model.device), use_cache=False).last_hidden_state[:, -1].cpu()


def codes_only(path: Path, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ssae.encode(path, model, Path(folder, "codes"), cache_dir=folder, limit=count, codes_only=True)


def released_seconds(path: Path, count: int) -> float:
    command = [sys.executable, "-c", RELEASED, str(path), str(count)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": released_source}))


def peak_gigabytes(path: Path, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-o", Path(folder, "codes"), "--cache-dir", folder, "--limit", count, "--codes-only"]
        return cost_of("-m", "ssae", "encode", path, "-m", "math-small", *flags).gigabytes


def peak_with_longest(path: Path, count: int, among: int) -> float:
    """The longest of the first `among` traces takes the place of one of the first `count`."""
    traces = ssae.read_traces(path, limit=among)
    longest = max(traces, key=lambda trace: len(trace.text))
    chosen = [*[trace for trace in traces if trace is not longest][: count - 1], longest]
    rows = ({"question": one.question, "steps": [step.text for step in one.steps]} for one in chosen)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "traces.jsonl")).write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        return peak_gigabytes(file, count)


def measure(name: str, path: Path) -> str:
    count, lines = first_traces(path)
    bare(lines[:1])
    codes_only(path, 1)
    # In the order ABCBA, so that a drift in the machine's speed favours none.
    bare_seconds, our_seconds = seconds_of(lambda: bare(lines)), seconds_of(lambda: codes_only(path, count))
    released = released_seconds(path, count)
    our_seconds = (our_seconds + seconds_of(lambda: codes_only(path, count))) / 2
    bare_seconds = (bare_seconds + seconds_of(lambda: bare(lines))) / 2
    few = 2 * count  # Fewer would not fill one chunk of batches, and that alone takes less memory.
    little, much = peak_gigabytes(path, few), peak_gigabytes(path, 10 * few)
    with_longest = peak_with_longest(path, few, 10 * few)
    tokens = sum(map(len, lines))
    return (
        f"{name}, {count} traces of {tokens:,} tokens, {backbone.precision} on {model.device}\n"
        f"  codes only: {tokens / our_seconds:,.0f} tokens/s\n"
        f"  against the bare pass: {bare_seconds / our_seconds:.0%}\n"
        f"  against the released encode: {released / our_seconds:.2f} times\n"
        f"  peak memory: {little:.2f} GB on {few} traces, {much:.2f} GB on {10 * few}"
        f" ({much / little:.2f} times)\n"
        f"  with the longest among the {few}: {with_longest:.2f} GB ({much / with_longest:.2f} times)"
    )


print(*[measure(name, data / file) for name, file in SETS.items()], sep="\n")
