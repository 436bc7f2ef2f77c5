"""The report of a large run: its size, and how long Chromium takes to show each view.

python benchmarks/report_size.py OUT [STEPS | STORE]

A STORE of real traces, such as `ssae annotate DATA -o STORE` writes, is reported as it is. Otherwise the
traces are planted, and the backbone is tiny and random, with as many features as the default one has.
"""

import sys
from pathlib import Path

import ssae
from browsing import browser
from measuring import seconds_of
from ssae.traces.planted import planted_traces

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny


def planted_report(out: Path, steps: int) -> tuple[Path, Path]:
    """The store and the report of a run on about this many planted steps."""
    per_trace = sum(len(trace.steps) for trace in planted_traces(200)) / 200
    traces = planted_traces(int(1.03 * steps / per_trace))
    if not (out / "model/config.json").exists():
        settings = {"backbone": tiny.backbone(), "expansion": 36, "width": 16, "epochs": 1, "min_updates": 0}
        ssae.train(traces[:300], out / "model", **settings)
    settings = {"backbone": tiny.backbone(), "explain_minutes": 0.1, "probe_steps": 600}
    return out / "run", Path(ssae.run(traces, out / "run", model=out / "model", **settings).report)


out, given = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "100000"
if given.isdigit():
    store, report = planted_report(out, int(given))
else:
    store, report = Path(given), ssae.report(given, out / "report.html")
codes, report = ssae.CodeStore(store).info, report.resolve()
print(f"{codes.steps:,} steps, {codes.features:,} features: {report.stat().st_size / 1e6:.1f} MB")
lengths = ssae.CodeStore(store).trace_table(["trace", "steps"]).sort_by("steps")
longest = lengths["trace"][-1].as_py()

with browser() as chromium:

    def opened(address: str) -> float:
        page = chromium.new_page()
        return seconds_of(lambda: (page.goto(address), page.wait_for_selector("h1")))

    print(f"an empty page: {opened('data:text/html,<h1>a</h1>'):.2f} s")
    lists = ("", "features", "feature/0", "traces", "steps", "compare")
    for view in (*lists, f"trace/{longest}", f"question/{longest}"):
        print(f"{view or 'overview'}: {opened(f'{report.as_uri()}#/{view}'):.2f} s")
