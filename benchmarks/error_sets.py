"""What `math-large` learns from, and what it is scored on. No question is in both.

Reading is the cost, so most wrong solutions are read only up to their first wrong step, and wrong steps
share their questions and the steps before them wherever they can. No question of MATH is learned from.
"""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import checker_sets
from checker_sets import Traces, by_question, joined

import sets
import ssae
from scale import sized
from ssae.traces import question_hash

LABELS = Path(__file__).parent / "labels"
POOL_QUESTIONS, GSM8K_QUESTIONS = 70, 74
"""The error features learn from so many of the 130 and 128 questions that have labels."""
OLYMPIAD_SOLUTIONS, OLYMPIAD_LETTERS = sized(90, 8), 2000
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


def written(data: Path) -> Traces:
    """Model-written right solutions, each with three wrong turns. A row has a model-written question of
    competition maths, or else the number of one in GSM8K train.

    The steps that a wrong turn shares with its right solution have no label, or they would count four times.
    """
    lines = (LABELS / "written_errors.jsonl").read_text(encoding="utf-8").splitlines()
    questions, school, competition = sets.read(data / "gsm8k/train.jsonl"), [], []
    for number, row in enumerate(map(json.loads, lines)):
        if "question" in row:
            competition += _with_wrong_turns(row["question"], row, f"{WRITTEN}maths-{number}")
        elif row["row"] < len(questions):
            school += _with_wrong_turns(questions[row["row"]].question, row, f"{WRITTEN}gsm8k-{row['row']}")
    school = sets.without(school, data, *checker_sets.REPORTED)
    return sets.first_questions(school, GSM8K_QUESTIONS) + competition[: sized(None, 16)]


def _with_wrong_turns(question: str, row: dict, name: str) -> Traces:
    traces = [_labelled(ssae.make_trace(question, row["steps"], name), -1)]
    for error in row["errors"]:
        step = error["step"]
        made = ssae.make_trace(question, [*row["steps"][:step], error["text"]], f"{name}-wrong-{step}")
        traces.append(_labelled(made, step, first_labelled=step))
    return traces


def olympiad(data: Path) -> Traces:
    """Short solutions of ProcessBench's OlympiadBench part, to different questions. Half are right."""
    short = [
        trace
        for trace in checker_sets.unreported(data, checker_sets.OLYMPIAD)
        if len(trace.question) + sum(len(step.text) for step in trace.steps) <= OLYMPIAD_LETTERS
    ]
    chosen = [max(pool, key=checker_sets.is_right) for pool in by_question(short)]
    right, wrong = ([t for t in chosen if checker_sets.is_right(t) is kind] for kind in (True, False))
    return right[: OLYMPIAD_SOLUTIONS // 2] + wrong[: OLYMPIAD_SOLUTIONS // 2]


class Training(NamedTuple):
    """The error features share no question with the checker, which so sees them as they are on new ones."""

    for_features: Traces
    for_checker: Traces
    """Solutions in prose, as today's models write them. They also set the checker's thresholds."""
    also_for_checker: Traces
    """Terse solutions of older models. Their errors are blatant, and would set the thresholds too high."""


def _halves(traces: Traces, one_in: int) -> tuple[Traces, Traces]:
    """The traces of one question in so many, and the others."""
    held = [trace for trace in traces if question_hash(trace.question) % one_in == 0]
    return held, [trace for trace in traces if question_hash(trace.question) % one_in]


def for_training(data: Path, processbench: bool = True) -> Training:
    """Without `processbench`, its OlympiadBench part is left out too."""
    pools, by_people = labelled_pools(data), checker_sets.mr_gsm8k(data, 160)
    held_written, other_written = _halves(written(data), 2)
    for_checker = by_people + held_written + (olympiad(data) if processbench else [])
    held_pools, _ = _halves(pools, 4)
    held = {question_hash(trace.question) for trace in for_checker + held_pools}
    made = sets.first_questions(pools, POOL_QUESTIONS) + other_written
    return Training(
        [up_to_first_error(trace) for trace in made if question_hash(trace.question) not in held],
        for_checker,
        [trace for trace in pools if question_hash(trace.question) in held],
    )


def gsm8k(data: Path) -> Traces:
    return sets.read(data / sets.PROCESSBENCH_GSM8K)


def maths(data: Path) -> Traces:
    return joined(by_question(sets.read(data / sets.PROCESSBENCH_MATH)))[:100]


def pools(data: Path, questions: int = 60) -> Traces:
    """The pools of 8 on questions of ProcessBench, which nothing was learned from."""
    unseen, traces = sets.questions_in(data, sets.PROCESSBENCH_GSM8K), sets.weak(sets.read(data / POOLS))
    return joined(
        by_question(sized([t for t in traces if question_hash(t.question) in unseen], traces))[:questions]
    )
