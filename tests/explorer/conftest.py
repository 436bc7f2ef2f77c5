import os
import shutil
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

import ssae
import tiny
from ssae.backbone.runtime import Runtime
from ssae.explorer.explorer_config import ServeConfig
from ssae.explorer.results import Results
from ssae.explorer.serving import Server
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
    ssae.run(traces, folder, model=probed, evaluate=True, explain_minutes=0.01, cache=False)
    return folder


@contextmanager
def serving(folder, port=0):
    server = Server(Results.open(folder, Loading(Runtime(cache=False))), ServeConfig(max_steps=20))
    with socket.create_server(("127.0.0.1", port)) as listening:
        thread = threading.Thread(target=server.run, args=[listening])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.stop()
            thread.join()


@pytest.fixture(scope="session")
def serve():
    """`with serve(folder) as url` runs `ssae serve`."""
    return serving


@pytest.fixture(scope="session")
def served(run):
    """The URL of `ssae serve` on `run`."""
    with serving(run) as url:
        yield url


def checkpoint_trace(question, checkpoint):
    steps = [f"Hmm, wait, is it {n}?" if n < 2 * checkpoint else f"She has {n} + 0 = {n}." for n in range(4)]
    long = rf"Is $\frac{{{question}}}{{2}}$ **odd**? " + "It is a long question. " * 6
    return replace(
        ssae.make_trace(long, steps, f"{question}@{checkpoint}"),
        correct=checkpoint + question % 2 < 2,
        metadata={"checkpoint": checkpoint, "model": ("early", "middle", "late")[checkpoint]},
    )


@pytest.fixture(scope="session")
def thinking(tmp_path_factory):
    """A store of thinking, with its report. The model has no decoder and no checker, and a user's own moves.

    Traces 0 to 11 are bundled ones, 12 has 1,000 steps, corrects a slip and loops, 13 is hostile, and
    14 is a run with a hostile tool. The others are of three checkpoints, whose answers get worse.
    """
    folder = tmp_path_factory.mktemp("thinking")
    settings = {"behaviours_only": True, "behaviours": 12, "cache": False, "device": "cpu"}
    ssae.train(tiny.TRACES[:20], folder / "model", backbone=tiny.backbone(), **settings)
    tiny.add_head(
        folder / "model", moves=("guess", "grind", "verify", "<i>"), marks=("doubt", "joy", "recaps")
    )
    steps = [f"So {number}." for number in range(960)] + ["Hmm.", "No."] * 20
    steps[500], steps[503] = "So 4000 + 6 = 4008.", "No, 4000 + 6 = 4006."
    traces = [
        *ssae.read_traces("thinking")[:12],
        ssae.make_trace("Count.", " ".join(steps), "long"),
        ssae.make_trace(
            tiny.HOSTILE,
            [tiny.HOSTILE, '=1+1 "is", 2', r"It is $25% + y$, \(x = $4\), \(2 \times $5 = $10\)."],
            "odd",
        ),
        ssae.make_trace(
            "Look.",
            f"I look.\n<search>$a$ b</search>\n<result>{tiny.HOSTILE}</result>\n"
            "Seen.\n<search>c</search>\n<result>No.</result>",
            "run",
        ),
    ]
    traces += [checkpoint_trace(question, checkpoint) for question in range(16) for checkpoint in range(3)]
    store = ssae.encode(traces, folder / "model", folder / "store", cache=False)
    ssae.explain(store, minutes=0)
    ssae.report(store.folder, folder / "report.html", max_steps=100)
    return folder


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
