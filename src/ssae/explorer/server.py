"""The routes of `serve`, and who may use them."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ssae.errors import SSAEError
from ssae.explorer.live import Live
from ssae.explorer.worker import Worker

MOST_BYTES = 256_000
_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}

B = TypeVar("B", bound=BaseModel)


class _Question(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    question: str


class _Pasted(_Question):
    solution: str


class _Step(_Question):
    steps: Annotated[list[str], Field(min_length=1)]


class _Edit(_Step):
    set: dict[int, float] = {}


def _require_same_origin(request: Request) -> None:
    """Any site in the user's browser can reach loopback, also under its own name, by rebinding DNS."""
    host = request.headers.get("host", "")
    name, _, port = host.partition(":")  # Any port, since a tunnel may change it.
    if name not in _HOSTS or not (port or "0").isdigit():
        raise HTTPException(403, f"This server answers only as {' or '.join(_HOSTS)}.")
    is_foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}" or (
        is_foreign and request.url.path != "/"
    ):
        raise HTTPException(403, "This server answers only its own pages.")


async def _body(request: Request, shape: type[B]) -> B:
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "Send application/json.")
    body = bytearray()
    async for chunk in request.stream():
        if len(body := body + chunk) > MOST_BYTES:
            raise HTTPException(413, f"A request may have {MOST_BYTES // 1000} kB. For more, use `ssae run`.")
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
        raise HTTPException(
            400, f"{'.'.join(map(str, fault['loc'])) or 'The body'}: {fault['msg']}."
        ) from None


def _route(path: str, method: str, answer: Callable[[Request], Awaitable[Response]]) -> Route:
    async def guarded(request: Request) -> Response:
        try:
            _require_same_origin(request)
            response = await answer(request)
        except HTTPException as error:
            response = JSONResponse({"error": error.detail}, error.status_code)
        response.headers.update(_HEADERS)
        return response

    return Route(path, guarded, methods=[method])


def application(page: bytes, live: Live, worker: Worker) -> Starlette:
    async def work(job: Callable[..., Any], *args: Any) -> Response:
        try:
            return JSONResponse(await worker(job, *args))
        except SSAEError as error:
            raise HTTPException(400, str(error)) from None

    async def index(request: Request) -> Response:
        return HTMLResponse(page)

    async def stored(request: Request) -> Response:
        return await work(live.stored, request.path_params["number"])

    async def analyse(request: Request) -> Response:
        body = await _body(request, _Pasted)
        return await work(live.analyse, body.question, body.solution)

    async def decode(request: Request) -> Response:
        body = await _body(request, _Edit)
        return await work(live.decode, body.question, body.steps, body.set)

    async def similar(request: Request) -> Response:
        body = await _body(request, _Step)
        return await work(live.similar, body.question, body.steps)

    routes = [_route(f"/api/{answer.__name__}", "POST", answer) for answer in (analyse, decode, similar)]
    return Starlette(
        routes=[_route("/", "GET", index), _route("/api/traces/{number:int}", "GET", stored), *routes]
    )
