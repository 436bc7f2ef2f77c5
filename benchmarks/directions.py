"""Steering a model while it writes: what the vectors do on new questions, and what they cost.

python benchmarks/directions.py DATA_FOLDER OUT PART ... [--llm MODEL] [--up MOVE ...] [--down MOVE ...]

effects   fits directions with the default settings into OUT/directions, and sweeps them in OUT/sweep
samples   prints solutions of that sweep, drawn at random, from where they leave the unsteered ones
speed     times steered against unsteered writing, with the directions of OUT
fitting   times `ssae directions` on one move, with an empty cache
"""

import argparse
import json
import random
import re
import statistics
import tempfile
from functools import partial
from os.path import commonprefix
from pathlib import Path

import ssae
from measuring import cost_of, seconds_of
from ssae.llm import Decoding, LLMConfig, open_llm
from ssae.llm.local.local_model import steered

MAX_TOKENS = 320
RUN = 6


def rows_of(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def written(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def runs_of_words(question: str) -> set[tuple[str, ...]]:
    words = re.findall(r"[a-z]+", question.lower())
    return {tuple(words[start : start + RUN]) for start in range(len(words) - RUN + 1)}


def prepare(data: Path, out: Path, count: int) -> tuple[Path, Path]:
    """The labelled traces, and MultiArith questions that share no six words in a row with any of them."""
    out.mkdir(parents=True, exist_ok=True)
    labelled = [row for row in rows_of(data / "thinking/moves.jsonl") if row["split"] == "train"]
    seen = set().union(*(runs_of_words(row["question"]) for row in labelled))
    new = [
        row
        for row in rows_of(data / "questions/multiarith.jsonl")
        if not runs_of_words(row["question"]) & seen
    ]
    random.Random(0).shuffle(new)
    return written(out / "labelled.jsonl", labelled), written(out / "questions.jsonl", new[:count])


def ssae_command(*args: object) -> None:
    cost_of("-m", "ssae", *args)


def speed(questions: Path, directions: Path, name: str, rounds: int) -> None:
    """Tokens a second, in turns. No reply may end, so that both write the same number of tokens."""
    llm = open_llm(LLMConfig(name), cache_dir=None)
    model, tokenizer = llm.loaded()
    model.generation_config.eos_token_id = tokenizer.eos_token = None
    found = ssae.Directions.load(directions)
    strengths = {name: 1 if "up" in one.fitting else -1 for name, one in found.moves.items()}
    arms = {"unsteered": llm, "steered": steered(llm, found.steering(strengths))}
    prompts, tokens = [row["question"] for row in rows_of(questions)][:8], 48
    rates: dict[str, list[float]] = {arm: [] for arm in arms}
    for number in range(rounds + 1):
        for arm in sorted(arms, reverse=number % 2 == 1):
            seconds = seconds_of(
                partial(arms[arm].generate, prompts, Decoding(tokens if number else 1, 0.7, 0.9))
            )
            rates[arm] += [len(prompts) * tokens / seconds] * (number > 0)  # The first round warms up.
    ratios = [a / b for a, b in zip(rates["steered"], rates["unsteered"], strict=True)]
    print(", ".join(f"{arm} {statistics.median(rate):.1f} tokens/s" for arm, rate in rates.items()))
    print(f"steered / unsteered: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def fitting(labelled: Path, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of(
            "-m", "ssae", "directions", labelled, "--llm", name, "-o", f"{folder}/out", "--cache-dir", folder
        )
    print(f"Fitting verify: {cost.seconds / 60:.1f} minutes, {cost.gigabytes:.1f} GB")


def effects(labelled: Path, questions: Path, out: Path, options: argparse.Namespace) -> None:
    for side, strength, moves in (("up", 1, options.up), ("down", -1, options.down)):
        if moves:
            ssae_command(
                "directions",
                labelled,
                "--llm",
                options.llm,
                "-o",
                out / "directions",
                "--sides",
                side,
                "--moves",
                *moves,
            )
            ssae_command(
                *(
                    "sweep",
                    questions,
                    "--llm",
                    options.llm,
                    "--directions",
                    out / "directions",
                    "-o",
                    out / "sweep",
                ),
                *("--moves", *moves, "--strengths", strength, "--arms", *options.arms),
                *("--max-tokens", MAX_TOKENS, "--llm-batch-size", 50),
            )


def samples(out: Path) -> None:
    """The arms draw the same random numbers, so a solution is the unsteered one until a vector changes it."""
    unsteered = [row["samples"][0]["text"] for row in rows_of(out / "sweep/samples/unsteered.jsonl")]
    for file in sorted((out / "sweep/samples").glob("*-vector*.jsonl")):
        print(f"\n## {file.stem}")
        rows = rows_of(file)
        for number in random.Random(0).sample(range(len(rows)), min(6, len(rows))):
            text = rows[number]["samples"][0]["text"]
            shared = commonprefix([text, unsteered[number]])  # noqa: RUF071 - These are no paths.
            start = max(text.rfind("\n\n", 0, len(shared) + 1), 0)
            print(f"{number}: {text[:start][-80:]!r} | {text[start:][:300]!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="+", choices=["effects", "samples", "speed", "fitting"])
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--up", nargs="*", default=["verify", "explore", "doubt"])
    parser.add_argument("--down", nargs="*", default=["plan"])
    parser.add_argument("--arms", nargs="+", default=["vector", "random", "prompt"])
    parser.add_argument("--questions", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    labelled, questions = prepare(options.data, options.out, options.questions)
    if "effects" in options.parts:
        effects(labelled, questions, options.out, options)
    if "samples" in options.parts:
        samples(options.out)
    if "speed" in options.parts:
        speed(questions, options.out / "directions", options.llm, options.rounds)
    if "fitting" in options.parts:
        fitting(labelled, options.llm)
