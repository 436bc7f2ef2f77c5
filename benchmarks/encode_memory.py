"""Peak memory of `ssae encode` on ten times the traces, with a tiny backbone so that all else shows.

python benchmarks/encode_memory.py [TRACES]
"""

import sys
import tempfile
from pathlib import Path

from measuring import cost_of
from ssae.traces.planted import write_planted

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    tiny.model().save_pretrained(folder / "model")
    for size in (count, 10 * count):
        write_planted(folder / f"{size}.jsonl", size)
    cases = {"codes only": ["--codes-only"], "filling the cache": [], "from the cache": []}
    for case, flags in cases.items():
        gigabytes = []
        for size in (count, 10 * count):
            paths = [
                "-m",
                folder / "model",
                "-o",
                folder / f"{case} {size}",
                "--cache-dir",
                folder / str(size),
            ]
            gigabytes.append(
                cost_of("-m", "ssae", "encode", folder / f"{size}.jsonl", *paths, *flags).gigabytes
            )
        small, large = gigabytes
        print(f"{case}: {small:.2f} GB on {count:,} traces, {large / small:.2f} times that on {10 * count:,}")
