"""The README's picture: the ribbon of one of the bundled thinking traces, as think-small sees it.

python benchmarks/screenshot.py OUT

It writes OUT/explorer.png, which belongs in docs/.
"""

import sys
from pathlib import Path

import ssae
from browsing import browser

TRACE = 5
"""It miscounts the posts of a fence, doubts, corrects itself, and then checks at length."""

out = Path(sys.argv[1])
report = Path(ssae.run("thinking", out / "thinking", model="think-small").report)
with browser() as chromium:
    page = chromium.new_page(viewport={"width": 1200, "height": 820})
    page.goto(f"{report.resolve().as_uri()}#/trace/{TRACE}")
    page.wait_for_selector(".ribbon")
    page.screenshot(path=out / "explorer.png")
