"""Notes and progress bars. Both go to standard error, so that standard output holds results alone."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

log = logging.getLogger("ssae")

_SECONDS_BETWEEN_LINES = 20
# In a user's text, control characters would drive the terminal, and direction controls would reorder a line.
_CONTROLS = [code for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"]
_DIRECTION_CONTROLS = [0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_VISIBLE = {code: f"\\x{code:02x}" for code in _CONTROLS}
_VISIBLE |= {code: f"\\u{code:04x}" for code in _DIRECTION_CONTROLS}


def is_main_process() -> bool:
    """Under a launcher, one process speaks for all."""
    return int(os.environ.get("RANK", 0)) == 0


def printable(text: str) -> str:
    """`text` with its control characters and direction controls spelled out."""
    return text.translate(_VISIBLE)


class StandardError(logging.Handler):
    """Prints each note, and each distinct warning once: several stages may meet the same fault."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        if record.levelno < logging.WARNING:
            print(text, file=sys.stderr)
        elif text not in self._warned:
            self._warned.add(text)
            print(f"warning: {text}", file=sys.stderr)


class _UnlessConfigured(logging.Handler):
    """Shows notes in a program that has set up no logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.root.handlers and log.handlers == [self]:
            StandardError().emit(record)


log.addHandler(_UnlessConfigured())
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO if is_main_process() else logging.ERROR)


@contextmanager
def without_notes() -> Iterator[None]:
    """Hide the notes and the progress bars of the small parts of a job that has a bar of its own."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


class Advance(Protocol):
    def __call__(self, amount: float, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: float | None, done: float = 0) -> Iterator[Advance]:
    """Show a bar with the time left on a terminal, and a line now and then in a log file.

    `done` is what an earlier run did of `total`. The work may pass its total, as the last round of a time
    budget does, and is then shown as 100%. The function that is yielded adds an amount of work.
    """
    title = printable(title)
    if log.level > logging.INFO:
        yield lambda amount, note="": None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        with _bar(title, total, done) as advance:
            yield advance
    else:
        yield _lines(title, total, done)


@contextmanager
def _bar(title: str, total: float | None, done: float) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=2,
        transient=total is None,
    ) as bar:
        task = bar.add_task(title, total=total, note="")
        bar.update(task, completed=done)
        yield lambda amount, note="": bar.update(task, advance=amount, note=printable(note))


def _lines(title: str, total: float | None, done: float) -> Advance:
    started = printed = time.monotonic()
    gained = 0.0

    def advance(amount: float, note: str = "") -> None:
        nonlocal printed, gained
        gained += amount
        now = time.monotonic()
        if now - printed < _SECONDS_BETWEEN_LINES or not gained:
            return
        printed = now
        state = f"{done + gained:,.0f}"
        if total:
            reached = min(done + gained, total)
            left = (total - reached) * (now - started) / gained
            state = f"{reached / total:.0%}, {timedelta(seconds=round(left))} left"
        print(f"{title}: {state} {printable(note)}".rstrip(), file=sys.stderr, flush=True)

    return advance
