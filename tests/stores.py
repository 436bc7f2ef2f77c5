"""Stores whose moves are set by the test, and not by a head."""

from dataclasses import replace

import pyarrow as pa

from ssae import Step, Trace
from ssae.store.parts import Shard, StoreInfo, write_part
from ssae.store.schema import NESTED, STEP_COLUMNS, Fields

MOVES, MARKS = ("set up", "work", "check"), ("doubt",)


def trace(question, lines, **more):
    """A line is "MOVE: text". A question mark makes it doubt, and a line "---" ends the thinking.

    A step whose move is "unfamiliar" gets none.
    """
    thinking = lines.index("---") if "---" in lines else 0
    parts = [line.split(": ", 1) for line in lines if line != "---"]
    steps = [
        Step(text, thinking=n < thinking, metadata={"move": move}) for n, (move, text) in enumerate(parts)
    ]
    return Trace(f"t-{question}", question, tuple(steps), **more)


def write(folder, traces, other_columns=None, groups=None):
    """A word is a token. Behaviour feature 3 + n goes with move n, and content feature 0 with "pens"."""
    fields, rows, moves = Fields(), [], []
    for number, found in enumerate(traces):
        fields.add(found)
        for place, step in enumerate(found.steps):
            move = step.metadata["move"]
            moves.append(None if step.kind == "call" or move == "unfamiliar" else move)
            features = ([3 + MOVES.index(move)] if move in MOVES else []) + [0] * ("pens" in step.text)
            rows.append(
                {"trace": number, "trace_id": found.id, "question": found.question, "step": place}
                | {"text": step.text, "thinking": step.thinking, "token_ids": [0] * len(step.text.split())}
                | {"features": features, "values": [1] * len(features), "norm": len(step.text)}
                | {"turn": step.turn, "kind": step.kind, "context": step.context}
                | {"unfamiliar": move == "unfamiliar"}
            )
    columns = {name: [row.get(name) for row in rows] for name in STEP_COLUMNS} | (other_columns or {})
    table = pa.table(columns, pa.schema(STEP_COLUMNS))
    firsts = [row["trace"] + (row["step"] > 0) for row in rows] + [len(traces)]
    columns = {
        "move": pa.array(moves, pa.string()),
        "move_probabilities": pa.array(
            [{name: 0.1 + 0.7 * (name == move) for name in MOVES} for move in moves]
        ),
        "marks": pa.array([["doubt"] * ("?" in row["text"]) for row in rows], pa.list_(pa.string())),
        "mark_probabilities": pa.array([{"doubt": 0.9 * ("?" in row["text"])} for row in rows]),
        NESTED: pa.ListArray.from_arrays(firsts, fields.rows(list(enumerate(traces)), [0] * len(traces))),
    }
    for name, column in columns.items():
        table = table.append_column(name, column)
    groups = groups or {"content": (0, 3), "behaviour": (3, 6)}
    info = StoreInfo(
        "m", "d", "b", "float32", 6, len(traces), len(rows), 1, len(traces), "0", 2, groups, head="h"
    )
    info = replace(info, texts="t")
    folder.mkdir(exist_ok=True)
    write_part(Shard().path(folder, 0), info, iter([table]))
    return folder
