"""A program that follows the released docs keeps working: each of their examples runs, on tiny stand-ins."""

import re
import runpy
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

import ssae
from guards.breaks import BREAKS
from guards.commands import CommandError, printed, served
from guards.stand_ins import examples

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
SMALLER = {
    "412=": "12=",
    "--moves verify plan": "--moves verify plan doubt",  # A later example sweeps `doubt`.
    "--count 2000": "--count 20",
    "$SLURM_ARRAY_TASK_ID": "0",
    "max_new_tokens=100": "max_new_tokens=4",
}
"""The only changes to an example's own words, apart from the URL of the server."""
TRAINING = {"epochs": 1, "min_updates": 0}
WRITING = {"max_tokens": 4, "shots": 0}
QUICK = {
    "train": TRAINING,
    "run": {"explain_minutes": 0, "limit": 4},
    "check": {"limit": 4},
    "explain": {"examples": 1, "llm_features": 2},
    "fit-moves": {"networks": 2, "epochs": 1},
    "probe": {"probes": "linear", "inputs": "code"},
    "steer": {"limit": 1, "max_tokens": 4},
    "sample": WRITING | {"samples": 2},
    "sweep": WRITING | {"strengths": 1},
    "report": {"reconstructions": 2},
    "directions": {
        "max_tokens": 4,
        "updates": 1,
        "trials": 1,
        "training_questions": 2,
        "validation_questions": 2,
    },
}
"""Settings that are added where an example does not give them."""


def quick_flags(command, args):
    settings = dict(QUICK.get(command, {}))
    if command == "run" and "-m" not in args:
        settings |= TRAINING
    if "epochs" in settings and command != "fit-moves" and not {"--init", "big.toml"} & set(args):
        settings["backbone"] = "backbone"
    if "benchmarks/paper_cpu.toml" in args:
        settings["keep_layers"] = 1
    if "--behaviours-only" in args:
        settings = {}
    if command == "check" and not args[0].endswith(".jsonl"):
        settings = {}  # A store refuses flags for reading.
    if command == "explain" and "--llm" not in args:
        del settings["llm_features"]
    if command == "vote" and "--llm" in args:
        settings = {"max_steps": 2, "step_tokens": 4, "shots": 0}
    by_flag = {"--" + name.replace("_", "-"): value for name, value in settings.items()}
    return [f"{flag}={value}" for flag, value in by_flag.items() if flag not in args]


def remove(name):
    """An example's output starts new, though a stand-in or an earlier example may have its name."""
    if Path(name).is_dir():
        shutil.rmtree(name)
    Path(name).unlink(missing_ok=True)


def run_line(line, monkeypatch):
    """A launcher's command runs in one process. Lines without ssae, such as `make`, are passed over."""
    if call := re.match(r"python -m (ssae\.\S+)(.*)", line):
        monkeypatch.setattr(sys, "argv", [call[1], *call[2].split()])
        runpy.run_module(call[1], run_name="__main__")
    elif call := re.search(r"(?:^|[ /])ssae (.*)", line):
        command, *args = shlex.split(call[1])
        if "-o" in args:
            remove(args[args.index("-o") + 1])
        if command == "serve":
            assert b"<html" in served(args, {"/": None})["/"]
        else:
            assert printed(command, *args, *quick_flags(command, args))


def run_python(program, monkeypatch):
    for output in re.findall(r'ssae\.(?:train|sample|sweep)\(\s*"[^"]+", "([^"]+)"', program):
        remove(output)
    with monkeypatch.context() as patch:
        patch.setattr(ssae, "train", partial(ssae.train, backbone="backbone", **TRAINING))
        patch.setattr(ssae, "sample", partial(ssae.sample, **WRITING))
        exec(program, {})


def uses_in(page):
    """Each line of shell with the way to run it, and each Python example with its way."""
    for language, text in examples()[page]:
        if language == "python":
            yield text, run_python
        elif language == "sh":
            yield from ((line.partition(" # ")[0].strip(), run_line) for line in text.splitlines())


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("page", examples())
def test_the_examples_run(page, among_stand_ins, server, monkeypatch):
    server.pose_as("llama-server")
    reply = "It adds the two numbers.\nThe answer is 7."
    on_its_own_route = {"content": reply, "stop_type": "eos"}
    server.answer = lambda body: on_its_own_route if "prompt" in body else server.says(reply)
    replacements, faults = SMALLER | {"http://localhost:8000/v1": server.url}, []
    for written, run in uses_in(page):
        is_meant_to_break = any(line.startswith(use) for use in BREAKS for line in written.splitlines())
        example = written
        for old, new in replacements.items():
            example = example.replace(old, new)
        try:
            run(example, monkeypatch)
        except (CommandError, ssae.SSAEError, AttributeError, ImportError, TypeError, KeyError) as error:
            if not is_meant_to_break:
                faults.append(f"{written}\n  fails: {error!r}")
        else:
            if is_meant_to_break:
                faults.append(f"{written}\n  works, so take it out of breaks.py")
    assert not faults, "\n".join(faults)


@pytest.mark.skipif(not CHANGELOG.exists(), reason="There is no changelog.")
@pytest.mark.parametrize("use", BREAKS)
def test_each_break_is_in_the_changelog(use):
    assert BREAKS[use] in " ".join(CHANGELOG.read_text(encoding="utf-8").split())
