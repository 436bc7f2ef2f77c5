"""Chats, pools and given steps."""

import pytest

from ssae.errors import SSAEError

STEPS = ["Add 2 and 3.", "That is 6.", "The answer is 6."]


def turn(role, content, **rest):
    return {"role": role, "content": content, **rest}


def labels(trace):
    return [step.label for step in trace.steps]


@pytest.mark.parametrize(
    "reply",
    [
        turn("assistant", [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "It is 5."}]),
        turn("assistant", "It is 5.", reasoning="Hmm."),
        turn("assistant", "<think>Hmm.</think>It is 5.", reasoning_content="Hmm."),
        {"role": "model", "parts": [{"text": "Hmm.", "thought": True}, {"text": "It is 5."}]},
    ],
)
def test_thinking_is_read_once_and_marked(reply, read):
    (trace,) = read({"messages": [turn("system", "Be brief."), turn("user", "Q?"), reply]})
    assert [(step.text, step.thinking) for step in trace.steps] == [("Hmm.", True), ("It is 5.", False)]
    assert (trace.answer, trace.metadata) == ("5", {"system": "Be brief."})


def test_what_a_chat_loses_is_counted(jsonl, read, warnings_of):
    asked = [{"type": "image_url", "image_url": {}}, {"type": "text", "text": "Q2?"}]
    prompt = [turn("user", "Q1?"), turn("assistant", "One."), turn("user", asked)]
    row = {"prompt": prompt, "response": "It is two."}
    (trace,) = read(row)
    assert (trace.question, trace.text, trace.metadata["other_turns"]) == ("Q2?", "It is two.", prompt[:2])
    assert "taken for examples" in warnings_of(jsonl(row)) and "Images" in warnings_of(jsonl(row))


def test_replies_are_read_though_most_chats_have_none(read):
    asked = [turn("user", "Q?")]
    traces = read(
        {"messages": asked}, {"messages": asked}, {"messages": [*asked, turn("assistant", "Five.")]}
    )
    assert [trace.text for trace in traces] == ["", "", "Five."]


def test_a_pool_gives_each_sample_its_share_of_the_row(read):
    row = {"idx": 4, "question": "Q?", "response": ["It is 5.", "It is 6.", ""], "answer": "5"}
    traces = read(row | {"score": [1, 0, 0], "level": 2})
    assert [(trace.id, trace.correct) for trace in traces] == [("4/0", True), ("4/1", False), ("4/2", None)]
    assert traces[1].metadata == {"sample": 1, "score": 0, "level": 2}


def test_a_sample_s_own_answer_and_verdict_are_only_metadata(read):
    sample = {"text": "It is 6.", "model": "m", "answer": "5", "correct": True}
    (trace,) = read({"question": "Q?", "gold": "5", "samples": [sample]})
    assert (trace.answer, trace.correct, trace.metadata["model"]) == ("6", False, "m")


def test_a_sample_that_hit_the_length_limit_abstains(read):
    outputs = [{"text": "She has 5 pens.", "finish_reason": reason} for reason in ("stop", "length")]
    traces = read({"prompt": "Q?", "outputs": outputs})
    assert [(trace.answer, trace.cut_off) for trace in traces] == [("5", False), (None, True)]


def test_completions_are_samples_unless_they_are_labelled_steps(read):
    assert len(read({"prompt": "Q?", "completions": ["It is 5.", "It is 6."]})) == 2
    assert len(read({"prompt": "Q?", "completions": STEPS, "labels": [True, False, False]})) == 1


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"label": 1}, [True, False, None]),
        ({"label": "-1"}, [True, True, True]),
        ({"labels": [1, 0, 0]}, [True, False, False]),
        ({"labels": [1, 0, -1]}, [True, True, False]),
        ({"step_labels": ["+", "-", None]}, [True, False, None]),
        ({"label": True}, [None, None, None]),
    ],
)
def test_labels_index_the_given_steps(given, expected, read):
    assert labels(read({"problem": "Q?", "steps": STEPS} | given)[0]) == expected


@pytest.mark.parametrize(
    ("given", "message"), [({"label": 3}, "has 3 steps"), ({"labels": [1]}, "but 1 labels")]
)
def test_labels_that_do_not_fit_are_refused(given, message, read):
    with pytest.raises(SSAEError, match=f"line 1: .*{message}"):
        read({"problem": "Q?", "steps": STEPS} | given)


def test_given_steps_are_never_dropped_or_cut(read):
    steps = ["Step 1: One. Two is <<1+1=2>>2.", "", "Step 3: #### 2"]
    row = {
        "problem": "Q?",
        "steps": steps,
        "label": 2,
        "tags": ["a", "b", "c"],
        "final_answer_correct": False,
    }
    (trace,) = read(row, split_by="sentence")
    assert [step.text for step in trace.steps] == ["One. Two is 2.", "", "#### 2"]
    assert [trace.text[step.start : step.end] for step in trace.steps] == steps
    assert (trace.steps[2].label, trace.steps[2].metadata) == (False, {"tags": "c"})
    assert (trace.answer, trace.gold, trace.correct) == ("2", None, False)


def test_given_steps_are_placed_in_the_response_they_came_from(jsonl, read, warnings_of):
    response = "So:\n\nx = 4.\nCheck 2.\n</think>\nThe answer is \\boxed{4}."
    row = {"question": "Q?", "response": response, "steps": ["So: x = 4.", "Check 2."]}
    (trace,) = read(row)
    assert [(response[step.start : step.end], step.thinking) for step in trace.steps] == [
        ("So:\n\nx = 4.", True),
        ("Check 2.", True),
    ]
    assert trace.answer == "4" and "go on after their given steps" in warnings_of(jsonl(row))


def test_steps_as_objects_and_as_code(read):
    steps = [{"text": "def f():", "correct": True, "kind": "def"}, {"text": "    return 1", "correct": False}]
    (trace,) = read({"question": "Q?", "steps": steps})
    assert [(step.text, step.label) for step in trace.steps] == [("def f():", True), ("    return 1", False)]
    assert trace.steps[0].metadata == {"kind": "def"}


def test_prm800k_follows_the_labeller_s_path(read):
    def entry(chosen, *rated, human=None):
        completions = [{"text": text, "rating": rating} for text, rating in rated]
        return {"completions": completions, "chosen_completion": chosen, "human_completion": human}

    question = {"problem": "Q?", "ground_truth_answer": "5"}
    mended = [
        entry(1, ("Bad.", -1), ("Fine.", 0)),
        entry(None, ("Bad.", -1), human={"text": "# Answer\n\n5"}),
    ]
    stopped = [entry(0, (STEPS[0], 1)), entry(None, (STEPS[1], -1), ("That is 5.", 1))]
    first, second = read(
        {"question": question, "label": {"steps": mended}},
        {"question": question | {"pre_generated_steps": STEPS}, "label": {"steps": stopped}},
    )
    assert (first.steps[0].text, labels(first), first.correct) == ("Fine.", [True, True], True)
    assert ([step.text for step in second.steps], labels(second)) == (STEPS, [True, False, None])


def test_math_shepherd_marks_are_told_from_signs_in_the_text(read):
    text = "Сколько ручки? Step 1: 5 -\n3 = 2 {}\nStep 2: The answer is: -2 {}"
    (trace,) = read({"input": text.format("ки", "ки"), "label": text.format("+", "-"), "task": "GSM8K"})
    assert (trace.question, trace.steps[0].text, trace.answer) == ("Сколько ручки?", "5 -\n3 = 2", "-2")
    assert labels(trace) == [True, False]
