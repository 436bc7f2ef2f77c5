"""The queue between the server's thread and the one that runs the model."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

_MOST_WAITING = 8
_WAKE_SECONDS = 0.1
"""A thread that waits on a queue notices no Ctrl-C on Windows, so it wakes this often."""


class _AbandonedError(Exception):
    """Ends work whose page no longer waits for it."""


@dataclass(eq=False)
class _Job:
    work: Callable[[], Any]
    result: Future[Any] = field(default_factory=Future)
    is_abandoned: bool = False
    done: float | None = None
    """The share of it that is done, if it says."""


class Worker:
    """Requests wait here, so that pages are served while the model works on one at a time."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[_Job] = SimpleQueue()
        self._waiting: set[_Job] = set()
        self._in_hand: _Job | None = None
        self._has_stopped = False

    async def __call__(self, request: Request, work: Callable[[], Any], is_kept: bool = False) -> Any:
        """The result of `work`. Unless it `is_kept`, it is given up if the page breaks the request off."""
        if len(self._waiting) >= _MOST_WAITING:
            raise HTTPException(503, "The model is busy. Try again in a moment.")
        job = _Job(work)
        self._waiting.add(job)
        self._queue.put(job)
        try:
            answer = asyncio.wrap_future(job.result)
            while not (await asyncio.wait([answer], timeout=_WAKE_SECONDS))[0]:
                if self._has_stopped:
                    raise HTTPException(503, "The server was stopped.")
                if not is_kept and await request.is_disconnected():
                    job.is_abandoned = True
                    raise HTTPException(400, "The request was broken off.")
            return answer.result()
        finally:
            self._waiting.remove(job)

    @property
    def done(self) -> float | None:
        """The share that is done of the work in hand. None if there is none, or it does not say."""
        job = self._in_hand
        return None if job is None or job.is_abandoned else job.done

    def advance(self, done: float) -> None:
        """Long work calls this with the share that it has done. The call raises if nobody waits for it."""
        assert self._in_hand is not None
        if self._in_hand.is_abandoned:
            raise _AbandonedError
        self._in_hand.done = done

    def _do(self, job: _Job) -> None:
        self._in_hand = job
        try:
            if not job.is_abandoned:
                job.result.set_result(job.work())
        except _AbandonedError:
            pass
        except Exception as error:
            job.result.set_exception(error)
        finally:
            self._in_hand = None

    def run(self, goes_on: Callable[[], bool]) -> None:
        """Do the work in the calling thread. If that is the main one, Ctrl-C breaks off the work in hand."""
        try:
            while goes_on():
                with suppress(Empty):
                    self._do(self._queue.get(timeout=_WAKE_SECONDS))
        finally:
            self._has_stopped = True
