"""The report of a large run: its size, and how long Chromium takes to show each view.

python benchmarks/report_size.py OUT [STEPS]

The traces are planted. The backbone is tiny and random, with as many features as the default one has.
"""

import sys
from pathlib import Path

import ssae
from browsing import browser
from measuring import seconds_of
from ssae.traces.planted import planted_traces

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

out, steps = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
per_trace = sum(len(trace.steps) for trace in planted_traces(200)) / 200
traces = planted_traces(int(1.03 * steps / per_trace))
if not (out / "model/config.json").exists():
    settings = {"backbone": tiny.backbone(), "expansion": 36, "width": 16, "epochs": 1, "min_updates": 0}
    ssae.train(traces[:300], out / "model", **settings)
settings = {"backbone": tiny.backbone(), "explain_minutes": 0.1, "probe_steps": 600}
summary = ssae.run(traces, out / "run", model=out / "model", **settings)
report = Path(summary.report).resolve()
codes, megabytes = summary.codes, report.stat().st_size / 1e6
print(f"{codes.steps:,} steps, {codes.features:,} features: {megabytes:.1f} MB")

with browser() as chromium:

    def opened(address: str) -> float:
        page = chromium.new_page()
        return seconds_of(lambda: (page.goto(address), page.wait_for_selector("h1")))

    print(f"an empty page: {opened('data:text/html,<h1>a</h1>'):.2f} s")
    for view in ("", "features", "feature/0", "traces", "compare"):
        print(f"{view or 'overview'}: {opened(f'{report.as_uri()}#/{view}'):.2f} s")
