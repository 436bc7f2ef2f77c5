"""The CPU time of reading, against that of another version of the source.

python benchmarks/reading_against.py DATA_FOLDER OTHER_SRC
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

FILES = {
    "gsm8k/test.jsonl": 1319,
    "errors/processbench_math_half.json": 500,
    "pools/multiarith_12.jsonl": 2400,
    "thinking/maths.jsonl.xz": 300,
}
TIMED = """
import logging, sys, time
from ssae.traces import read_traces
logging.disable(logging.WARNING)
started = time.process_time()
read_traces(sys.argv[1], limit=int(sys.argv[2]))
print(time.process_time() - started)
"""


def cpu_seconds(source: Path, file: Path, traces: int) -> float:
    command = [sys.executable, "-c", TIMED, str(file), str(traces)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds gsm8k/, errors/, pools/ and thinking/")
    parser.add_argument("other", type=Path, help="the src/ folder of the other version")
    given = parser.parse_args()
    sources = (Path(__file__).parent.parent / "src", given.other)
    for name, traces in FILES.items():
        rounds = [[cpu_seconds(source, given.data / name, traces) for source in sources] for _ in range(3)]
        this, other = map(min, zip(*rounds, strict=True))
        print(f"{name:<38}{traces:>6,} traces: {this:.2f} s against {other:.2f} s ({this / other:.2f} times)")
