"""Table 1, and finding the first wrong step. Each part is one `ssae probe` command.

python benchmarks/probing.py DATA_FOLDER MODEL OUT PART [more flags of `ssae probe`]
"""

import sys
from pathlib import Path

from ssae.cli.main import main

data, model, out, part = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4]
train, test = data / "gsm8k/train.jsonl", data / "gsm8k/test.jsonl"
bench, mr = data / "errors/processbench_gsm8k.json", data / "errors/mr_gsm8k.json"
recall, errors = ["--targets", "length", "first_token"], ["--targets", "correctness"]
PARTS = {
    "recall": [train, "--test", test, *recall, "--max-steps", 12_000],
    "errors": [bench, "--also-train", mr, *errors, "--probes", "linear"],
    "transfer": [
        mr,
        "--test",
        bench,
        *errors,
        "--probes",
        "linear",
        "--inputs",
        "naive",
        "position",
        "dense",
        "code",
    ],
}
sys.exit(main(["probe", *map(str, [*PARTS[part], "-m", model, "-o", out / part, *sys.argv[5:]])]))
