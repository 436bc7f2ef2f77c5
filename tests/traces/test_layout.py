"""Which fields are read as what."""

import json

import pytest

from ssae.errors import SSAEError

WORK = "She has 2 + 3 = 5 pens.\nThe answer is 5."
STEPS = ["She has 2 + 3 = 5 pens.", "The answer is 5."]
OTHER = "She has 2 * 3 = 6 pens.\n#### 6"


def texts(trace):
    return [step.text for step in trace.steps]


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"query": "Q?", "response": WORK, "original_question": "How many pens does she have now?"}, None),
        ({"question": "Q?", "answer": STEPS}, None),
        ({"question": "Q?", "steps": json.dumps(STEPS), "choices": 4}, None),
        ({"question": "Q?", "answer": WORK + "\n#### 5"}, "5"),
        ({"question": "Q?", "rationale": WORK, "answer": 5}, "5"),
        ({"question": "Q?", "reasoning": WORK, "answer": 5.0}, "5"),
        ({"question": "Q?", "solution": [WORK], "final_answer": ["5"]}, "5"),
        ({"question": "Q?", "Model Output": WORK, "Ground-Truth": "$1,200"}, "1200"),
        ({"question": "Q?", "llama_response": WORK, "answer": OTHER}, "6"),
        ({"question": "Q?", "response": WORK, "solution": OTHER, "prediction": "5"}, "6"),
        ({"question": "Q?", "responses": [WORK], "response": OTHER}, None),
        ({"question": "Q?", "steps": STEPS, "responses": [OTHER], "solution": OTHER}, None),
        ({"question": "Q?", "choices": ["It is five pens in all.", "Six."], "cot": WORK, "answer": "A"}, "A"),
        (
            {
                "prompt": [{"role": "user", "content": "Q?"}],
                "output": WORK,
                "reward_model": {"ground_truth": "5"},
            },
            "5",
        ),
        ({"prompt": "Q?", "completion": [{"role": "assistant", "content": WORK}]}, None),
        ({"prompt": "Q?", "response": {"choices": [{"message": {"content": WORK}}]}}, None),
        ({"doc": {"question": "Q?", "answer": OTHER}, "resps": [[WORK]]}, "6"),
        ({"instruction": "Q?", "input": "", "output": WORK}, None),
    ],
)
def test_the_solution_and_the_gold_answer_are_found(row, gold, read):
    (trace,) = read(row)
    assert (trace.question, texts(trace), trace.answer, trace.gold) == ("Q?", STEPS, "5", gold)


@pytest.mark.parametrize(
    ("row", "gold"),
    [
        ({"question": "Q?"}, None),
        ({"problem": "Q?", "answer": 204, "url": "https://example.org/a/b"}, "204"),
        ({"problem": "Q?", "solution": "34"}, "34"),
        ({"question": "Q?", "answer": "#### 39"}, "39"),
        ({"question": "Q?", "answer": "y = 2x + 3"}, "y = 2x + 3"),
        ({"question": "Q?", "answer": "\\text{It is odd and also even}"}, "\\text{It is odd and also even}"),
        ({"messages": [{"role": "user", "content": "Q?"}], "answer": "0"}, "0"),
    ],
)
def test_a_question_alone_has_no_steps_and_no_verdict(row, gold, read):
    (trace,) = read(row)
    assert (trace.question, trace.steps, trace.gold, trace.correct) == ("Q?", (), gold, None)


def test_the_role_of_answer_is_decided_for_the_whole_file(read):
    traces = read(*({"question": "Q?", "answer": answer} for answer in (WORK, "x = 5", WORK)))
    assert texts(traces[1]) == ["x = 5"]


def test_short_sentences_are_still_solutions(read):
    assert texts(read({"question": "Q?", "answer": "It is 5"})[0]) == ["It is 5"]
    assert len(read({"question": "Q?", "answer": ["First add.", "Then \\boxed{5}."]})[0].steps) == 2


def test_thinking_in_a_field_of_its_own_comes_before_the_response(read):
    (trace,) = read({"question": "Q?", "reasoning_content": "Add.", "content": "It is 5."})
    assert [(step.text, step.thinking) for step in trace.steps] == [("Add.", True), ("It is 5.", False)]


def test_a_question_in_two_fields_is_joined(read):
    assert read({"instruction": "Add.", "input": "2, 3", "output": WORK})[0].question == "Add.\n\n2, 3"
    assert (
        read({"Body": "Ann has 2.", "Question": "How many?", "Answer": 2.0})[0].question
        == "Ann has 2. How many?"
    )


def test_code_is_split_by_line_and_has_no_answer(read):
    (trace,) = read({"text": "Write a function.", "code": "def f():\r\n\treturn 1. # One. Two", "task_id": 7})
    assert (trace.id, texts(trace), trace.answer) == ("7", ["def f():", "\treturn 1. # One. Two"], None)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"frage": "Q?", "antwort": WORK}, "'frage', 'antwort'.*--question-field"),
        ({"question": "Q?", "llama": WORK, "answer": "5"}, "'question', 'llama', 'answer'.*--solution-field"),
        (
            {"question": "Q?", "response": WORK, "output": OTHER},
            "'response', 'output' could be.*--solution-field",
        ),
        ({"prompt": "Q?", "chosen": WORK, "rejected": OTHER}, "'chosen', 'rejected' could be"),
        ({"question": "Q?", "response_a": WORK, "response_b": OTHER}, "'response_a', 'response_b' could be"),
        ({"text": "How many? " + WORK}, "'text'.*--solution-field"),
    ],
)
def test_an_ambiguous_file_lists_its_fields_and_the_flag(row, message, read):
    with pytest.raises(SSAEError, match=f"data.jsonl: .*{message}"):
        read(row)


def test_flags_name_the_fields(read):
    row = {"Frage": "Q?", "runs": [{"out": WORK}], "soll": 5, "nr": "a", "teile": STEPS, "ok": [1, 0]}
    named = {"question_field": "frage", "gold_field": "soll", "id_field": "nr"}
    (trace,) = read(row, solution_field="runs.0.out", **named)
    assert (trace.id, texts(trace), trace.correct) == ("a", STEPS, True)
    (trace,) = read(row, steps_field="teile", labels_field="ok", **named)
    assert [step.label for step in trace.steps] == [True, False]
    assert read(row, solution_field="none", **named)[0].steps == ()
    with pytest.raises(SSAEError, match=r"no field 'x'.*'Frage'.*--solution-field"):
        read(row, solution_field="x", **named)
