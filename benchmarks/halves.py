"""How much `compare` finds between random halves of one set, beside a division that means something.

python benchmarks/halves.py MODEL TRACES
"""

import random
import sys
from dataclasses import replace

import ssae

model, traces = ssae.SSAE.from_pretrained(sys.argv[1]), ssae.read_traces(sys.argv[2])
sides = {f"random {seed}": random.Random(seed).choices("ab", k=len(traces)) for seed in range(5)}
sides["the question has a $"] = ["$" in trace.question for trace in traces]
for name, assigned in sides.items():
    divided = [replace(trace, metadata={"side": side}) for trace, side in zip(traces, assigned, strict=True)]
    found = ssae.compare(divided, model, by="side")
    moves = f"{sum(row.significant for row in found.moves)} of {len(found.moves)} moves and marks"
    print(f"{name}: {found.discoveries} of {len(found.differences)} features and {moves} differ", flush=True)
