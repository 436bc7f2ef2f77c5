"""Time and memory of `ssae run` on ten times the data, with a tiny backbone so that all else shows.

python benchmarks/scaling.py [TRACES]
"""

import sys
import tempfile
from pathlib import Path

from measuring import cost_of
from scale import sized
from ssae.traces.planted import write_planted

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

count, costs = int(sys.argv[1]) if len(sys.argv) > 1 else 2000, []
for size in (count, 10 * count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_planted(folder / "data.jsonl", size)
        flags = [
            "--backbone",
            tiny.backbone(),
            "--width=16",
            "--epochs=1",
            *sized([], ["--explain-minutes=0"]),
            "--min-updates=0",
            "--cache-dir",
            folder,
        ]
        costs.append(cost_of("-m", "ssae", "run", folder / "data.jsonl", "-o", folder / "run", *flags))
small, large = costs
print(f"{count:,} traces: {small.seconds:.0f} s, {small.gigabytes:.2f} GB")
print(f"{10 * count:,} traces: {large.seconds:.0f} s, {large.gigabytes:.2f} GB")
print(f"ratios: time {large.seconds / small.seconds:.1f}, memory {large.gigabytes / small.gigabytes:.2f}")
