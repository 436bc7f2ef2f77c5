"""Runs a command in this process, as a user's shell would."""

import contextlib
import io
import json
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch
from urllib.request import ProxyHandler, Request, build_opener

from ssae.cli.main import main


class CommandError(Exception):
    """A command ended with another status than 0. It holds the standard error."""


def printed(*args):
    """What a command prints on standard output."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.dict(os.environ, COLUMNS="120"),  # Wider, and the help is set in two columns.
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            status = main([str(arg) for arg in args])
        except SystemExit as end:
            status = end.code
    if status:
        raise CommandError(err.getvalue()[-1000:])
    return re.sub(r"\x1b\[[\d;]*m", "", out.getvalue())


def flags(command):
    """The flags that a command's help defines. One that only a description mentions does not count."""
    definitions = re.findall(r"^(?:│ |  )(-\S+(?: \S+)*)", printed(command, "--help-all"), re.MULTILINE)
    return {flag for line in definitions for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)}


def _ask(port, bodies):
    try:
        for _ in range(1000):  # Until the server listens.
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        answers, opener = {}, build_opener(ProxyHandler({}))
        for route, body in bodies.items():
            content = body and json.dumps(body).encode()
            request = Request(
                f"http://127.0.0.1:{port}{route}", content, {"Content-Type": "application/json"}
            )
            with opener.open(request, timeout=60) as response:
                answers[route] = response.read()
        return answers
    finally:
        signal.raise_signal(signal.SIGINT)


def served(args, bodies):
    """The answer of `ssae serve ARGS` to each route of `bodies`. The server is stopped as a user stops it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    usual = signal.signal(signal.SIGINT, lambda *_: None)  # The server passes the signal on as it ends.
    try:
        with ThreadPoolExecutor(1) as pool:
            answers = pool.submit(_ask, port, bodies)
            printed("serve", *args, "--port", port)
    finally:
        signal.signal(signal.SIGINT, usual)
    return answers.result()
