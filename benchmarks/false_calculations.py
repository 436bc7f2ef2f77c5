"""A baseline for `check` on ProcessBench GSM8K: name the first step with a false calculation.

python benchmarks/false_calculations.py DATA_FOLDER
"""

import sys
from pathlib import Path

import ssae
from ssae.probing.arithmetic import verify

results = [
    ssae.Checked(
        trace, (), next((n for n, own in enumerate(trace.steps) if verify(own.text) is False), -1), ()
    )
    for trace in ssae.read_traces(Path(sys.argv[1]) / "errors/processbench_gsm8k.json")
]
print(f"F1 {ssae.first_errors(results).f1:.1f}")
