"""Thinking is never dropped, and text is kept as it was written."""

import pytest

from ssae.traces import split_steps

THOUGHT, REPLY = "It may be 4, or else 5.", "It is 5."
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"


def marked(trace):
    return [(step.text, step.thinking) for step in trace.steps]


@pytest.mark.parametrize(
    ("opens", "closes", "ends"),
    [
        ("<THINKING>", "</THINKING>\n<output>", "</output>"),
        ("<mm:think>\n", "\n</mm:think>", "<|im_end|>"),
        ("◁think▷", "◁/think▷", ""),
        ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
        ("<|start|>assistant<|channel|>analysis<|message|>", FINAL, "<|return|>"),
        ("", FINAL, ""),
        ("analysis", "assistantfinal", ""),
        ("", "\nanswer\nAnswer: ", ""),
        ("<|channel>thought\n", "<channel|>", "<turn|>"),
    ],
)
def test_each_family_s_tags_mark_the_thinking_and_stay_in_the_text(opens, closes, ends, read):
    text = opens + THOUGHT + closes + REPLY + ends
    (trace,) = read({"question": "Q?", "response": text})
    assert (marked(trace), trace.answer, trace.text) == ([(THOUGHT, True), (REPLY, False)], "5", text)
    assert trace.text[trace.steps[0].start : trace.steps[0].end] == THOUGHT


@pytest.mark.parametrize("between", ["\nAnswer: ", " That is my answer\nAnswer: ", "\nanswer\n"])
def test_an_ordinary_answer_line_closes_no_thinking(between):
    steps = split_steps(THOUGHT + between + REPLY)
    assert not any(step.thinking for step in steps)
    assert " ".join(step.text for step in steps).split() == (THOUGHT + between + REPLY).split()


PART = {"type": "text", "text": REPLY}
SUMMARY = {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}
MESSAGE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]}
GEMINI = {"role": "model", "parts": [{"text": THOUGHT, "thought": True}, {"text": REPLY}]}
DETAILS = [{"type": "reasoning.encrypted", "data": "QQ"}, {"type": "reasoning.summary", "summary": THOUGHT}]


@pytest.mark.parametrize(
    "fields",
    [
        {
            "response": {
                "choices": [{"message": {"content": REPLY, "reasoning": None, "reasoning_details": DETAILS}}]
            }
        },
        {"response": {"content": REPLY, "reasoning": THOUGHT, "reasoning_details": DETAILS}},
        {"response": [{"type": "reasoning", "reasoning": "QQ", "redacted": True, "summary": THOUGHT}, PART]},
        {"response": [{"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, {"text": REPLY}]},
        {
            "response": {
                "output": [SUMMARY, MESSAGE],
                "reasoning": {"effort": "low"},
            }
        },
        {"messages": [{"role": "user", "content": "Q?"}, SUMMARY, MESSAGE]},
        {"candidates": [{"content": GEMINI}]},
        {"response": GEMINI["parts"]},
        {"response": {"message": {"role": "assistant", "content": REPLY, "thinking": THOUGHT}}},
        {"response": REPLY, "thinking": THOUGHT},
        {"response": REPLY, "model_reasoning": THOUGHT, "judge_reasoning": "It is right, so it passes."},
        {"response": REPLY, "chain_of_thought": THOUGHT, "reasoning_effort": "high"},
        {"response": REPLY, "thoughts": [THOUGHT]},
        {"responses": [REPLY], "reasoning_content": [THOUGHT]},
        {"回答": REPLY, "思考过程": THOUGHT},
    ],
    ids=lambda fields: str(fields)[:60],
)
def test_thinking_is_read_wherever_an_api_keeps_it(fields, read):
    (trace,) = read({"question": "Q?"} | fields)
    assert marked(trace) == [(THOUGHT, True), (REPLY, False)]


def test_a_bare_reply_is_kept_beside_its_thinking(read):
    (trace,) = read({"question": "Q?", "reasoning": THOUGHT, "response": "4"})
    assert (marked(trace), trace.answer) == ([(THOUGHT, True), ("4", False)], "4")


def test_a_long_field_that_was_not_read_is_named_once_with_its_flag(jsonl, read, warnings_of):
    row = {"question": "Q?", "response": REPLY, "draft": THOUGHT * 5, "system": "Be brief. " * 20}
    told = warnings_of(jsonl(row, row | {"question": "P?"}))
    assert told.count("--thinking-field draft") == 1 and "system" not in told
    assert read(row, thinking_field="draft")[0].steps[0].thinking


def test_fields_that_start_late_are_read(read):
    early = [{"question": f"Q{number}?", "response": REPLY, "soll": None} for number in range(150)]
    late = {"question": "Q?", "response": REPLY, "reasoning": THOUGHT, "answer": 5, "wanted": 4}
    trace = read(*early, late)[-1]
    assert (marked(trace)[0], trace.correct) == ((THOUGHT, True), True)
    assert read(*early, late, gold_field="wanted")[-1].correct is False


@pytest.mark.parametrize(
    "text",
    [
        "So x<<2 == y>>1 holds.",
        "As m << M, v = 2 when r >> 1.",
        "Use cout << a = 1 >> b.",
        "She said <<x = y>> twice.",
    ],
)
def test_double_brackets_stay_unless_they_hold_a_calculation(text):
    assert [step.text for step in split_steps(text)] == [text]


def test_byte_markers_are_decoded_with_a_warning_and_maltese_is_not(jsonl, read, warnings_of):
    row = {"question": "Q?", "response": "ZoÃ«ĠhasĠ2ĠÃĹĠ3.ĊItĠisĠ6."}
    assert read(row)[0].text == "Zoë has 2 × 3.\nIt is 6." and "Ġ and Ċ" in warnings_of(jsonl(row))
    assert read(row | {"response": "Ġanni u Ċikku għandhom 6."})[0].text == "Ġanni u Ċikku għandhom 6."
