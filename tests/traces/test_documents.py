"""Which parts of a JSON value are its rows."""

import json

import pytest

from ssae.errors import SSAEError
from ssae.traces import ReadOptions, read_traces
from ssae.traces.files.data import OpenData


def chat(question):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": "It is 2."}]


@pytest.fixture
def rows_of(jsonl):
    def rows(value, indent):
        path = jsonl(json.dumps(value, indent=indent), name="runs/one.traj")
        data = OpenData.of_names([path.parent], ReadOptions())
        return [row.record for row in data._raw_rows(data.origins[0], print)]

    return rows


EVENTS = [
    {"source": "user", "action": "message", "message": "Q?", "args": {"content": "Q?"}},
    {"source": "agent", "action": "run", "message": "Running ls", "args": {"command": "ls"}},
]
RUNS = [
    {"trajectory": [{"action": "ls", "query": chat("Q?")}], "history": chat("Q?")},
    {"agent": {"name": "a"}, "steps": [{"source": "user", "message": "Q?"}]},
    {"task": "Count the files.", "steps": [{"model_output": "I list them."}]},
]
ROW = {"question": "Q?", "response": "It is 2."}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("value", "rows"),
    [
        (chat("Q?"), [{"messages": chat("Q?")}]),
        (EVENTS, [{"messages": EVENTS}]),
        ([chat("Q?"), chat("P?")], [{"messages": chat("Q?")}, {"messages": chat("P?")}]),
        ({"model": "m", "chats": [chat("Q?")]}, [{"messages": chat("Q?")}]),
        (
            {"a": chat("Q?"), "b": chat("P?")},
            [{"id": "a", "messages": chat("Q?")}, {"id": "b", "messages": chat("P?")}],
        ),
        ({"columns": list(ROW), "data": [list(ROW.values())] * 2}, [ROW, ROW]),
        ({"task": "two sums", "rows": [ROW | {"role": "user"}]}, [ROW | {"role": "user"}]),
        ([ROW | {"source": "user"}] * 2, [ROW | {"source": "user"}] * 2),
        *((run, [run]) for run in RUNS),
    ],
)
def test_a_run_is_one_row_and_a_wrapper_gives_its_rows(value, rows, indent, rows_of):
    assert rows_of(value, indent) == rows


def test_example_chats_beside_the_rows_are_not_taken_for_the_data(jsonl):
    with pytest.raises(SSAEError, match="several lists"):
        read_traces(jsonl({"examples": chat("P?"), "results": [ROW]}))


def test_a_message_a_line_is_gathered_by_conversation(jsonl):
    first, second = ([message | {"session_id": name} for message in chat(f"{name}?")] for name in "ab")
    traces = read_traces(jsonl(first[0], second[0], second[1], first[1]))
    assert [(trace.id, trace.question, trace.text) for trace in traces] == [
        ("a", "a?", "It is 2."),
        ("b", "b?", "It is 2."),
    ]
