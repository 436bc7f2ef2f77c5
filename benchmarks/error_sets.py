"""What `math-large` learns from, and what it is scored on. No question is in both.

Reading is the cost, so most wrong solutions are read only up to their first wrong step, and wrong steps
share their questions and the steps before them wherever they can.
"""

import csv
import json
from dataclasses import replace
from pathlib import Path

import checker_sets
from checker_sets import Traces, by_question, joined

import sets
import ssae
from scale import sized
from ssae.traces import question_hash

LABELS = Path(__file__).parent / "labels"
QUESTIONS_READ = {"pools": 70, "gsm8k/train.jsonl": 74, sets.MATH_500: 40}
"""The error features learn from so many of the 130, 128 and 70 questions that have labels."""
WRITTEN = "written-"
"""Starts the ids of the model-written solutions."""
POOLS = "pools/gsm8k_12.jsonl"


def up_to_first_error(trace: ssae.Trace) -> ssae.Trace:
    last = next((n for n, step in enumerate(trace.steps) if step.label is False), len(trace.steps))
    return replace(trace, steps=trace.steps[: last + 1])


def _labelled(trace: ssae.Trace, first_error: int, first_labelled: int = 0) -> ssae.Trace:
    last = first_error if first_error >= 0 else len(trace.steps)
    steps = (
        replace(step, label=n != first_error if first_labelled <= n <= last else None)
        for n, step in enumerate(trace.steps)
    )
    return replace(trace, steps=tuple(steps))


def labelled_pools(data: Path) -> Traces:
    """Solutions by six models, whose first wrong steps are model-labelled."""
    with (LABELS / "pool_errors.csv").open() as file:
        labels = {row["id"]: int(row["label"]) for row in csv.DictReader(file)}
    return [_labelled(t, labels[t.id]) for t in checker_sets.unreported(data, POOLS) if t.id in labels]


def written(data: Path, name: str) -> Traces:
    """Model-written right solutions to questions of the file `name`, each with three wrong turns.

    The steps that a wrong turn shares with its right solution have no label, or they would count four times.
    """
    questions, traces = sets.read(data / name), []
    for row in map(json.loads, (LABELS / "written_errors.jsonl").read_text(encoding="utf-8").splitlines()):
        if row["file"] == name and row["row"] < len(questions):
            question, steps = questions[row["row"]].question, row["steps"]
            traces.append(
                _labelled(
                    ssae.make_trace(question, steps, f"{WRITTEN}{name.partition('/')[0]}-{row['row']}"), -1
                )
            )
            right = traces[-1].id
            for error in row["errors"]:
                step = error["step"]
                made = ssae.make_trace(question, [*steps[:step], error["text"]], f"{right}-wrong-{step}")
                traces.append(_labelled(made, step, first_labelled=step))
    return sets.without(traces, data, *checker_sets.REPORTED)


def for_training(data: Path) -> tuple[Traces, Traces]:
    """What the error features learn from, and what the checker learns from. They share no question, so that
    the checker sees the features as they are on new ones."""
    pools, by_people = labelled_pools(data), checker_sets.mr_gsm8k(data, 160)
    held = {question_hash(trace.question) for trace in pools if question_hash(trace.question) % 4 == 0}
    held |= {question_hash(trace.question) for trace in by_people}
    sources = {"pools": pools} | {name: written(data, name) for name in ("gsm8k/train.jsonl", sets.MATH_500)}
    made = joined(sets.first_questions(traces, QUESTIONS_READ[name]) for name, traces in sources.items())
    return (
        [up_to_first_error(trace) for trace in made if question_hash(trace.question) not in held],
        by_people + [trace for trace in pools if question_hash(trace.question) in held],
    )


def gsm8k(data: Path) -> Traces:
    """The solutions to 200 of its 375 questions, drawn at random."""
    return joined(by_question(sets.read(data / sets.PROCESSBENCH_GSM8K))[:200])


def maths(data: Path) -> Traces:
    return joined(by_question(sets.read(data / sets.PROCESSBENCH_MATH)))[:150]


def pools(data: Path, questions: int = 80) -> Traces:
    """The pools of 8 on questions of ProcessBench, which nothing was learned from."""
    unseen, traces = sets.questions_in(data, sets.PROCESSBENCH_GSM8K), sets.weak(sets.read(data / POOLS))
    return joined(
        by_question(sized([t for t in traces if question_hash(t.question) in unseen], traces))[:questions]
    )
