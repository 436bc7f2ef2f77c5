import os
import shutil
import socket
import threading
from dataclasses import replace

import pytest

import ssae
import tiny
from ssae.explorer.config import ServeConfig
from ssae.explorer.results import Results
from ssae.explorer.serving import make_server
from ssae.model.config import Runtime
from ssae.settings import Loading


@pytest.fixture(scope="session")
def run(probed, tmp_path_factory):
    """A run on three traces to a question. Trace 0 is hostile, 1 has maths, and 2 has 300 steps."""
    traces = [
        replace(ssae.make_trace(tiny.HOSTILE, [tiny.HOSTILE], "<iframe>"), metadata={"<b>": tiny.HOSTILE}),
        ssae.make_trace(
            "It costs $3 or $4. What is $x$?", [r"So $x = \frac{1}{2}$, \(\href{//a}{b}\)."], "maths"
        ),
        ssae.make_trace("Count.", [f"So {number}" for number in range(300)], "long"),
    ]
    for share in (0, 0.5, 1):
        for trace in tiny.sums(12, wrong_share=share):
            traces.append(replace(trace, id=f"{trace.id}/{share}", metadata={"share": share}))
    folder = tmp_path_factory.mktemp("explored") / "run"
    ssae.run(traces, folder, model=probed, explain_minutes=0.01, cache=False)
    return folder


@pytest.fixture(scope="session")
def served(run):
    """The URL of `ssae serve` on `run`."""
    server = make_server(Results.open(run, Loading(Runtime(cache=False))), ServeConfig(max_steps=20))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=[[listening]])
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            found = shutil.which("chromium") or shutil.which("google-chrome")
            yield playwright.chromium.launch(executable_path=found)
        except Error as error:
            if os.environ.get("CI") or "doesn't exist" not in error.message:
                raise
            pytest.skip("These tests need Chromium: playwright install chromium")


@pytest.fixture
def page(browser):
    """A test fails if its page throws, or does what its content policy forbids."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
    yield page
    page.close()
    assert not faults
