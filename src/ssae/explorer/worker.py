"""The queue between the server's thread and the one that runs the model."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from starlette.exceptions import HTTPException

_MOST_WAITING = 8
_WAKE_SECONDS = 0.1
"""A thread that waits on a queue notices no Ctrl-C on Windows, so it wakes this often."""


class Worker:
    """Requests wait here, so that pages are served while the model works on one at a time."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._waiting: set[Future[Any]] = set()
        self._has_stopped = False

    async def __call__(self, work: Callable[..., Any], *args: Any) -> Any:
        if len(self._waiting) >= _MOST_WAITING:
            raise HTTPException(503, "The model is busy. Try again in a moment.")
        future: Future[Any] = Future()
        self._waiting.add(future)
        self._queue.put((future, partial(work, *args)))
        try:
            answer = asyncio.wrap_future(future)
            while not (await asyncio.wait([answer], timeout=_WAKE_SECONDS))[0]:
                if self._has_stopped:
                    raise HTTPException(503, "The server was stopped.")
            return answer.result()
        finally:
            self._waiting.remove(future)

    def run(self, goes_on: Callable[[], bool]) -> None:
        """Do the work in the calling thread. If that is the main one, Ctrl-C breaks off the work in hand."""
        try:
            while goes_on():
                with suppress(Empty):
                    future, work = self._queue.get(timeout=_WAKE_SECONDS)
                    try:
                        future.set_result(work())
                    except Exception as error:
                        future.set_exception(error)
        finally:
            self._has_stopped = True
