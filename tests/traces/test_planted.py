import re
from collections import Counter

import pytest

from ssae.traces import read_traces, split_steps
from ssae.traces.planted import planted_traces, write_planted
from ssae.traces.planted_wording import STEPS


@pytest.fixture(scope="module")
def traces():
    return planted_traces(1000)


def test_the_corpus_is_seeded_and_its_questions_are_distinct(traces):
    assert planted_traces(20) == traces[:20] != planted_traces(20, seed=1)
    assert len({trace.question for trace in traces}) == len(traces)


def test_the_file_reads_back_as_the_same_traces(traces, tmp_path):
    write_planted(tmp_path / "planted.jsonl", 300)
    for read, planted in zip(read_traces(tmp_path / "planted.jsonl"), traces[:300], strict=True):
        assert vars(read) | {"metadata": {}} == vars(planted)
        assert [step.text for step in split_steps(read.text)] == [step.text for step in read.steps]


def test_one_wrong_step_makes_the_answer_wrong(traces):
    assert 0.2 < sum(not trace.correct for trace in traces) / len(traces) < 0.3
    for trace in traces:
        assert [step.label for step in trace.steps].count(False) == (not trace.correct)


def test_no_word_gives_a_kind_away(traces):
    steps = [step for trace in traces for step in trace.steps]
    kinds = Counter(step.metadata["kind"] for step in steps)
    pairs = Counter(
        (word, step.metadata["kind"])
        for step in steps
        for word in set(re.findall(r"\w+|\S", step.text.lower()))
    )
    words = Counter()
    for (word, _), count in pairs.items():
        words[word] += count
    assert set(kinds) == set(STEPS)
    assert max(2 * count / (words[word] + kinds[kind]) for (word, kind), count in pairs.items()) < 0.65
