"""The files under cases/ each stand for a kind of input."""

import json
from pathlib import Path

import pytest

from ssae.traces import read_traces

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize("path", sorted((CASES / "formats").iterdir()), ids=lambda path: path.name)
def test_every_format_gives_the_same_trace(path):
    (trace,) = read_traces(path)
    found = {"question": trace.question, "steps": [step.text for step in trace.steps], "answer": trace.answer}
    assert found == json.loads((CASES / "formats.expected.json").read_text(encoding="utf-8"))


def test_solutions_split_as_expected():
    traces = read_traces(CASES / "splitting.jsonl")
    assert len(traces) == 10
    for trace in traces:
        assert [step.text for step in trace.steps] == trace.metadata["expected_steps"], trace.question


def test_answers_are_judged_as_expected():
    traces = read_traces(CASES / "answers.jsonl")
    assert len(traces) == 16
    for trace in traces:
        assert trace.correct is trace.metadata["expected_correct"], trace.text
