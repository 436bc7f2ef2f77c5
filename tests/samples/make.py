"""Writes a tiny sample of the current version of every stored format.

    python tests/samples/make.py tests/samples/NAME

Each folder here holds what one release wrote, and is named after it. `unreleased/` is for the versions that
were raised since the last release: remove it and write it again. The others never change. `before-f09910a/`
holds single records in the formats of that release, written before it for the tests of their modules.

All samples use the backbone, the traces and the pools of the first release's folder. `think-small-*` need the
real SmolLM2-135M.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

from torch.optim.optimizer import register_optimizer_step_post_hook

import ssae
from ssae.sae.move_head import Widths
from ssae.traces.planted import planted_traces

FIRST_RELEASE = Path(__file__).with_name("dad9b7b").resolve()
SHARED = ("backbone", "data.jsonl", "pools.jsonl")
ON_CPU = {"device": "cpu", "dtype": "float32", "cache": False}
SHAPE = {"backbone": "backbone", "step_tokens": 16}
BRIEF = SHAPE | {"width": 4, "epochs": 3, "min_updates": 0, "validation_share": 0}
TRAINING = BRIEF | {"expansion": 4, "behaviours": 4, "numbers": 1}
FITTING = {"networks": 2, "epochs": 2}
MOVE_OF_KIND = {
    "given": "read",
    "plan": "plan",
    "convert": "analyze",
    "check": "verify",
    "conclude": "answer",
}
THINKING_IDS = ("clock-direct", "digit-doubting")


def write_labelled():
    with Path("labelled.jsonl").open("w", encoding="utf-8") as file:
        for trace in planted_traces(16):
            moves = [MOVE_OF_KIND.get(step.metadata["kind"], "implement") for step in trace.steps]
            row = {
                "question": trace.question,
                "steps": [step.text for step in trace.steps],
                "gold": trace.gold,
                "move": moves,
                "doubt": [move == "verify" for move in moves],
            }
            print(json.dumps(row), file=file)


def write_run():
    """A run of the default design with every part. Its codes and explanation are made once it has a head."""
    ssae.run("labelled.jsonl", "run", explain_minutes=0, **TRAINING, **ON_CPU)
    ssae.fit_moves("labelled.jsonl", "run", **FITTING, **ON_CPU)
    shutil.rmtree("run/explanation")
    ssae.run("labelled.jsonl", "run", explain_minutes=0.02, **TRAINING, **ON_CPU)
    ssae.probe("pools.jsonl", "run", targets=["correctness"], inputs=["naive", "code"], **ON_CPU)
    ssae.vote("pools.jsonl", "run", "voting", tau=0.8, aggregate="mean", **ON_CPU)
    ssae.discover("pools.jsonl", "run", target="correct", out="discovery.json", **ON_CPU)


def write_stopped():
    """The training of `run`, stopped by Ctrl-C in its first update."""
    hook = register_optimizer_step_post_hook(lambda *_: signal.raise_signal(signal.SIGINT))
    with hook, suppress(KeyboardInterrupt):
        ssae.train("labelled.jsonl", "stopped", **TRAINING, **ON_CPU)


def write_other_models():
    ssae.train("labelled.jsonl", "behaviours", behaviours_only=True, behaviours=4, **SHAPE, **ON_CPU)
    ssae.train("labelled.jsonl", "bag", bag_of_tokens=True, **BRIEF, **ON_CPU)
    ssae.encode("data.jsonl", "run", "codes-only", codes_only=True, **ON_CPU)


def write_steering():
    few = {"method": "mean", "trials": 1, "training_questions": 2, "validation_questions": 2}
    writing = {"llm": "backbone", "max_tokens": 6, **ON_CPU}
    ssae.directions("labelled.jsonl", "directions", model="run", moves=["implement"], **few, **writing)
    ssae.sweep("data.jsonl", "sweep", directions="directions", strengths=1, judge="run", shots=0, **writing)
    ssae.settle("data.jsonl", "run", "settled", llm="backbone", cuts=3, **ON_CPU)


def write_think_small():
    """The store has the model's codes, with each step's norm, and its head's moves."""
    traces = [trace for trace in ssae.read_traces("thinking") if trace.id in THINKING_IDS]
    ssae.annotate(traces, "think-small", "think-small-codes", **ON_CPU)
    ssae.fit_moves("labelled.jsonl", "think-small", "copy", afresh=True, keep_worse=True, **FITTING, **ON_CPU)
    Path("copy/moves").rename("think-small-head")


def write_mark():
    """It has labels of each kind of place, and an audit that is half done."""
    mark = ssae.teach(
        "run", "checks", examples="Let me check.", pattern="check", out="checks.mark.json", **ON_CPU
    )
    mark.answer(mark.next_step(), False)
    audit = mark.audit(4)
    for label in (True, False):
        audit.answer(audit.next_step(), label)


def write_expected():
    """What the models and their parts compute, for later versions to compute again."""
    traces, expected = ssae.read_traces("data.jsonl"), {}
    for name in ("run", "behaviours", "bag"):
        model = ssae.SSAE.from_pretrained(name, device="cpu", dtype="float32")
        codes = model.encode(traces[1]).codes.double().round(decimals=5).tolist()
        expected[name] = {"identity": model.identity(), "codes": codes}
    expected["step_scores"] = [found.step_scores for found in ssae.check(traces, "run", **ON_CPU)]
    Path("expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")


def main(out):
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, SSAE_CACHE=cache),
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        patch.object(Path, "resolve", lambda path: path),  # So that no record holds a path of this machine.
        patch.object(Widths.__new__, "__defaults__", (2, 1)),  # A head is otherwise a megabyte.
    ):
        shutil.copytree(FIRST_RELEASE / "backbone", "backbone")
        shutil.copy(FIRST_RELEASE / "data.jsonl", ".")
        shutil.copy(FIRST_RELEASE / "pools.jsonl", ".")
        write_labelled()
        write_run()
        write_stopped()
        write_other_models()
        write_steering()
        write_think_small()
        write_mark()
        write_expected()
        left_out = shutil.ignore_patterns(*SHARED, "copy", "replaced", "report.html", "*.svg", ".*")
        shutil.copytree(".", out, ignore=left_out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
