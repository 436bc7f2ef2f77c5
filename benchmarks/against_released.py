"""`annotate`, `encode` and `train` beside the first release: whole commands, each from an empty cache.

python benchmarks/against_released.py DATA_FOLDER RELEASED_SOURCE

RELEASED_SOURCE is the src folder of the first release.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import seconds_of
from scale import sized

DATA, RELEASED = Path(sys.argv[1]), {"PYTHONPATH": sys.argv[2]}


def seconds(*args: object, environment: dict[str, str] | None = None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ssae", *args, "-o", Path(folder, "out"), "--cache-dir", folder]
        options = {"env": os.environ | (environment or {}), "check": True, "capture_output": True}
        return seconds_of(lambda: subprocess.run(list(map(str, command)), **options))


def report(name: str, now: float, released: float) -> None:
    print(f"{name}: {now:.1f} s, released {released:.1f} s, {released / now:.2f} times as fast", flush=True)


thinking = [DATA / "thinking/maths.jsonl.xz", f"--limit={sized(20, 1)}"]
encode = ["encode", *thinking, "-m", "math-small"]
released_encode = seconds(*encode, environment=RELEASED)
report("annotate, against the released encode", seconds("annotate", *thinking), released_encode)
report("encode", seconds(*encode), released_encode)

train = ["train", DATA / "gsm8k/train.jsonl", "--limit=30", f"--min-updates={sized(100, 1)}", "--epochs=1"]
released_train = seconds(*train, environment=RELEASED)
report("train, by default", seconds(*train), released_train)
