"""Samples the built-in corpus into OUT/word-problems.jsonl: 16 solutions to every fifth question, else one.

python benchmarks/corpus.py OUT

The model is wordy, even after worked examples. For most pools it is asked to be brief.
"""

import json
import sys
from pathlib import Path

from scale import WRITER, sized
from ssae import bundled
from ssae.cli.main import main

POOL = [f"--samples={sized(16, 2)}", "--llm-batch-size=48"]
PARTS = {
    "pools": POOL,
    "guided-pools": [*POOL, "--shots=2"],
    "terse-pools": [*POOL, "--instruction=Solve it in a few short sentences, showing each calculation."],
    "singles": ["--samples=1", "--llm-batch-size=54"],
}
CHATTY = dict.fromkeys((64, 114, 134), "pools") | dict.fromkeys((69, 74, 89), "guided-pools")


def part_of(line: str) -> str:
    number = int(json.loads(line)["id"][1:])
    return "singles" if number % 5 < 4 else CHATTY.get(number, "terse-pools")


out, written = Path(sys.argv[1]), []
out.mkdir(parents=True, exist_ok=True)
lines = bundled.QUESTIONS.read_text(encoding="utf-8").splitlines(keepends=True)
for part, flags in PARTS.items():
    asked, file = out / f"{part}-questions.jsonl", out / f"{part}.jsonl"
    asked.write_text("".join(line for line in lines if part_of(line) == part), encoding="utf-8")
    if status := main(
        ["sample", str(asked), "-o", str(file), *WRITER, *flags, f"--max-tokens={sized(384, 4)}"]
    ):
        sys.exit(status)
    written += file.read_text(encoding="utf-8").splitlines(keepends=True)
written.sort(key=lambda line: json.loads(line)["id"])
(out / bundled.CORPUS.name).write_text("".join(written), encoding="utf-8", newline="\n")
