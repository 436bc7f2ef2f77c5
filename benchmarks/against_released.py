"""`annotate` and `train` beside an earlier release: whole commands, each from an empty cache.

python benchmarks/against_released.py DATA_FOLDER RELEASED_SOURCE

RELEASED_SOURCE is the src folder of that release.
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


def report(name: str, *args: object) -> None:
    """In the order ABBA, so that a drift in the machine's speed favours neither."""
    released, now = seconds(name, *args, environment=RELEASED), seconds(name, *args) + seconds(name, *args)
    released += seconds(name, *args, environment=RELEASED)
    print(
        f"{name}: {now / 2:.1f} s, released {released / 2:.1f} s, {released / now:.2f} times as fast",
        flush=True,
    )


report("annotate", DATA / "thinking/maths.jsonl.xz", f"--limit={sized(8, 1)}")
report("train", DATA / "gsm8k/train.jsonl", "--limit=30", f"--min-updates={sized(40, 1)}", "--epochs=1")
