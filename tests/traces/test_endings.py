"""Cut off is not wrong."""

import pytest

from ssae.traces import TraceReader, make_trace

DONE = "She has 2 + 3 = 5 pens. The answer is 5."
THINKING = "Okay, so 2 + 3 = 5. Wait, let me check the 3 boxes again."


@pytest.mark.parametrize(
    "fields",
    [
        {"response": DONE, "finish_reason": "length"},
        {"response": DONE, "finished": False},
        {"text": DONE, "meta_info": {"finish_reason": {"type": "length"}}},
        {"response": {"output": {"message": {"content": [{"text": DONE}]}}, "stopReason": "max_tokens"}},
        {"response": {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}},
        {"response": "<think>So 2 + 3 = 5. The answer is 5."},
        {"response": "<|channel|>analysis<|message|>It is 5."},
        {"response": "analysisIt is 5."},
        {"response": "", "reasoning": "So 2 + 3 = 5, which leaves 5 pens"},
        {"response": "She has 2 + 3 = 5 pens. Then she gives 2 of the"},
        {"response": "She has 5 pens. So \\( x = \\frac{5"},
        {"response": THINKING + " That makes 5 pens in every single bo"},
    ],
    ids=lambda fields: str(fields)[-50:],
)
def test_a_trace_that_was_cut_off_has_no_answer_and_no_verdict(fields, jsonl):
    reader = TraceReader(jsonl({"question": "Q?", "gold": 5, "is_correct": False} | fields))
    (trace,) = reader
    assert (trace.cut_off, trace.answer, trace.correct, trace.gold) == (True, None, None, "5")
    assert (reader.summary.cut_off, reader.summary.judged) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        "She has 2 + 3 = 5 pens",
        "Add them.\n2 + 3 = 5",
        THINKING + " The answer is 5",
        THINKING + " So she has 5 pens",
        THINKING + "\n\n5",
        THINKING + "\n\n**5**",
        THINKING + " It comes to \\(\\boxed{5}\\)",
        THINKING + "</think>She has 5 pens",
        "So it is \\boxed{5}.</think>She starts with 2 and",
        DONE + "\n\nQ: And if she has 2 and",
    ],
)
def test_a_solution_that_reached_its_answer_is_not_cut_off(text):
    trace = make_trace("Q?", text)
    assert (trace.cut_off, trace.answer) == (False, "5")


def test_the_sampler_s_word_outranks_the_text(read):
    (trace,) = read({"question": "Q?", "response": THINKING + " Five pens it seems", "finish_reason": "stop"})
    assert not trace.cut_off


def test_thinking_is_unfinished_if_its_model_closes_its_other_thinking(read):
    rows = [("a", THINKING)] * 150 + [("b", THINKING), ("a", THINKING + " " + DONE)]
    rows += [("a", THINKING + "</think>" + DONE)] * 20
    traces = read(*({"question": "Q?", "model": model, "response": text} for model, text in rows))
    assert [trace.cut_off for trace in traces[149:153]] == [True, False, False, False]
    assert all(step.thinking for step in traces[0].steps) and traces[0].text == THINKING


@pytest.mark.parametrize(
    ("text", "loops", "cut_off"),
    [
        ("So it is 5. " + "Wait, is it 4? No, it is 5. " * 10, True, True),
        ("So it is 5. " + "Wait, is it 4? No, it is 5. " * 10 + DONE, True, False),
        ("It is 0." + "3" * 3000, True, True),
        ("".join(f"Try {number}. It fails. " for number in range(300)), False, False),
    ],
    ids=["steps", "steps, then an answer", "characters", "a search"],
)
def test_a_loop_is_flagged(text, loops, cut_off):
    trace = make_trace("Q?", text)
    assert (trace.loops, trace.cut_off) == (loops, cut_off)
