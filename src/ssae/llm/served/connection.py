"""Requests to a server, which the `openai` client sends and repeats. No key leaves this module otherwise."""

import functools
import ipaddress
import json
import logging
import os
import re
import time
from contextlib import closing, suppress
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2
import openai

from ssae.console import log
from ssae.errors import SSAEError, first_line, flag
from ssae.llm.llm_config import LLMConfig

# Shorter keys are stand-ins such as "none", which a reply may hold by chance.
_REAL_KEY = 16
# The client adds headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and others, meant for another server.
_SENT_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
# Where llama-server and Ollama put a completion on their own routes.
_OWN_COMPLETIONS = {"stop_type", "done_reason"}
# It tells `send` that a request asks for no completion, and is not sent on.
_LOOK_UP = "x-look-up"
_RETRY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_NO_CREDIT, _NOT_FOUND, _BAD_GATEWAY = 402, 404, 502
_OPENAI = re.compile(r"https://(?:[a-z]{2}\.)?api\.openai\.com(?::443)?", re.I)  # Some regions have a host.

# Reading the certificates takes longer than a short request.
_tls = functools.cache(httpx2.create_ssl_context)


def _check_key() -> str:
    return (
        f"Put the server's key in an environment variable, and name that with {flag('llm_key_variable')}. "
        "Otherwise OPENAI_API_KEY goes to OpenAI, and no key to any other server."
    )


def _try_later() -> str:
    return (
        f"Check the server, lower {flag('llm_concurrency')} or raise {flag('llm_timeout')}; "
        "then run the command again."
    )


def _mend(status: int) -> str:
    """What to do about a refusal that waiting will not end."""
    if status in (401, 403):
        return _check_key()
    if status == _NO_CREDIT:
        return "The account has no credit left. Add some, then run the same command again."
    return f"Check {flag('llm_url')}, which usually ends in /v1, and the model's name in {flag('llm')}."


class RefusedError(SSAEError):
    """The server will not take a request as it is."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason
        """Why, in the server's words."""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def key_for(address: "Address", variable: str | None) -> str:
    """The key to send, or an empty text. Unless a `variable` is named, OpenAI's goes to OpenAI alone."""
    if variable is None:
        key = os.environ.get("OPENAI_API_KEY", "").strip() if address.is_openai else ""
    else:
        key = os.environ.get(variable, "").strip() if variable else ""
    # The messages leave the name out, since people give the key in its place.
    if variable and not key:
        raise SSAEError(
            f"The variable that {flag('llm_key_variable')} names is not set. Give its name, not the key."
        )
    if not re.fullmatch("[!-~]*", key):
        raise SSAEError(f"The key holds a space or a character that no key has. {_check_key()}")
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
            raise SSAEError(
                f"{flag('llm_url')} is not an HTTP URL. Give one such as http://localhost:8000/v1."
            )
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.path = re.sub(r"(?:/chat)?/completions$", "", parts.path.rstrip("/"))
        self.root = self.path.removesuffix("/v1")
        """Where the server's own routes start, beside OpenAI's."""
        self.query = parts.query
        self.is_openai = bool(_OPENAI.fullmatch(self.origin))
        self.is_loopback = _is_loopback(parts.hostname or "")
        login = unquote(parts.username or ""), unquote(parts.password or "")
        self.login = login if any(login) else None
        self.secrets = [
            login[1] or login[0],
            *(value or name for name, value in parse_qsl(parts.query, keep_blank_values=True)),
            *(pair.partition("=")[2] for pair in parts.query.split("&")),
            *(part for part in self.path.split("/") if len(part) >= _REAL_KEY),
        ]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _error_in(answer: Any) -> Any:
    """What stands in `answer` in place of a whole completion, or None if it is one.

    Gateways such as OpenRouter send status 200 first, and then put an error in the body or in a choice.
    """
    if isinstance(answer, dict) and answer.keys() & _OWN_COMPLETIONS and not answer.get("error"):
        return None
    choices = answer.get("choices") if isinstance(answer, dict) else None
    if not (isinstance(choices, list) and choices and all(isinstance(choice, dict) for choice in choices)):
        return (isinstance(answer, dict) and answer.get("error")) or answer or "no completion"
    for part in (answer, *choices):
        if part.get("error") or str(part.get("finish_reason")).lower() in ("error", "abort"):
            return part.get("error") or f"the reply ended with the finish reason {part['finish_reason']}"
    return None


def _may_pass(status: int) -> bool:
    """Whether a fault is one that the client tries again after."""
    return status in (408, 409, 429) or status >= 500


def _true_status(status: int, error: Any, choices_asked: int) -> int:
    """The status that a response should have had, by which the client decides whether to try again."""
    code = error.get("code") if isinstance(error, dict) else None
    if code == "insufficient_quota":  # OpenAI reports a lack of credit as 429.
        return _NO_CREDIT
    if status < 300 and error is not None:
        return int(str(code)) if re.fullmatch("[45][0-9][0-9]", str(code)) else _BAD_GATEWAY
    # Some servers report an `n` that they cannot serve as their own fault.
    return 400 if status == 500 and choices_asked > 1 and re.search(r"\bn\b|choice", str(error)) else status


