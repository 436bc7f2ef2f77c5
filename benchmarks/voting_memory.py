"""Memory of `ssae vote` on ten times the pools, with a tiny backbone so that all else shows.

python benchmarks/voting_memory.py [QUESTIONS]
"""

import json
import sys
import tempfile
from pathlib import Path

import ssae
from measuring import cost_of
from scale import sized

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

SAMPLES = 12


def write_pools(path: Path, questions: int) -> None:
    """Every pool has two answers, and no two solutions are alike, so that all of them are scored."""
    pairs = list(zip(tiny.sums(60, 3, wrong_share=0), tiny.sums(60, 3, wrong_share=1), strict=True))
    with path.open("w", encoding="utf-8") as file:
        for number in range(questions):
            pair = pairs[number % len(pairs)]
            samples = [f"This is attempt {attempt}.\n{pair[attempt % 2].text}" for attempt in range(SAMPLES)]
            row = {"question": f"Case {number}. {pair[0].question}", "gold": pair[0].gold, "samples": samples}
            print(json.dumps(row), file=file)


questions = int(sys.argv[1]) if len(sys.argv) > 1 else sized(1000, 10)
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    model, sizes = folder / "model", (questions, 10 * questions)
    ssae.train(tiny.sums(60), model, backbone=tiny.backbone(), cache=False, **tiny.TRAINING)
    ssae.probe(tiny.sums(60), model, targets=["correctness"], inputs=["naive"], cache=False)
    for size in sizes:
        write_pools(folder / f"{size}.jsonl", size)
    for title, flags in {
        "majority": ["--tau=0"],
        "probe-guided": ["-m", model, "--cache-dir", folder],
    }.items():
        small, large = (
            cost_of("-m", "ssae", "vote", folder / f"{size}.jsonl", "-o", folder / f"{title}-{size}", *flags)
            for size in sizes
        )
        print(
            f"{title}: {questions * SAMPLES:,} samples take {small.gigabytes:.2f} GB, and ten times as many "
            f"{large.gigabytes:.2f} GB; ratio {large.gigabytes / small.gigabytes:.2f}"
        )
