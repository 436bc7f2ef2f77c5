"""The README's picture: its example trace, as the bundled model sees it.

python benchmarks/screenshot.py OUT
"""

import sys
from pathlib import Path

import ssae
from browsing import browser

out = Path(sys.argv[1])
example = Path(__file__).parents[1] / "examples/trace.json"
report = Path(ssae.run(example, out / "math-small", model="math-small").report)
with browser() as chromium:
    page = chromium.new_page(viewport={"width": 1200, "height": 800})
    page.goto(f"{report.resolve().as_uri()}#/trace/0")
    page.wait_for_selector("h1")
    first, last = (page.locator(part).first.bounding_box() for part in ("h2", "li.suspect"))
    top, bottom = first["y"] - 16, last["y"] + last["height"]
    clip = {"x": 0, "y": top, "width": 1200, "height": bottom - top}
    page.screenshot(path=out / "explorer.png", full_page=True, clip=clip)
