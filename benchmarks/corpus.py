"""Samples the built-in corpus into OUT/word-problems.jsonl: 16 solutions to every fifth question, else one.

python benchmarks/corpus.py OUT

Left to itself the model is chatty. Most pools are sampled after two worked examples, which makes them terse.
"""

import json
import sys
from pathlib import Path

from scale import WRITER, sized
from ssae import bundled
from ssae.cli.main import main

CHATTY_POOLS = ("q064", "q114", "q134")
PARTS = {
    "pools": [f"--samples={sized(16, 2)}", "--llm-batch-size=48"],
    "terse-pools": [f"--samples={sized(16, 2)}", "--llm-batch-size=48", "--shots=2"],
    "singles": ["--samples=1", "--llm-batch-size=54"],
}


def part_of(line: str) -> str:
    name = json.loads(line)["id"]
    return "singles" if int(name[1:]) % 5 < 4 else "pools" if name in CHATTY_POOLS else "terse-pools"


out, written = Path(sys.argv[1]), []
out.mkdir(parents=True, exist_ok=True)
lines = bundled.QUESTIONS.read_text().splitlines(keepends=True)
for part, flags in PARTS.items():
    asked, file = out / f"{part}-questions.jsonl", out / f"{part}.jsonl"
    asked.write_text("".join(line for line in lines if part_of(line) == part))
    if status := main(
        ["sample", str(asked), "-o", str(file), *WRITER, *flags, f"--max-tokens={sized(384, 4)}"]
    ):
        sys.exit(status)
    written += file.read_text().splitlines(keepends=True)
(out / bundled.CORPUS.name).write_text("".join(sorted(written, key=lambda line: json.loads(line)["id"])))
