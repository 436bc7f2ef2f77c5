"""The spans of a tracing tool's export, as runs.

Such an export has a row for every call of a model, every tool and every enclosing function. Each call's
prompt repeats the turns before it, usually without their thinking. So a run is read from its last call, with
the earlier replies as they were given. That takes two passes, between which only the replies are held.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.chat import decoded, messages_of
from ssae.traces.files.formats import TRACING_TOOLS
from ssae.traces.files.rows import Notice, Record, Row
from ssae.traces.trace import Message

_MODEL_KINDS = names.word_list("llm generation chat text_completion generate_content")
_OTHER_KINDS = names.word_list(
    "tool execute_tool retriever reranker embedding embeddings parser prompt event guardrail evaluator"
)
_FINISH_REASONS = names.word_list("choices.0.finish_reason 0.finish_reason finish_reason stop_reason")


def otlp_spans(rows: Iterable[Row]) -> Iterator[Row]:
    """`rows`, with a row for each span where they are OpenTelemetry's nested JSON."""
    for row in rows:
        if "resourceSpans" not in row.record and "scopeSpans" not in row.record:
            yield row
            continue
        for resource in _objects(row.record.get("resourceSpans", [row.record])):
            for scope in _objects(resource.get("scopeSpans")):
                for span in _objects(scope.get("spans")):
                    attributes = {
                        str(pair.get("key")): value
                        for pair in _objects(span.get("attributes"))
                        if names.is_filled(value := names.lookup(pair, "value.*"))
                    }
                    yield Row(row.place, span | {"attributes": attributes})


def _objects(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def with_spans_joined(read: Callable[[Notice], Iterator[Row]], notice: Notice) -> Iterator[Row]:
    """The rows that `read` gives; or if they are spans, one for each run of a model."""
    rows = read(notice)
    first = next(rows, None)
    if first is None:
        return
    rows = chain([first], rows)
    if first.tool not in TRACING_TOOLS:
        yield from rows
        return
    calls = _ModelCalls(row.record for row in read(_ignore) if row.tool in TRACING_TOOLS)
    has_runs = False
    for row in rows:
        if row.tool not in TRACING_TOOLS:
            has_runs = True
            yield row
        elif not calls.shows_model(row.record):
            notice("spans that are not a model's reply, left out")
        elif run := calls.run_ending_in(row.record):
            has_runs = True
            yield row._replace(record=run)
    if not has_runs:
        raise SSAEError(
            f"No span of this export from {first.tool} has a model's prompt and reply. Export the model's "
            "calls with their content."
        )


def _ignore(what: str) -> None:
    """What the final reading leaves out is counted there."""


def _kind(span: Record) -> str:
    return str(span.get("span_kind", "llm")).lower()


def _is_model_call(span: Record) -> bool:
    return _kind(span) in _MODEL_KINDS and "question" in span and "response" in span


def _by_model(message: Message) -> bool:
    return message.role in ("assistant", "call")


def _exchange(span: Record) -> tuple[list[Message], list[Message]]:
    """A call's prompt and reply. A fault in them is left for the final reading to report."""
    if _is_model_call(span) and "trace_id" in span:
        with suppress(SSAEError):
            prompt = messages_of(decoded(span["question"]), "user", _ignore)
            return prompt, messages_of(decoded(span["response"]), "assistant", _ignore)
    return [], []


def _key(span: Record, prompt: list[Message]) -> int:
    return hash((str(span.get("trace_id")), *prompt))


def _reply_starts(prompt: list[Message]) -> list[int]:
    return [at for at in range(1, len(prompt)) if _by_model(prompt[at]) and not _by_model(prompt[at - 1])]


def _as_chat(messages: list[Message]) -> list[Record]:
    return [
        {"role": "assistant", "tool_calls": [text]} if role == "call" else {"role": role, "content": text}
        for role, text in messages
    ]


class _ModelCalls:
    """What a first pass shows of the model's calls."""

    def __init__(self, spans: Iterable[Record]) -> None:
        self._traces: set[str] = set()
        self._replies: dict[int, list[list[Message]]] = {}
        self._carried_on: set[int] = set()
        for span in filter(_is_model_call, spans):
            self._traces.add(str(span.get("trace_id")))
            prompt, reply = _exchange(span)
            self._replies.setdefault(_key(span, prompt), []).append(reply)
            self._carried_on.update(_key(span, prompt[:start]) for start in _reply_starts(prompt))

    def shows_model(self, span: Record) -> bool:
        """Whether a span is a model's call, or stands for those of a trace that has none in the export."""
        stands_in = _kind(span) not in _OTHER_KINDS and str(span.get("trace_id")) not in self._traces
        return _is_model_call(span) or (stands_in and "question" in span and "response" in span)

    def _only_reply(self, key: int) -> list[Message]:
        """Of several replies to one prompt, nothing says which a later call carries on."""
        replies = self._replies.get(key, [])
        return replies[0] if len(replies) == 1 else []

    def run_ending_in(self, span: Record) -> Record | None:
        """The row of the run whose last call is `span`; None if a later call carries it on."""
        prompt, reply = _exchange(span)
        key = _key(span, prompt)
        if key in self._carried_on and self._only_reply(key):
            return None
        given = {start: self._only_reply(_key(span, prompt[:start])) for start in _reply_starts(prompt)}
        first = next((start for start in given if given[start]), None)
        if first is None:
            return span
        turns: list[Message] = []
        is_replaced = False
        for at, message in enumerate(prompt[first:], first):
            if at in given:
                turns += given[at]
                is_replaced = bool(given[at])
            if not (is_replaced and _by_model(message)):
                turns.append(message)
        reasons = (names.lookup(decoded(span["response"]), name) for name in _FINISH_REASONS)
        reason = next(filter(names.is_filled, reasons), None)
        run = {"question": _as_chat(prompt[:first]), "response": _as_chat(turns + reply)}
        return span | run | ({"finish_reason": reason} if reason else {})
