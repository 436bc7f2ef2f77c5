"""The time and memory of `stats`, `table` and `compare` on a store that is made up, with no backbone.

python benchmarks/stats_speed.py [--steps 1000000] [--steps-per-trace 100]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from measuring import cost_of
from ssae.records import CODES_FORMAT
from ssae.store.parts import Shard, StoreInfo, write_part
from ssae.store.schema import NESTED, STEP_COLUMNS, Fields
from ssae.traces import Step, Trace

MOVES = ["read", "analyze", "plan", "implement", "explore", "verify", "monitor", "answer"]
MARKS = ["doubt", "backtrack"]
FEATURES, ACTIVE, TOKENS = 1200, 60, 25
ROWS_PER_GROUP, GROUPS_PER_PART = 500, 4
CALLS = [
    "stats(store)",
    "stats(store, by='model')",
    "table(store)",
    "compare(store, by='model', groups=['a'])",
]


def lists(values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(
        np.arange(len(values) + 1, dtype=np.int32) * values.shape[1], values.ravel()
    )


def distinct_features(random: np.random.Generator, steps: int) -> np.ndarray:
    """[steps, ACTIVE]: one feature from each of ACTIVE equal ranges."""
    size = FEATURES // ACTIVE
    return (random.integers(size, size=(steps, ACTIVE)) + size * np.arange(ACTIVE)).astype(np.int32)


def made_up(number: int, length: int, random: np.random.Generator) -> Trace:
    """The answer comes in the last step of the thinking, which is the slowest case for the search for it."""
    texts = [
        f"So then {a} boxes times {b} pens in each of the boxes is {a * b} pens, I think."
        for a, b in random.integers(2, 99, (length, 2))
    ]
    thinking = max(length * 9 // 10, 1)
    texts[thinking - 1] = "So the answer is 10007."
    steps = tuple(Step(text, thinking=place < thinking) for place, text in enumerate(texts))
    question = f"Ana has {number // 4} boxes of pens, and buys as many again. How many pens does she have?"
    return Trace(
        str(number), question, steps, " ".join(texts), "10007", metadata={"model": "abcd"[number % 4]}
    )


def table_of(numbers: range, length: int) -> pa.Table:
    random, fields = np.random.default_rng(numbers.start), Fields()
    traces = [(number, made_up(number, length, random)) for number in numbers]
    fields.add(traces[0][1])
    rows = [
        {"trace": number, "trace_id": trace.id, "question": trace.question, "step": place, "norm": 1.0}
        | {"text": step.text, "thinking": step.thinking, "tokens": step.text.split()}
        for number, trace in traces
        for place, step in enumerate(trace.steps)
    ]
    table, count = pa.Table.from_pylist(rows, pa.schema(STEP_COLUMNS)), len(rows)
    of_moves, of_marks = random.dirichlet([1] * len(MOVES), count), random.random((count, len(MARKS)))
    firsts = np.ceil(np.arange(count + 1) / length).astype(np.int32)
    columns = dict(zip(table.column_names, table.columns, strict=True)) | {
        "features": lists(distinct_features(random, count)),
        "values": lists(random.random((count, ACTIVE), np.float32)),
        "token_ids": lists(random.integers(50_000, size=(count, TOKENS), dtype=np.int32)),
        "move": pa.array(MOVES).take(of_moves.argmax(1)),
        "move_probabilities": pa.StructArray.from_arrays(list(of_moves.T), MOVES),
        "marks": [[mark for mark, p in zip(MARKS, row, strict=True) if p > 0.9] for row in of_marks],
        "mark_probabilities": pa.StructArray.from_arrays(list(of_marks.T), MARKS),
        NESTED: pa.ListArray.from_arrays(firsts, fields.rows(traces, [None] * len(traces))),
    }
    return pa.table(columns)


def write(folder: Path, steps: int, length: int) -> int:
    per_group = max(ROWS_PER_GROUP // length, 1)
    per_part = per_group * GROUPS_PER_PART
    parts = max(steps // (per_part * length), 1)
    sizes = (FEATURES, parts * per_part, parts * per_part * length, parts, per_part)
    info = StoreInfo(
        "made-up", "made-up", "none", "float32", *sizes, "0", CODES_FORMAT.version, head="made-up"
    )

    def tables(part: int) -> Iterator[pa.Table]:
        for first in range(part * per_part, (part + 1) * per_part, per_group):
            yield table_of(range(first, first + per_group), length)

    for part in range(parts):
        write_part(Shard().path(folder, part), info, tables(part))
    return info.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--steps-per-trace", type=int, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        steps = write(Path(folder), args.steps, args.steps_per_trace)
        for call in CALLS:
            cost = cost_of("-c", f"import ssae; store = {folder!r}; ssae.{call}")
            print(f"{steps:,} steps, {call}: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
