"""`serve`: the explorer with the model behind it."""

import socket
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError, missing_extra
from ssae.explorer.config import ServeConfig
from ssae.explorer.contents import contents
from ssae.explorer.html import page
from ssae.explorer.live import Live
from ssae.explorer.results import Results
from ssae.explorer.traces import heading, sample
from ssae.files import PathLike
from ssae.settings import Loading
from ssae.validation import typed


def make_server(results: Results, config: ServeConfig) -> Any:
    """A uvicorn server that has not started."""
    import uvicorn

    from ssae.explorer.server import application

    data = contents(results, config)
    numbers = sample(results, config.max_steps)
    traces = dict(results.store.traces(numbers))
    data["traces"] = [heading(traces[number]) | {"number": number} for number in numbers]
    app = application(page(data, live=True), Live(results))
    return uvicorn.Server(
        uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=1)
    )


def serve(folder: PathLike, **settings: Any) -> None:
    """Serve the explorer on the loopback interface until interrupted.

    Args:
        folder: A run's folder, or a store of codes.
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
            f"Port {config.port} cannot be used ({error.strerror}). Give another with --port."
        ) from None
    with listening:
        server = make_server(Results.open(folder, loading), config)
        log.info("The explorer is at http://127.0.0.1:%d/. Ctrl-C stops it.", listening.getsockname()[1])
        server.run([listening])
