"""Whether reading is linear in time, streams in bounded memory, and starts quickly. Times are CPU times.

python benchmarks/reading_speed.py DATA_FOLDER
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scale import sized
from ssae.traces import TraceReader, extract_answer, read_traces, split_steps

SIZE = sized(15_000, 1000)
FACTOR = 8
AWKWARD = {
    "unbalanced $": "It costs $5 and $x ",
    "only $": "$",
    "unclosed \\[ and \\(": "So \\[ x \\( y. ",
    "unclosed braces": "\\boxed{\\frac{",
    "unopened braces": "x}} \\a",
    "unclosed environments": "\\begin{align} a ",
    "unclosed tags": "<think>a<answer>b<<1=",
    "unopened tags": "a</think>b</answer>>>",
    "closing phrases": "the answer is ",
    "fences and hashes": "```\n#### ` ",
    "dots": ".",
    "digits": "1,",
    "one word": "a",
    "whitespace": " \n",
}


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def split_and_extract(text: str) -> None:
    split_steps(text)
    extract_answer(text)


def linearity(data: Path) -> None:
    real = "\n\n".join(
        trace.text for trace in read_traces(data / "long/r1_traces.jsonl", solution_field="response")
    )
    print(f"Split and extract {FACTOR} times the text (linear: {FACTOR}, quadratic: {FACTOR**2})")
    for name, unit in {"R1 traces": real[:SIZE], **AWKWARD}.items():
        text = unit * (SIZE // len(unit))
        small, large = (cpu_seconds(partial(split_and_extract, text * times)) for times in (1, FACTOR))
        print(f"  {name:<24}{large / small:5.1f}x  ({large * 1000:.0f} ms for {len(text) * FACTOR:,} chars)")


def child(*args: str) -> tuple[float, float, float]:
    """CPU seconds, seconds on the clock and peak MB of one Python process."""
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, *args], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.monotonic() - started, megabytes


def streaming(data: Path, scratch: Path) -> None:
    print("\n`ssae steps` on GSM8K train, once and 10 times over")
    lines = (data / "gsm8k/train.jsonl").read_bytes()
    # In a child, since a process's peak memory starts from its parent's.
    convert = (
        "import sys; from pyarrow import json, parquet;"
        "parquet.write_table(json.read_json(sys.argv[1]), sys.argv[2], use_dictionary=False)"
    )
    for times in (1, 10):
        with (scratch / f"{times}.jsonl").open("wb") as file:
            file.writelines([lines] * times)
        child("-c", convert, str(scratch / f"{times}.jsonl"), str(scratch / f"{times}.parquet"))
    for suffix in ("jsonl", "parquet"):
        small, large = (child("-m", "ssae", "steps", str(scratch / f"{times}.{suffix}")) for times in (1, 10))
        print(f"  {suffix:<8} time {large[0] / small[0]:.1f}x, memory {small[2]:.0f} MB to {large[2]:.0f} MB")


def throughput(data: Path) -> None:
    path = data / "gsm8k/train.jsonl"
    print("\nGSM8K train")
    works = {
        "baseline: json.loads": lambda: [json.loads(line) for line in path.read_bytes().splitlines()],
        "steps": lambda: list(TraceReader(path, answers=False)),
        "steps and answers": lambda: list(TraceReader(path)),
    }
    for name, work in works.items():
        print(f"  {name:<24}{cpu_seconds(work, 2):.2f} s")


def start_up(data: Path, scratch: Path) -> None:
    print("\nStart-up, the best of 3")
    oversized = scratch / "oversized.jsonl"
    with oversized.open("w") as file:
        file.writelines(['{"question": "Q?", "response": "', *["x" * 1_000_000] * sized(200, 1), '"}\n'])
    commands = {
        "baseline: python -c pass": ("-c", "pass"),
        "ssae --help": ("-m", "ssae", "--help"),
        "ssae steps, 7 rows": ("-m", "ssae", "steps", str(data / "errors/math_shepherd_sample.jsonl")),
        "refusing a 200 MB row": ("-m", "ssae", "steps", str(oversized)),
    }
    for name, args in commands.items():
        cpu, clock, _ = min(child(*args) for _ in range(3))
        print(f"  {name:<26}{cpu:.2f} s CPU, {clock:.2f} s on the clock")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds gsm8k/, long/ and errors/")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        streaming(data, Path(folder))
        start_up(data, Path(folder))
    print()
    linearity(data)
    throughput(data)