class Connection(httpx2.Client):
    """The connections of one job, which its threads share. The `openai` client sends each try through it."""

    def __init__(self, address: Address, config: LLMConfig) -> None:
        key = key_for(address, config.llm_key_variable)
        super().__init__(
            verify=_tls(),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=config.llm_concurrency),
            trust_env=not address.is_loopback,  # A proxy cannot reach it.
        )
        self._address, self._key, self._seconds = address, key, config.llm_timeout
        self._secrets = sorted(filter(None, {key, *address.secrets}), key=len, reverse=True)
        self._was_reached = False
        self.has_failed = False
        """Once this is set, no further try is started."""
        self._client = openai.OpenAI(
            base_url=address.origin,
            api_key="unused",  # `send` puts the real one in, if there is one.
            timeout=config.llm_timeout,
            max_retries=config.llm_retries,
            on_retry=self._warn_of_retry,
            http_client=self,
        )

    def __enter__(self) -> Self:
        logging.getLogger("httpx2").addFilter(self._censor)  # It logs each request's URL.
        return self

    def __exit__(self, *error: object) -> None:
        self.has_failed = True
        self.close()
        logging.getLogger("httpx2").removeFilter(self._censor)

    def complete(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """The server's answer to `body`, which has at least one completion and no error."""
        response = self._request(path, body, {})
        if not response.is_success:
            raise self._explained(response)
        return response.json()

    def look_up(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """The answer of a route that a server may lack, or else nothing. Without a `body` it is a GET."""
        response = self._request(path, body, {_LOOK_UP: "1"})
        if _may_pass(response.status_code):
            raise self._explained(response)
        answer = _parsed(response.text)
        return answer if response.is_success and isinstance(answer, dict) else {}

    def _request(self, path: str, body: dict[str, Any] | None, headers: dict[str, str]) -> httpx2.Response:
        address = self._address
        url = f"{address.origin}{path}" + (f"?{address.query}" if address.query else "")
        options: Any = {"headers": headers}
        try:
            if body is None:
                return self._client.get(url, cast_to=httpx2.Response, options=options)
            content = json.dumps(body).encode()
            return self._client.post(url, content=content, cast_to=httpx2.Response, options=options)
        except openai.APIStatusError as error:
            return error.response
        except openai.APITimeoutError:
            fault = f"did not answer within {self._seconds:g} seconds"
        except openai.APIConnectionError as error:
            fault = f"broke the connection ({self._hidden(first_line(error.__cause__ or error))})"
        raise SSAEError(f"{address.origin} {fault}. {_try_later()}")

    def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        """Make one try. The response has no key in its text, and an error in its text shows in its status."""
        if self.has_failed:
            raise SSAEError("The job was stopped.")
        is_look_up = _LOOK_UP in request.headers
        for name in set(request.headers) - _SENT_HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        response, text = self._exchange(request)
        if is_look_up:
            # A server may fail on a route that it only pretends to have.
            status = _NOT_FOUND if response.status_code in (500, 501) else response.status_code
        else:
            choices_asked = json.loads(request.content).get("n", 1)
            status = _true_status(response.status_code, _error_in(_parsed(text)), choices_asked)
        headers = {name: response.headers[name] for name in _RETRY_HEADERS if name in response.headers}
        return httpx2.Response(status, headers=headers, text=text, request=request)

    def _exchange(self, request: httpx2.Request) -> tuple[httpx2.Response, str]:
        deadline, content = time.monotonic() + self._seconds, bytearray()
        try:
            # A redirect would lead to a URL that the user did not give.
            response = super().send(request, stream=True, auth=self._address.login, follow_redirects=False)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            if self._was_reached:
                raise
            raise SSAEError(
                f"{self._address.origin} cannot be reached ({self._hidden(first_line(error))}). Start the "
                f"server, or check {flag('llm_url')}."
            ) from None
        self._was_reached = True
        with closing(response):
            # The client's timeout starts anew with each byte, and some servers send blanks as they work.
            for chunk in response.iter_bytes():
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("")
                content += chunk
        return response, self._hidden(content.decode(errors="replace"), _REAL_KEY)

    def _explained(self, response: httpx2.Response) -> SSAEError:
        said, status = _error_in(_parsed(response.text)) if response.text else "", response.status_code
        for name in ("detail", "message"):
            if isinstance(said, dict) and said.get(name):
                said = said[name]
        reason = " ".join(self._hidden(str(said)).split())[:300].rstrip(".") or "no reason given"
        fault = f"{self._address.origin} answered {status} ({reason})."
        if status in (400, 422):
            return RefusedError(
                f"{fault} Check {flag('llm')}, {flag('llm_style')} and the token limit.", reason
            )
        if not _may_pass(status):
            return SSAEError(f"{fault} {_mend(status)}")
        if wait := response.headers.get("retry-after"):
            fault += f" It says when to try again: Retry-After {wait}."
        return SSAEError(f"{fault} {_try_later()}")

    def _warn_of_retry(self, event: openai.RetryEvent) -> None:
        fault = f"answered {event.status_code}" if event.status_code else "did not answer"
        log.warning("%s %s. Trying again in %.1f seconds.", self._address.origin, fault, event.planned_delay)

    def _censor(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._hidden(record.getMessage()), ()
        return True

    def _hidden(self, text: str, shortest: int = 3) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "***")
        return text
