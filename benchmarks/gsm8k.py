"""The main job from an empty cache: its time and memory, then its figures on the test questions.

python benchmarks/gsm8k.py DATA_FOLDER OUT [flags of `ssae run`]
"""

import sys
from pathlib import Path

from measuring import cost_of

data, out, flags = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
if out.exists():
    print(f"{out} exists, so the run resumes, and its time is not that of a whole one.")
cache = ["--cache-dir", out / "cache"]
cost = cost_of("-m", "ssae", "run", data / "gsm8k/train.jsonl", "-o", out / "run", *cache, *flags)
print(f"ssae run: {cost.seconds / 60:.1f} minutes, {cost.gigabytes:.2f} GB besides mapped files", flush=True)
cost_of("-m", "ssae", "evaluate", data / "gsm8k/test.jsonl", "-m", out / "run", *cache)
