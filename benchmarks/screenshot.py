"""The README's picture: the ribbon of one of the bundled thinking traces, as think-small sees it.

ssae run thinking -m think-small -o runs/thinking
python benchmarks/screenshot.py runs/thinking/report.html docs/explorer.png
"""

import sys
from pathlib import Path

from browsing import browser

TRACE = 5
"""It miscounts the posts of a fence, doubts, corrects itself, and then checks at length."""

report, picture = map(Path, sys.argv[1:])
with browser() as chromium:
    page = chromium.new_page(viewport={"width": 1200, "height": 900})
    page.goto(f"{report.resolve().as_uri()}#/trace/{TRACE}")
    page.wait_for_selector(".ribbon")
    page.screenshot(path=picture)
