"""`run -m think-small` against `annotate`, in seconds of CPU time, both without the cache.

python benchmarks/run_speed.py [DATA] [TRACES]
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable

import ssae

data = sys.argv[1] if len(sys.argv) > 1 else "thinking"
traces = ssae.read_traces(data, limit=int(sys.argv[2]) if len(sys.argv) > 2 else None)
model = ssae.SSAE.from_pretrained("think-small")


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


run = ssae.run  # Neither command pays for imports, or for loading the backbone.
ssae.annotate(traces[:1], model, cache=False)
annotating = cpu_seconds(lambda: ssae.annotate(traces, model, cache=False))
with tempfile.TemporaryDirectory() as folder:
    running = cpu_seconds(lambda: run(traces, folder, model=model, cache=False))
tokens = sum(len(window.ids) for trace in traces for window in model.layout.lay_out(trace))
print(json.dumps({"tokens": tokens, "annotate": annotating, "run": running, "ratio": running / annotating}))
