"""Time and memory, for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """Peak resident memory, without mapped files."""


def cost_of(*args: object) -> Cost:
    """Run Python with `args` in a new process."""
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, *map(str, args)])
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = watched.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    return Cost(time.perf_counter() - started, peak / 1e9)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
