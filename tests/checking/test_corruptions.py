import re
from collections import Counter

import numpy as np

from ssae.checking.probes.corruptions import ELSEWHERE, corruptions, is_sound
from ssae.traces import question_fold
from ssae.traces.calculations.arithmetic import verify
from ssae.traces.planted import planted_traces

TRACES = {trace.id: trace for trace in planted_traces(200, wrong_share=0)}
MADE = corruptions(list(TRACES.values()))


def words(text):
    """An operator that was spelled out must be so still."""
    return re.findall("[a-z]{2,}", re.sub("plus|minus|times|(multiplied|divided) by", "operator", text))


def test_each_kind_changes_what_it_says_and_nothing_else():
    kinds, growth = Counter(), []
    for made in MADE:
        source, number = TRACES[made.id.partition("~")[0]], len(made.steps) - 1
        right, wrong, kind = (
            source.steps[number].text,
            made.steps[-1].text,
            made.steps[-1].metadata["corruption"],
        )
        kinds[kind] += 1
        growth.append(len(wrong) - len(right))
        assert wrong != right
        assert [step.text for step in made.steps[:-1]] == [step.text for step in source.steps[:number]]
        assert [step.label for step in made.steps] == [None] * number + [False]
        if kind == ELSEWHERE:
            lenders = {t.question for t in TRACES.values() if wrong in (step.text for step in t.steps)}
            assert question_fold(source.question) in map(question_fold, lenders - {source.question})
        else:
            assert verify(wrong) is (kind != "wrong result")
            assert words(wrong) == words(right)
    assert len(kinds) == 4
    assert abs(np.mean(growth)) < 1


def test_the_seed_fixes_them():
    assert corruptions(list(TRACES.values())) == MADE != corruptions(list(TRACES.values()), seed=1)


def test_a_trace_with_a_known_fault_is_not_taken_for_right():
    traces = planted_traces(20, wrong_share=0.5)
    assert [is_sound(trace) for trace in traces] == [trace.correct for trace in traces]
