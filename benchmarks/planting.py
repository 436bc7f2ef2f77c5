"""Stores for discovering.py: with behaviours planted in them, and of any size.

Each model-written sentence is read once by the real model, after a real question and two real steps. Its row
then takes the place of a step in another trace, so the backbone need not read the whole store again.
"""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import ssae
from ssae import CodeStore, Step, Trace
from ssae.store.parts import Shard, write_part
from ssae.store.schema import NESTED, Fields, vector_column, vectors_in

BEHAVIOURS = tomllib.loads((Path(__file__).parent / "labels/planted_behaviours.toml").read_text("utf-8"))
_QUESTION_LETTERS, _STEP_LETTERS = 170, 90
_SHARE = 0.03


def read_sentences(store: CodeStore, folder: Path) -> CodeStore:
    """A trace for each sentence, which is its last step. Its field `behaviour` says what it shows."""
    if folder.exists():
        return CodeStore(folder)
    contexts = {}
    for _, trace in store.traces():
        before = trace.steps[len(trace.steps) // 2 :][:2]
        if len(trace.question) < _QUESTION_LETTERS and all(len(step.text) < _STEP_LETTERS for step in before):
            contexts[trace.question] = [step.text for step in before]
    random, traces = np.random.default_rng(0), []
    for name, sentences in (BEHAVIOURS["design"] | BEHAVIOURS["scored"]).items():
        questions = random.choice(list(contexts), len(sentences), replace=False).tolist()
        for question, sentence in zip(questions, sentences, strict=True):
            steps = tuple(Step(text, thinking=True) for text in [*contexts[question], sentence])
            traces.append(Trace(str(len(traces)), question, steps, metadata={"behaviour": name}))
    return ssae.encode(traces, "think-small", folder, codes_only=True, cache=False)


def as_traces(rows: pa.Table, length: int, fields: Mapping[str, np.ndarray], copy: int = 0) -> pa.Table:
    """Each run of `length` rows as a trace with these `fields`. Each `copy` has questions of its own."""
    count = len(rows) // length
    first, known, traces = copy * count, Fields(), []
    for number, question in enumerate(rows["question"].to_pylist()[::length]):
        metadata = {name: values[number].item() for name, values in fields.items()}
        trace = Trace(str(first + number), f"{question} {copy}", (Step(""),) * length, metadata=metadata)
        known.add(trace)
        traces.append((first + number, trace))
    numbers = first + np.arange(len(rows)) // length
    starts = -(-np.arange(len(rows) + 1, dtype=np.int32) // length)
    columns = {
        "trace": pa.array(numbers),
        "trace_id": pa.array(numbers.astype(str)),
        "step": pa.array(np.arange(len(rows), dtype=np.int32) % length),
        NESTED: pa.ListArray.from_arrays(starts, known.rows(traces, [0] * count)),
    }
    return pa.table({name: rows[name] for name in rows.column_names} | columns)


def cut(store: CodeStore, length: int) -> pa.Table:
    """The store's rows, without those that are left over when each trace is cut into runs of `length`."""
    rows = store.table().drop_columns(NESTED)
    sizes = np.unique(rows["trace"], return_counts=True)[1]
    return rows.filter(rows["step"].to_numpy() < (sizes // length * length).repeat(sizes))


def written(folder: Path, like: CodeStore, tables: Iterator[pa.Table], steps: int, length: int) -> CodeStore:
    def row_groups() -> Iterator[pa.Table]:
        size = 500 // length * length
        return (table[start : start + size] for table in tables for start in range(0, len(table), size))

    folder.mkdir(parents=True)
    info = replace(like.info, traces=steps // length, steps=steps, parts=1, data=folder.name)
    write_part(Shard().path(folder, 0), info, row_groups())
    return CodeStore(folder)


def planted(
    store: CodeStore, sentences: CodeStore, name: str, traces: int, folder: Path, seed: int
) -> tuple[CodeStore, np.ndarray]:
    """A store with a behaviour in 3% of a random half of the traces, its `group`; and the rows that show it.

    The store's traces are cut into about so many shorter `traces`. Beyond 20, wordings repeat.
    """
    random, length = np.random.default_rng(seed), max(len(store) // traces, 1)
    rows, read = cut(store, length), sentences.table().drop_columns(NESTED)
    count, behaviours = len(rows) // length, np.array(sentences.trace_table()["behaviour"])
    wordings = np.flatnonzero(np.diff(read["trace"], append=-1))[behaviours == name]
    group = random.permutation(count) < count // 2
    chosen = random.choice(np.flatnonzero(group), round(_SHARE * group.sum()), replace=False)
    taken, places = np.arange(len(rows)), chosen * length + random.integers(length, size=len(chosen))
    taken[places] = len(rows) + np.resize(random.permutation(wordings), len(places))
    mixed = pa.concat_tables([rows, read], promote_options="permissive").take(taken)
    mixed = mixed.set_column(mixed.column_names.index("question"), "question", rows["question"])
    tables = iter([as_traces(mixed, length, {"group": group})])
    return written(folder, store, tables, len(rows), length), places


def repeated(store: CodeStore, steps: int, folder: Path, length: int = 40) -> CodeStore:
    """Copies of the store with noise in their vectors, and a field `group`, to make up so many `steps`."""
    random, rows = np.random.default_rng(0), cut(store, length)
    vectors, copies = vectors_in(rows), -(-steps // len(rows))

    def copy(number: int) -> pa.Table:
        noisy = vector_column(vectors + 0.03 * random.standard_normal(vectors.shape, np.float32))
        groups = {"group": random.random(len(rows) // length) < 0.5}
        return as_traces(
            rows.set_column(rows.column_names.index("vector"), "vector", noisy), length, groups, number
        )

    return written(folder, store, map(copy, range(copies)), copies * len(rows), length)
