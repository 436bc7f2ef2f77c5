"""The files under cases/ each stand for a kind of input."""

import json
from pathlib import Path

import pytest

from ssae.traces import read_traces

CASES = Path(__file__).parent / "cases"


def found_in(trace):
    steps = [step.text for step in trace.steps]
    return {"question": trace.question, "steps": steps} | {
        name: getattr(trace, name) for name in ("answer", "gold", "correct")
    }


@pytest.mark.parametrize("path", sorted(CASES.glob("**/formats/*")), ids=lambda path: path.name)
def test_every_format_gives_the_expected_trace(path):
    special = path.parent.parent / "expected" / f"{path.stem}.expected.json"
    file = special if special.exists() else path.parent.parent / "formats.expected.json"
    expected = json.loads(file.read_text(encoding="utf-8"))
    (trace,) = read_traces(path)
    assert {key: found_in(trace)[key] for key in expected} == expected


@pytest.mark.parametrize(("name", "count"), [("splitting.jsonl", 10), ("more/splitting.jsonl", 12)])
def test_solutions_split_as_expected(name, count):
    traces = read_traces(CASES / name)
    assert len(traces) == count
    found = {trace.question: found_in(trace)["steps"] for trace in traces}
    assert found == {trace.question: trace.metadata["expected_steps"] for trace in traces}


@pytest.mark.parametrize(
    ("name", "count"),
    [("answers.jsonl", 16), ("more/answers.jsonl", 46), ("more/other/answers_semicolon.csv", 2)],
)
def test_answers_are_judged_as_expected(name, count):
    traces = read_traces(CASES / name)
    assert len(traces) == count
    # A trace that is cut off is not right, and has no verdict either.
    expected = [None if t.cut_off else str(t.metadata["expected_correct"]).lower() == "true" for t in traces]
    assert [trace.text for trace in traces if trace.cut_off] in ([], ["<think>Half of 14 is 7, so perhaps"])
    assert [trace.correct for trace in traces] == expected


def test_a_gold_answer_that_starts_late_is_read():
    traces = read_traces(CASES / "more/other/gold_starts_late.jsonl")
    assert [trace.correct for trace in traces] == [None] * 120 + [True] * 10


def test_identical_samples_are_reported(warnings_of):
    assert "1 distinct of 16" in warnings_of(CASES / "more/other/identical_samples.jsonl")


WILD = json.loads((CASES / "wild" / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", WILD)
def test_every_file_from_the_wild_is_read_rightly(name):
    expected = WILD[name]
    traces = read_traces(CASES / "wild" / name)
    trace = traces[0]
    steps = [step.text for step in trace.steps]
    assert len(traces) == expected.get("traces", len(traces))
    assert expected.get("question_has", "") in trace.question
    assert [text for text in expected.get("steps_have", []) if not any(text in step for step in steps)] == []
    assert [text for text in expected.get("steps_lack", []) if any(text in step for step in steps)] == []
    assert expected.get("min_steps", 1) <= len(steps) <= expected.get("max_steps", len(steps))
    assert trace.answer == expected.get("answer", trace.answer)
    assert trace.answer not in expected.get("answer_not", [])
    assert trace.correct == expected.get("correct", trace.correct)
