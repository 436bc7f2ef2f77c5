"""The labelled thinking that `think-small` learns from and is scored on.

labels/moves.jsonl adds model-labelled stretches of other training questions to thinking/moves.jsonl. A line
has a file of thinking/, a row of it, each step's span in that row's response, a letter of LETTERS for each
step's move, and for each mark the steps that have it.
"""

import json
import lzma
from dataclasses import replace
from functools import cache
from pathlib import Path

from ssae import Step, Trace, make_trace
from ssae.traces import question_hash

LETTERS = {
    "r": "read",
    "a": "analyze",
    "p": "plan",
    "i": "implement",
    "e": "explore",
    "v": "verify",
    "m": "monitor",
    "n": "answer",
}
FINE_MARKS = (
    *("admits_error", "approximates", "assumes", "confused", "flawed_question", "missing_information"),
    *("other_reading", "real_world", "recaps", "second_method", "tries_example", "visualises"),
)
MARKS = ("doubt", "backtrack", "checking", *FINE_MARKS)
FILES = ("maths", "physics", "puzzles", "blocksworld")


@cache
def rows(path: Path) -> list[dict]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def _trace(name: str, row: dict, texts: list[str], columns: dict[str, list], **fields: str) -> Trace:
    steps = tuple(
        Step(text, thinking=True, metadata={key: values[place] for key, values in columns.items()})
        for place, text in enumerate(texts)
    )
    return Trace(name, row["question"], steps, metadata={"model": row["model"], **fields})


def given(data: Path, split: str) -> list[Trace]:
    """One split of thinking/moves.jsonl, with the file that each question comes from as its `domain`."""
    domains = {
        question_hash(row["question"]): name
        for name in FILES
        for row in rows(data / f"thinking/{name}.jsonl.xz")
    }
    return [
        _trace(
            f"moves:{row['id']}",
            row,
            row["steps"],
            {key: row[key] for key in ("move", *MARKS)},
            domain=domains.get(question_hash(row["question"]), "physics"),  # Its file lacks some of them.
        )
        for row in rows(data / "thinking/moves.jsonl")
        if row["split"] == split
    ]


def _as_written(trace: Trace, response: str, spans: list[list[int]]) -> Trace:
    first, last = spans[0][0], spans[-1][1]
    placed = zip(trace.steps, spans, strict=True)
    steps = tuple(replace(step, start=start - first, end=end - first) for step, (start, end) in placed)
    return replace(trace, steps=steps, text=response[first:last])


def added(data: Path, as_written: bool = False) -> list[Trace]:
    """The stretches of labels/moves.jsonl. `as_written` keeps the text between their steps."""
    traces = []
    for line in rows(Path(__file__).with_name("labels") / "moves.jsonl"):
        row = rows(data / f"thinking/{line['file']}.jsonl.xz")[line["row"]]
        steps = range(len(line["spans"]))
        columns: dict[str, list] = {"move": [LETTERS[letter] for letter in line["moves"]]}
        columns |= {mark: [step in line["marks"].get(mark, ()) for step in steps] for mark in MARKS}
        texts = [row["response"][start:end] for start, end in line["spans"]]
        trace = _trace(f"{line['file']}:{line['row']}", row, texts, columns, domain=line["file"])
        traces.append(_as_written(trace, row["response"], line["spans"]) if as_written else trace)
    return traces


def tagged(data: Path) -> list[Trace]:
    """The R1 traces of long/, with their publishers' model-labelled `tags`."""
    return [
        _trace(row["id"], row, row["steps"], {"tags": row["step_tags"]})
        for row in rows(data / "long/r1_traces.jsonl")
    ]


def _scored_questions(data: Path) -> set[int]:
    return {question_hash(trace.question) for trace in given(data, "test") + tagged(data)}


def training(data: Path) -> list[Trace]:
    """All labelled thinking but that of the questions that are scored."""
    scored = _scored_questions(data)
    return [
        trace for trace in given(data, "train") + added(data) if question_hash(trace.question) not in scored
    ]


def unlabelled(data: Path) -> list[Trace]:
    """All traces of FILES but those of the questions that are scored."""
    scored = _scored_questions(data)
    return [
        make_trace(row["question"], row["response"])
        for name in FILES
        for row in rows(data / f"thinking/{name}.jsonl.xz")
        if row["response"].strip() and question_hash(row["question"]) not in scored
    ]
