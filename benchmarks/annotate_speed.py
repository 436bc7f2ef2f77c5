"""`annotate` on thinking against a bare pass, in float32 and in 8 bits, and `run -m think-small` against it.

python benchmarks/annotate_speed.py DATA_FOLDER [TRACES]

The bare pass takes the same traces, end to end in windows of 1,024 tokens, to the same layer, and keeps
nothing. Times are those of the process, so that other work on the machine matters less.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

import ssae

WINDOW, LEAST_CHARACTERS = 1024, 6000


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


count = int(sys.argv[2]) if len(sys.argv) > 2 else 20
traces = ssae.read_traces(Path(sys.argv[1]) / "thinking/maths.jsonl.xz", limit=20 * count)
traces = [trace for trace in traces if len(trace.text) > LEAST_CHARACTERS][:count]
transformers.logging.set_verbosity_error()  # It would list the layers that the bare model leaves out.
models = {dtype: ssae.SSAE.from_pretrained("think-small", dtype=dtype) for dtype in ("auto", "int8")}
usual = models["auto"]
bare_model = transformers.AutoModel.from_pretrained(
    usual.backbone.name, dtype=usual.backbone.dtype, num_hidden_layers=usual.layer
)
texts = ["\n".join([trace.question, *(step.text for step in trace.steps)]) for trace in traces]
ids = torch.tensor([token for line in usual.layout.tokenize(texts) for token in line])


@torch.inference_mode()
def bare() -> None:
    for window in ids.split(WINDOW):
        bare_model(window[None], use_cache=False)


warm_up = ssae.make_trace("What is 2 + 2?", "It is 4.")
for model in models.values():  # No figure pays for imports, or for loading the backbone.
    ssae.annotate([warm_up], model, cache=False)
found, run = {}, ssae.run
bare_seconds = cpu_seconds(bare)
seconds = {
    dtype: cpu_seconds(lambda d=dtype: found.update({d: ssae.annotate(traces, models[d], cache=False)}))
    for dtype in models
}
with tempfile.TemporaryDirectory() as folder:
    run_seconds = cpu_seconds(lambda: run(traces, folder, model=usual, cache=False))
bare_seconds = (bare_seconds + cpu_seconds(bare)) / 2

print(f"{len(ids):,} tokens; bare in {usual.backbone.precision}: {len(ids) / bare_seconds:,.0f} tokens/s")
for dtype, taken in seconds.items():
    print(f"annotate, {dtype}: {bare_seconds / taken:.0%} of the bare pass")
moves = [np.array([move for trace in each for move in trace.moves]) for each in found.values()]
print(f"Moves that are the same in 8 bits: {(moves[0] == moves[1]).mean():.1%} of {len(moves[0]):,}")
print(f"run: {run_seconds / seconds['auto']:.2f} times as long as annotate")
