import pytest

from ssae.errors import SSAEError
from ssae.traces import read_traces


@pytest.mark.parametrize(
    "text",
    [
        "Q: What is 2, plus 3?\nA: Add them.\nAnswer: 5",
        "# Trace\n\n**Problem:** What is 2, plus 3?\n\n**Solution:**\nAdd them.\nAnswer: 5\n",
        "### Question 1\nWhat is 2, plus 3?\n### Model response\nAdd them.\n\nAnswer: 5",
        "\x1b[1mQuestion:\x1b[0m What is 2, plus 3?\nSolution: Add them.\nAnswer: 5",
        "问题：What is 2, plus 3?\n解答：Add them.\nAnswer: 5",
        "What is 2, plus 3?\n\nAdd them.\nAnswer: 5",
    ],
)
def test_a_pasted_trace_is_read_under_any_usual_headings(text, jsonl):
    (trace,) = read_traces(jsonl(text, name="trace.txt"))
    assert (trace.question, [step.text for step in trace.steps]) == (
        "What is 2, plus 3?",
        ["Add them.", "Answer: 5"],
    )


def test_a_file_may_hold_several_traces_with_thinking_and_gold(jsonl):
    text = "## Question\n{0}?\n## Thinking\nHmm.\nQuestion: is it {0}?\n## Answer\nIt is {0}.\nGold: 2"
    traces = read_traces(jsonl(text.format(1), text.format(2), name="traces.md"))
    assert [(trace.question, trace.correct) for trace in traces] == [("1?", False), ("2?", True)]
    assert [step.thinking for step in traces[0].steps] == [True, True, False]


def test_prose_with_no_visible_question_says_what_to_add(jsonl):
    with pytest.raises(SSAEError, match="Put 'Question:' and 'Solution:'"):
        read_traces(jsonl("Add them.\nIt is 5.", name="trace.md"))
