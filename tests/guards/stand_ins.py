"""Tiny models and small files, under the names that the examples of the released docs use."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import ssae
import tiny
from ssae import bundled

SAMPLES = Path(__file__).parents[1] / "samples"
RELEASED = Path(__file__).with_name("released")
LANGUAGE_MODELS = ("SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct", "SmolLM2-360M")
TRACE_FILES = (
    *(
        "traces.jsonl",
        "solutions.jsonl",
        "logs.jsonl",
        "train.jsonl",
        "more.jsonl",
        "other.jsonl",
        "labelled.jsonl",
    ),
    *("pools.jsonl", "traces/a.jsonl", "gsm8k-aug.txt", "word-problems", "thinking"),
    *("DATA_FOLDER/gsm8k/train.jsonl", "DATA_FOLDER/gsm8k/test.jsonl"),
)


def examples():
    """For each page, its blocks as pairs of a language and a text."""
    _, *parts = re.split(
        r"^## Page (.*)\n", (RELEASED / "examples.md").read_text(encoding="utf-8"), flags=re.M
    )
    pages = zip(parts[::2], parts[1::2], strict=True)
    return {page: re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M) for page, text in pages}


def traces(numbers, models=("DeepSeek-R1", "QwQ-32B")):
    """A trace by each model for each question, with every field that an example names."""
    for number in numbers:
        for at, model in enumerate(models):
            is_right = (number + at) % 3 > 0
            total = number + (4 if is_right else 5)
            moves = {
                f"She starts with {number}.": "read",
                "First I will add them.": "plan",
                f"So {number} + 4 = {total}.": "implement",
                "Wait, let me check.": "verify",
                f"The answer is {total}.": "answer",
            }
            checks = [move == "verify" for move in moves.values()]
            yield {
                "question": f"Ana has {number} pens and gets 4. How many?",
                "steps": list(moves),
                "gold": str(number + 4),
                "label": -1 if is_right else 2,
                "move": list(moves.values()),
                "act": list(moves.values()),
                "doubt": checks,
                "unsure": checks,
                "model": model,
                "domain": "gsm8k" if number % 2 else "missing premise",
                "pred_score": 0.4 + 0.2 * is_right,
                "prompt": "brief",
            }


def _write(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def _write_data():
    for name in TRACE_FILES:
        _write(name, traces(range(10, 22)))
    _write("test.jsonl", traces(range(30, 36)))
    _write("study.jsonl", traces(range(10, 22), ("DeepSeek-R1", "DeepSeek-R1-Distill-Qwen-32B")))
    for name in ("questions.jsonl", "math500.json", "aime.jsonl"):
        _write(name, ({"problem": f"What is 3 + {number}?", "answer": str(3 + number)} for number in (4, 5)))
    (settings,) = (text for language, text in examples()["docs/training.md"] if language == "toml")
    Path("big.toml").write_text(settings.replace('"wandb"', ""), encoding="utf-8")
    Path("benchmarks").mkdir()
    shutil.copy(Path(__file__).parents[2] / "benchmarks/paper_cpu.toml", "benchmarks")


def _write_models():
    """Each SSAE is the run that the release wrote, with the two labels that examples look for."""
    for name in ("backbone", "MODEL"):
        shutil.copytree(SAMPLES / "dad9b7b/backbone", name)
    writer = tiny.backbone(chat=True, num_hidden_layers=4, max_position_embeddings=256)
    for name in LANGUAGE_MODELS:
        shutil.copytree(writer, f"HuggingFaceTB/{name}")

    shutil.copytree(SAMPLES / "f09910a/run", "runs/demo")
    explanation = ssae.Explanation.load("runs/demo")
    first, second, *others = explanation.features
    labelled = (replace(first, label="the word total"), replace(second, label="the word half"), *others)
    replace(explanation, features=labelled).save("runs/demo/explanation")
    for name in bundled.MODELS:
        ssae.SSAE.from_pretrained("runs/demo").save_pretrained(name)
    ssae.run("train.jsonl", "runs/mine", model="runs/demo", cache=False)
    steering = tiny.directions(f"HuggingFaceTB/{LANGUAGE_MODELS[0]}")
    replace(steering, model=replace(steering.model, layers=4)).save("directions")
    ssae.annotate("traces.jsonl", "think-small", "codes", cache=False)


def write_all():
    """Into the working directory."""
    _write_data()
    _write_models()
