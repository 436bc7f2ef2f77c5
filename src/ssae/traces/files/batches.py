"""The output of a batch API has no questions, so it is joined with its request file by `custom_id`."""

from collections.abc import Iterable

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.formats import format_of
from ssae.traces.files.rows import Notice, Record, Row
from ssae.traces.options import ReadOptions

_QUESTION = [
    f"{holder}.{name}"
    for holder in ("body", "params", "request.body", "request.params", "request")
    for name in ("messages", "input", "prompt", "contents")
]
_API_FIELDS = ("custom_id", "method", "url", "body", "params")


def is_reply(record: Record) -> bool:
    tool = format_of(record)
    return tool is not None and tool.is_batch


def is_request(record: Record) -> bool:
    """Whether a row may add to a reply: a request as the API takes it, or the user's own row for it."""
    has_reply = is_reply(record) or names.first_filled(record, names.RESPONSE + names.SAMPLES)
    return "custom_id" in record and not has_reply


def _question_in(record: Record) -> object:
    return next(filter(names.is_filled, (names.lookup(record, at) for at in _QUESTION)), None)


class Requests:
    """The question and the user's own fields for each `custom_id`."""

    def __init__(self) -> None:
        self._questions: dict[str, object] = {}
        self._fields: dict[str, Record] = {}

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.fault:
                raise SSAEError(f"{row.place.capitalize()}: {row.fault}")
            name = str(row.record.get("custom_id"))
            question = _question_in(row.record)
            if question and self._questions.setdefault(name, question) != question:
                raise SSAEError(
                    f"{row.place.capitalize()}: Another request has the same custom_id. "
                    "Read one batch at a time."
                )
            fields = {key: value for key, value in row.record.items() if key not in _API_FIELDS}
            self._fields.setdefault(name, {}).update(fields)

    def joined(self, reply: Record, options: ReadOptions, notice: Notice) -> Record | None:
        """A reply, under the usual names, with its question; None if its request failed."""
        if "response" not in reply and "samples" not in reply:
            notice("requests of a batch that failed or expired, left out")
            return None
        name = str(reply.get("id"))
        record = self._fields.get(name, {}) | reply
        if options.question_field or names.first_filled(record, names.QUESTION + names.CHAT):
            return record
        if question := _question_in(record):  # The request stands in the same row.
            rest = {key: value for key, value in record.items() if key not in (*_API_FIELDS, "request")}
            return rest | {"question": question}
        if name not in self._questions:
            notice(
                "replies of a batch whose question is missing, and stands as 'Request <custom_id>' "
                "(name the batch's request file after its output file, and they are joined by custom_id)"
            )
        return record | {"question": self._questions.get(name, f"Request {name}")}
