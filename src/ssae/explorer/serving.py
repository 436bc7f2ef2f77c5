"""`serve`: the explorer with the model behind it."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

from ssae import keywords
from ssae.console import log
from ssae.errors import SSAEError, flag, missing_extra
from ssae.explorer.contents import contents, quotes
from ssae.explorer.explorer_config import ServeConfig
from ssae.explorer.html import page
from ssae.explorer.live import Live
from ssae.explorer.results import Results
from ssae.explorer.teaching import Teaching
from ssae.explorer.traces import listed, sample, shown_trace
from ssae.files import PathLike, digest
from ssae.settings import Loading
from ssae.signatures import takes
from ssae.store.marks import Marks
from ssae.validation import typed


class Server:
    """The pages are served by a thread of their own. The model works in the thread that calls `run`."""

    def __init__(self, results: Results, config: ServeConfig) -> None:
        import uvicorn

        from ssae.explorer.server import application
        from ssae.explorer.worker import Worker

        data, numbers = contents(results, config), sample(results, config.max_steps)
        whole = {stored.number: shown_trace(results, stored) for stored in results.store.encoded(numbers)}
        data["traces"] = listed(results, {number: whole[number] for number in numbers})
        info = results.store.info
        run_id = digest([info.data, info.model, results.inputs.labeller])
        data |= {"quotes": quotes(results, data), "run_id": run_id, "can_teach": results.legend is not None}
        self._worker = Worker()
        live = Live(results, self._worker.advance)
        app = application(page(data, live=True).encode(), run_id, live, Teaching(results), self._worker)
        self._pages = uvicorn.Server(
            uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=1)
        )

    def run(self, listening: socket.socket) -> None:
        """Serve until `stop` is called, or until an exception such as KeyboardInterrupt."""
        thread = threading.Thread(target=self._pages.run, args=[[listening]], daemon=True)
        thread.start()
        try:
            self._worker.run(thread.is_alive)
        finally:
            self.stop()
            thread.join()

    def stop(self) -> None:
        self._pages.should_exit = True


@contextmanager
def _interruptible() -> Iterator[None]:
    """SIGINT raises KeyboardInterrupt, also in a process that a shell started with that signal ignored."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


@takes(ServeConfig, Loading)
def serve(folder: PathLike, *, marks: Marks = (), **settings: "Unpack[keywords.ServeKeywords]") -> None:
    """Serve the explorer on the loopback interface until interrupted.

    Args:
        folder: A run's folder, or a store of codes.
        marks: Taught marks to show, or their files. Those of a run are always shown.
        settings: The flags of `ssae serve`, with underscores.
    """
    config, loading = typed(settings, ServeConfig, Loading)
    try:
        import starlette  # noqa: F401
        import uvicorn  # noqa: F401
    except ImportError:
        raise missing_extra("serve", "Serving") from None
    try:
        listening = socket.create_server(("127.0.0.1", config.port))
    except OSError as error:
        raise SSAEError(
            f"Port {config.port} cannot be used ({error.strerror}). Give another with {flag('port')}."
        ) from None
    with listening, _interruptible():
        server = Server(Results.open(folder, loading, marks), config)
        log.info("The explorer is at http://127.0.0.1:%d/. Ctrl-C stops it.", listening.getsockname()[1])
        server.run(listening)
