"""The README's picture: a wrong solution of the built-in corpus, as the bundled model sees it.

python benchmarks/screenshot.py OUT
"""

import sys
from pathlib import Path

import ssae
from browsing import browser

out = Path(sys.argv[1])
traces = [
    trace for trace in ssae.read_traces("word-problems") if trace.correct is False and len(trace.steps) <= 6
]
trace = next(own.trace for own in ssae.check(traces[:8]) if own.first_error > 0)
report = Path(ssae.run([trace], out / "math-small", model="math-small").report)
with browser() as chromium:
    page = chromium.new_page(viewport={"width": 1200, "height": 800})
    page.goto(f"{report.resolve().as_uri()}#/trace/0")
    page.wait_for_selector("h1")
    page.screenshot(path=out / "explorer.png")
