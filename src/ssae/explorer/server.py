"""The routes of `serve`, and who may use them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ssae.errors import SSAEError
from ssae.explorer.live import Live
from ssae.explorer.teaching import Teaching
from ssae.explorer.worker import Worker

MOST_BYTES = 256_000
_HOSTS = ("127.0.0.1", "localhost")
RUN_HEADER = "X-Ssae-Run"
"""A page and its server both say which run they are of, since the port may later serve another."""
_HEADERS = {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}

B = TypeVar("B", bound=BaseModel)
Answer = Callable[[Request], Awaitable[Any]]
"""It gives a response, or what is sent as JSON."""


class _Question(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    question: str


class _Pasted(_Question):
    solution: str


class _Step(_Question):
    steps: Annotated[list[str], Field(min_length=1)]


class _Similar(_Step):
    trace: int | None = None


class _Edit(_Step):
    set: dict[int, float] = {}


class _Named(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: Annotated[str, Field(max_length=100)]


class _Start(_Named):
    description: str = ""
    examples: list[str] = []
    pattern: str | None = None
    features: list[int] = []


class _Purpose(_Named):
    audit: bool = False


class _Label(_Purpose):
    trace: int
    step: int
    label: bool | None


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


def _route(path: str, method: str, answer: Answer, run_id: str) -> Route:
    async def guarded(request: Request) -> Response:
        try:
            _require_same_origin(request)
            if request.headers.get(RUN_HEADER, run_id) != run_id:
                raise HTTPException(409, "The server now has another run. Reload the page.")
            found = await answer(request)
            response = found if isinstance(found, Response) else JSONResponse(found)
        except SSAEError as error:
            response = JSONResponse({"error": str(error)}, 400)
        except HTTPException as error:
            response = JSONResponse({"error": error.detail}, error.status_code)
        response.headers.update(_HEADERS | {RUN_HEADER: run_id})
        return response

    return Route(path, guarded, methods=[method])


def _teaching_answers(teaching: Teaching, worker: Worker) -> dict[str, Answer]:
    def answer(shape: type[BaseModel], method: Callable[..., Any]) -> Answer:
        async def respond(request: Request) -> Any:
            work = partial(method, **dict(await _body(request, shape)))
            return await worker(request, work, is_kept=True)

        return respond

    return {
        "/api/teach": answer(_Start, teaching.begin),
        "/api/teach/show": answer(_Purpose, teaching.show),
        "/api/teach/answer": answer(_Label, teaching.answer),
        "/api/teach/undo": answer(_Named, teaching.undo),
    }


def application(page: bytes, run_id: str, live: Live, teaching: Teaching, worker: Worker) -> Starlette:
    """What needs only the store is answered at once. What needs the model waits for the `worker`."""

    async def index(request: Request) -> Response:
        return HTMLResponse(page)

    async def progress(request: Request) -> Any:
        return {"done": worker.done}

    async def stored(request: Request) -> Any:
        work = partial(live.stored, request.path_params["number"])
        return await (worker(request, work) if live.reads_stored_again else run_in_threadpool(work))

    async def analyse(request: Request) -> Any:
        body = await _body(request, _Pasted)
        return await worker(request, partial(live.analyse, body.question, body.solution))

    async def decode(request: Request) -> Any:
        body = await _body(request, _Edit)
        return await worker(request, partial(live.decode, body.question, body.steps, body.set))

    async def similar(request: Request) -> Any:
        body = await _body(request, _Similar)
        if body.trace is not None:
            return await run_in_threadpool(live.similar_to_stored, body.trace, len(body.steps) - 1)
        return await worker(request, partial(live.similar, body.question, body.steps))

    gets = {"/": index, "/api/progress": progress, "/api/traces/{number:int}": stored}
    posts: dict[str, Answer] = {f"/api/{answer.__name__}": answer for answer in (analyse, decode, similar)}
    posts |= _teaching_answers(teaching, worker)
    routes = [_route(path, "GET", answer, run_id) for path, answer in gets.items()]
    return Starlette(routes=routes + [_route(path, "POST", answer, run_id) for path, answer in posts.items()])
