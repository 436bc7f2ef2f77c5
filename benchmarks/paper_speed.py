"""The `paper` recipe against plain_paper.py: a pass per step, padded batches of 8 in file order, no KV cache.

python benchmarks/paper_speed.py DATA_FOLDER [training] [encoding] [long] [decoding] [checkpointing]
"""

import sys
import tempfile
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import torch

import plain_paper as plain
import ssae
from measuring import cost_of, seconds_of
from scale import BACKBONE, sized
from ssae.cli.main import main
from ssae.training.loop import Trainer
from ssae.training.settings import resolve

DATA = Path(sys.argv[1])
GSM8K = DATA / "gsm8k/train.jsonl"
TRAINING_TRACES = 16


def untrained() -> ssae.SSAE:
    torch.manual_seed(0)
    return ssae.SSAE.create(resolve({"recipe": "paper", "context_tokens": 4096, "backbone": BACKBONE}).model)


def in_eights(items):
    return [items[start : start + 8] for start in range(0, len(items), 8)]


def compare(title: str, unit: str, ours: float, theirs: float) -> None:
    print(f"{title}: {ours:.2f} {unit}/s against {theirs:.2f}, {ours / theirs:.1f} times", flush=True)


def training() -> None:
    """Each side in a process of its own. Its first update also pays for fresh memory, and is not timed."""
    steps, speeds = sum(len(trace.steps) for trace in ssae.read_traces(GSM8K, limit=TRAINING_TRACES)), []
    for flags in (["--plain"], []):
        with tempfile.TemporaryDirectory() as folder:
            cost = cost_of(__file__, DATA, "--train", folder, *flags)
            speeds.append(steps / float(Path(folder, "seconds").read_text()))
        print(f"{'Plain' if flags else 'Our'} training takes {cost.gigabytes:.2f} GB", flush=True)
    compare("Training on GSM8K", "steps", speeds[1], speeds[0])


def checkpointing() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of(__file__, DATA, "--train", folder, "--gradient-checkpointing")
    print(f"With --gradient-checkpointing, our training takes {cost.gigabytes:.2f} GB", flush=True)


def train_plainly(folder: str) -> None:
    model = untrained().train()
    examples = plain.examples(model, ssae.read_traces(GSM8K, limit=TRAINING_TRACES))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=True)

    def update(batches: list) -> None:
        for batch in batches:
            codes = plain.encode(model, batch)
            nlls = plain.step_nlls(model, batch, codes + 0.01 * torch.randn_like(codes))
            ((nlls.sum() + 1e-4 * codes.sum()) / len(examples)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()

    update(in_eights(examples)[:1])
    Path(folder, "seconds").write_text(str(seconds_of(lambda: update(in_eights(examples)))))


def train_in_this_process(folder: str, *flags: str) -> None:
    """The real command, for two updates on the same traces. It leaves the second one's time in `folder`."""
    update = Trainer._update

    def timed(trainer: Trainer) -> dict:
        figures = {}
        Path(folder, "seconds").write_text(str(seconds_of(lambda: figures.update(update(trainer)))))
        return figures

    Trainer._update = timed
    two_updates = ["--epochs=2", "--min-updates=0", "--validation-share=0", "--batch-steps=1000"]
    command = ["train", str(GSM8K), "-o", f"{folder}/out", "--recipe=paper", f"--limit={TRAINING_TRACES}"]
    if status := main([*command, *two_updates, f"--backbone={BACKBONE}", "--json", *flags]):
        sys.exit(status)


@torch.no_grad()
def _encoding(title: str, model: ssae.SSAE, traces: list[ssae.Trace]) -> None:
    examples, codes = plain.examples(model, traces), {}
    plain.encode(model, examples[:2])
    theirs = seconds_of(
        lambda: codes.update(plain=[plain.encode(model, batch) for batch in in_eights(examples)])
    )
    ours = seconds_of(lambda: codes.update(ours=[trace.codes for trace in model.encode(traces)]))
    cosine = torch.cosine_similarity(torch.cat(codes["plain"]).cpu(), torch.cat(codes["ours"])).min()
    compare(f"{title} (least cosine {cosine:.4f})", "steps", len(examples) / ours, len(examples) / theirs)


def encoding() -> None:
    _encoding("Encoding GSM8K", untrained(), ssae.read_traces(GSM8K, limit=128))


def long() -> None:
    model, traces = untrained(), []
    for trace in ssae.read_traces(DATA / "long/r1_traces.jsonl", limit=2):
        texts = [trace.question, *(step.text for step in trace.steps)]
        fitting = sum(
            end <= sized(2000, 400)
            for end in accumulate(len(ids) + 1 for ids in model.layout.tokenize(texts))
        )
        traces.append(replace(trace, steps=trace.steps[: fitting - 1]))
    _encoding("Encoding the first 2,000 tokens of two R1 traces", model, traces)


@torch.no_grad()
def decoding() -> None:
    """24 tokens a step, GSM8K's mean. END is switched off, so that both sides write as many."""
    model, traces = untrained(), ssae.read_traces(GSM8K, limit=8)
    model.end.bias.fill_(-1e4)
    encoded, examples = model.encode(traces), plain.examples(model, traces)
    contexts = [context for trace in encoded for context in trace.contexts]
    codes = torch.cat([trace.codes for trace in encoded]).to(model.device)
    batches = list(zip(in_eights(examples), in_eights(codes), strict=True))
    theirs = seconds_of(lambda: [plain.decode(model, *batch, max_tokens=24) for batch in batches])
    ours = seconds_of(lambda: model.decode(contexts, codes, max_tokens=24))
    compare("Decoding GSM8K", "tokens", 24 * len(codes) / ours, 24 * len(codes) / theirs)


PARTS = {part.__name__: part for part in (training, encoding, long, decoding, checkpointing)}
if "--plain" in sys.argv:
    train_plainly(sys.argv[3])
elif "--train" in sys.argv:
    train_in_this_process(*sys.argv[3:])
else:
    for name in sys.argv[2:] or PARTS:
        PARTS[name]()
