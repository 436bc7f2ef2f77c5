"""HTTP to a server: its key, timeouts and retries. No key leaves this module, except in a request."""

import functools
import ipaddress
import json
import logging
import os
import random
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2

from ssae.console import log
from ssae.errors import SSAEError, first_line
from ssae.llm.config import USUAL_KEY_VARIABLE, LLMConfig

T = TypeVar("T")

_FIRST_WAIT = 1.0
_LONGEST_BACKOFF = 60.0
_LONGEST_WAIT = 900.0
_PASSING = (408, 409, 425, 429)
# Shorter keys are stand-ins such as "none", which a reply may hold by chance.
_REAL_KEY = 16
_CHECK_KEY = "Check the key in the environment variable that --llm-key-variable names."
_CHECK_URL = "Check --llm-url, which usually ends in /v1, and the model's name in --llm."
_MENDS = {401: _CHECK_KEY, 403: _CHECK_KEY, 404: _CHECK_URL, 405: _CHECK_URL}

# Reading the certificates takes longer than a short request.
_tls = functools.cache(httpx2.create_ssl_context)


class RefusedError(SSAEError):
    """The server will not take a request as it is."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason
        """In the server's words."""


class _PassingError(Exception):
    """A fault that another try may not meet."""


def retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    if re.fullmatch(r"\d+(?:\.\d+)?", header.strip()):
        return float(header)
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(header)
        return max((when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    # The messages leave the name out, since people give the key in its place.
    if not key and variable not in ("", USUAL_KEY_VARIABLE):
        raise SSAEError("The variable that --llm-key-variable names is not set. Give its name, not the key.")
    if not re.fullmatch("[!-~]*", key):
        raise SSAEError(f"The key holds a space or a character that no key has. {_CHECK_KEY}")
    return key


class Address:
    """A base URL, taken apart. Any part but the host may hold a key, so only `origin` is ever shown."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.port != 0 and httpx2.URL(url.strip()).host
        except (ValueError, httpx2.InvalidURL):
            is_valid = False
        if not is_valid:
            raise SSAEError("--llm-url is not an HTTP URL. Give one such as http://localhost:8000/v1.")
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.path = re.sub(r"(?:/chat)?/completions$", "", parts.path.rstrip("/"))
        self.query = parts.query
        self.is_loopback = _is_loopback(parts.hostname or "")
        login = unquote(parts.username or ""), unquote(parts.password or "")
        self.login = login if any(login) else None
        self.secrets = [
            login[1] or login[0],
            *(value or name for name, value in parse_qsl(parts.query, keep_blank_values=True)),
            *(pair.partition("=")[2] for pair in parts.query.split("&")),
            *(part for part in self.path.split("/") if len(part) >= _REAL_KEY),
        ]


class Server:
    """The connections of one job. Its threads share them, and wait together when the server asks for it."""

    def __init__(self, address: Address, config: LLMConfig) -> None:
        key = _key(config.llm_key_variable)
        self._address, self._config = address, config
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            auth=address.login,
            verify=_tls(),
            timeout=config.llm_timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=config.llm_concurrency),
            follow_redirects=False,  # They lead to a URL that the user did not give.
            trust_env=not address.is_loopback,  # A proxy cannot reach it.
        )
        self._secrets = sorted(filter(None, {key, *address.secrets}), key=len, reverse=True)
        self._closed = threading.Event()
        self._quiet_until = 0.0
        self._reached = False

    def __enter__(self) -> Self:
        logging.getLogger("httpx2").addFilter(self._censor)  # It logs each request's URL.
        return self

    def __exit__(self, *error: object) -> None:
        self.give_up()
        self._client.close()
        logging.getLogger("httpx2").removeFilter(self._censor)

    def give_up(self) -> None:
        """Start no further try."""
        self._closed.set()

    def _censor(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._hidden(record.getMessage()), ()
        return True

    def _hidden(self, text: str, shortest: int = 3) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "***")
        return text

    def post(self, route: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        """`read` of the server's JSON. It raises ValueError if that is not what was asked for."""
        origin, fault, backoff = self._address.origin, "", 0.0
        for attempt in range(self._config.llm_retries + 1):
            self._wait(backoff)
            try:
                return self._try(route, body, read)
            except _PassingError as error:
                fault = str(error)
            backoff = min(_FIRST_WAIT * 2 ** min(attempt, 20), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
            if attempt < self._config.llm_retries and not self._closed.is_set():
                log.warning("%s %s. Trying again.", origin, fault.partition(" (")[0])
        raise SSAEError(
            f"{origin} {fault}, on each of {self._config.llm_retries + 1} tries. Check the server, lower "
            "--llm-concurrency or raise --llm-timeout; then run the same command again."
        )

    def _wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self._closed.wait(max(max(until, self._quiet_until) - time.monotonic(), 0)):
            if time.monotonic() >= max(until, self._quiet_until):
                return
        raise SSAEError("The job was stopped.")

    def _try(self, route: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        origin = self._address.origin
        response, text = self._exchange(route, body)
        status = response.status_code
        if response.is_success:
            with suppress(ValueError):
                return read(json.loads(self._hidden(text, _REAL_KEY)))
            raise _PassingError(f"sent something other than a completion ({self._reason(text)})")
        reason = self._reason(text)
        fault = f"answered {status} ({reason})"
        if status in _PASSING or status >= 500:
            wait = retry_after(response.headers.get("Retry-After", "")) or 0
            if wait > _LONGEST_WAIT:
                raise SSAEError(f"{origin} {fault}. It asks for {wait / 60:,.0f} minutes: try again then.")
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
            # Some servers report a bad `n` as their own fault.
            if not (status == 500 and body.get("n", 1) > 1 and re.search(r"\bn\b|choice", reason)):
                raise _PassingError(fault)
        if status in (400, 422, 500):
            raise RefusedError(f"{origin} {fault}. Check --llm, --llm-style and the token limit.", reason)
        raise SSAEError(f"{origin} {fault}. {_MENDS.get(status, _CHECK_URL)}")

    def _exchange(self, route: str, body: dict[str, Any]) -> tuple[httpx2.Response, str]:
        address, seconds = self._address, self._config.llm_timeout
        url = f"{address.origin}{address.path}/{route}" + (f"?{address.query}" if address.query else "")
        deadline, content = time.monotonic() + seconds, bytearray()
        try:
            with self._client.stream(
                "POST", url, content=json.dumps(body), headers={"Content-Type": "application/json"}
            ) as response:
                self._reached = True
                # The client's timeout starts anew with each byte, and some servers send blanks as they work.
                for chunk in response.iter_bytes():
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("")
                    content += chunk
            return response, content.decode(errors="replace")
        except httpx2.RequestError as error:
            cause = self._hidden(first_line(error))
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout) and not self._reached:
                raise SSAEError(
                    f"{address.origin} cannot be reached ({cause}). Start the server, or check --llm-url."
                ) from None
            if isinstance(error, httpx2.TimeoutException):
                raise _PassingError(f"did not answer within {seconds:g} seconds") from None
            raise _PassingError(f"broke the connection ({cause})") from None

    def _reason(self, text: str) -> str:
        """The gist of an error's body."""
        said: Any = text
        with suppress(ValueError):
            said = json.loads(text)
        for name in ("error", "detail", "message"):
            if isinstance(said, dict) and said.get(name):
                said = said[name]
        return " ".join(self._hidden(str(said)).split())[:300].rstrip(".") or "no reason given"
