"""The rows in a parsed value, be it the content of a JSON file or an object given from Python."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ssae.errors import SSAEError, flag
from ssae.traces.files import names
from ssae.traces.files.chat import is_chat, roles_in
from ssae.traces.files.formats import format_of, with_inspect_header
from ssae.traces.files.rows import Notice, Record, Row
from ssae.traces.options import ReadOptions

_CONVERSATION_ID = ("conversation_id", "session_id", "thread_id", "chat_id", "dialogue_id")
# A session file may have this many other events before its first message.
_OPENING_EVENTS = 50


def as_row(place: str, value: Any) -> Row:
    if isinstance(value, dict):
        return Row(place, value)
    if is_chat(value):
        return Row(place, {"messages": value})
    return Row(place, {}, 'The row is not a JSON object. Write it as {"question": ..., "solution": ...}.')


def numbered(values: Iterable[Any]) -> Iterator[Row]:
    return (as_row(f"row {number}", value) for number, value in enumerate(values, 1))


def _questions(record: Record, options: ReadOptions) -> list[Any]:
    """What the fields hold that a question may be read from."""
    named = [options.question_field] if options.question_field else []
    values = (names.lookup(record, name) for name in (*named, *names.QUESTION, *names.CHAT))
    return [value for value in values if names.is_filled(value)]


def _is_trace(record: Record, options: ReadOptions) -> bool:
    """Whether `record` is a row that traces are read from, rather than a wrapper or a part of one."""
    has_question = any(isinstance(value, str) or is_chat(value) for value in _questions(record, options))
    return has_question or format_of(record) is not None


def _is_message(record: Record, options: ReadOptions) -> bool:
    """A data set may have a column named `role` or `source` beside its traces."""
    if not is_chat([record]) or any(map(is_chat, record.values())):
        return False
    has_solution = names.first_filled(record, ("solution", "response", "completion", "code", *names.STEPS))
    return not has_solution and not _is_trace(record, options)


def _is_bookkeeping(record: Record, options: ReadOptions) -> bool:
    """Whether `record` is an event that nobody says, as in the session files of coding agents."""
    is_said = is_chat([record]) or roles_in([record]) != [None]
    return "type" in record and not is_said and not _is_trace(record, options)


def with_messages_gathered(rows: Iterator[Row], options: ReadOptions, notice: Notice) -> Iterator[Row]:
    """`rows`; or if they are single messages, a row for each conversation that they make up."""
    first = next(rows, None)
    if first is None:
        return
    opening = [first]
    if "type" in first.record and not _is_trace(first.record, options):
        opening += islice(rows, _OPENING_EVENTS)
    rows = chain(opening, rows)
    first = next((row for row in opening if not _is_bookkeeping(row.record, options)), first)
    if not _is_message(first.record, options):
        yield from rows
        return
    key = names.first_filled(first.record, _CONVERSATION_ID) or ""
    if not key and first.place.startswith("line"):
        notice("files with a message a line and no conversation_id, read as one chat")
    conversations: dict[str, Row] = {}
    for row in rows:
        if row.fault:
            yield row
            continue
        if _is_bookkeeping(row.record, options):
            notice("events that are not messages, left out")
            continue
        name = row.record.get(key)
        start = Row(row.place, {"id": name, "messages": []} if key else {"messages": []})
        conversations.setdefault(str(name), start).record["messages"].append(row.record)
    yield from conversations.values()


def unwrapped(only: Row, options: ReadOptions) -> Iterable[Row]:
    """The rows inside the only object of some data; or that object, if it is a row itself."""
    record = only.record
    if options.rows_field:
        inside = names.lookup(record, options.rows_field)
        if not isinstance(inside, list):
            raise SSAEError(
                f"{flag('rows_field', options.rows_field)} is no list. The keys are {names.listed(record)}."
            )
        return numbered(inside)
    if isinstance(record.get("eval"), dict) and "plan" in record:
        return numbered(with_inspect_header(record, sample) for sample in record.get("samples") or ())
    if _is_trace(record, options):
        return [only]
    if (table := _table(record, options)) is not None:
        return numbered(table)
    if _is_keyed_by_id(record, options):
        rows = {key: as_row(f"row {key!r}", value) for key, value in record.items()}
        return (row._replace(record={"id": key} | row.record) for key, row in rows.items())
    if _is_run(record, options):
        return [only]
    inside = _list_of_rows(record, options)
    return [only] if inside is None else numbered(inside)


def _is_run(record: Record, options: ReadOptions) -> bool:
    """Whether `record` holds the messages of a run, and not a few examples beside the rows."""
    firsts = [value[0] for value in record.values() if isinstance(value, list) and value]
    objects = [first for first in firsts if isinstance(first, dict)]
    has_rows = any(isinstance(asked, str) for first in objects for asked in _questions(first, options))
    return not has_rows and any(_is_message(first, options) for first in objects)


def _is_keyed_by_id(record: Record, options: ReadOptions) -> bool:
    if not record or _questions(record, options):
        return False
    values = record.values()
    are_chats = len(values) > 1 and all(is_chat(v) and _is_message(v[0], options) for v in values)
    return are_chats or all(isinstance(value, dict) for value in values)


def _list_of_rows(record: Record, options: ReadOptions) -> list[Any] | None:
    if list(record.values()) == [[]]:
        return []
    firsts = {
        key: as_row(key, value[0]) for key, value in record.items() if isinstance(value, list) and value
    }
    lists = [key for key, first in firsts.items() if not first.fault]
    of_traces = [key for key in lists if _is_trace(firsts[key].record, options)]
    task = record.get("task")
    if not of_traces and isinstance(task, str) and " " in task.strip():
        return None  # The list holds an agent's steps on this task.
    if len(lists) > 1:
        raise SSAEError(
            f"The data holds several lists: {names.listed(lists)}. Choose one with {flag('rows_field')}."
        )
    return record[lists[0]] if lists else None


def _samples(row: Record) -> list[Record]:
    """A table's row; or its samples where they stand side by side, as in verl's `input_1`, `output_1`."""
    if "input_1" not in row or "output_1" not in row:
        return [row]
    shared: Record = {}
    samples: dict[str, Record] = {}
    for name, value in row.items():
        if numbered := re.fullmatch(r"(.+)_(\d+)", name):
            samples.setdefault(numbered[2], {})[numbered[1]] = value
        else:
            shared[name] = value
    return [shared | sample for sample in samples.values()]


def _table(record: Record, options: ReadOptions) -> list[Record] | None:
    """A table as pandas, `datasets` and Weights & Biases save it: by column, or as `columns` and `data`."""
    columns, data = record.get("columns"), record.get("data")
    if isinstance(columns, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        if any(len(row) != len(columns) for row in data):
            raise SSAEError("A row of 'data' has not one value for each of 'columns'. Mend it.")
        return [sample for row in data for sample in _samples(dict(zip(map(str, columns), row, strict=True)))]
    for questions in _questions(record, options):
        if isinstance(questions, dict) and questions and all(key.isdecimal() for key in questions):
            by_row = {name: column for name, column in record.items() if isinstance(column, dict)}
            return [{name: column.get(key) for name, column in by_row.items()} for key in questions]
        if isinstance(questions, list) and (isinstance(questions[0], str) or is_chat(questions[0])):
            if all(isinstance(column, list) and len(column) == len(questions) for column in record.values()):
                return [dict(zip(record, cells, strict=True)) for cells in zip(*record.values(), strict=True)]
            if isinstance(questions[0], str):
                raise SSAEError("The data holds columns of different lengths. Give one object per trace.")
    return None
