"""The spans that a tracing tool exports become one trace for each run."""

import json

import pytest

from ssae.errors import SSAEError

ASK = {"role": "user", "content": "How many locks?"}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"name": "find", "arguments": "{}"}]}
RESULT = {"role": "tool", "content": "14 locks"}
END = {"role": "assistant", "content": "The answer is 14."}


def langsmith(trace, kind, prompt, reply):
    inputs, outputs = {"messages": prompt}, {"output": reply}
    return {"trace_id": trace, "run_type": kind, "inputs": inputs, "outputs": outputs}


def langfuse(trace, kind, prompt, reply):
    kind = "GENERATION" if kind == "llm" else kind.upper()
    return {"traceId": trace, "type": kind, "input": json.dumps(prompt), "output": json.dumps(reply)}


def otlp(trace, kind, prompt, reply):
    attributes = {
        "gen_ai.operation.name": {"llm": "chat", "tool": "execute_tool", "chain": "invoke_agent"}[kind],
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps([reply]),
    }
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": trace, "spanId": "s", "attributes": pairs}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


@pytest.mark.parametrize("span", [langsmith, langfuse, otlp])
def test_a_run_is_read_once_with_the_thinking_of_every_call(span, read):
    run, other = read(
        span("a", "chain", [ASK], END),
        span("a", "llm", [ASK, CALL, RESULT], END),
        span("b", "chain", [ASK], END),
        span("a", "tool", [ASK], RESULT),
        span("a", "llm", [ASK], CALL | {"reasoning_content": "I should look."}),
    )
    assert [step.text for step in run.steps] == ["I should look.", "find()", END["content"]]
    assert (run.question, run.answer, run.steps[2].context) == (ASK["content"], "14", (("tool", "14 locks"),))
    assert other.text == END["content"]


def test_messages_may_be_numbered_in_the_names_of_attributes(read):
    attributes = {
        f"gen_ai.{side}.0.{key}": value
        for side, message in (("prompt", ASK), ("completion", END))
        for key, value in message.items()
    }
    (trace,) = read({"name": "chat", "start_time": 0, "attributes": attributes})
    assert (trace.question, trace.answer) == (ASK["content"], "14")


def test_an_export_without_content_says_so(read):
    with pytest.raises(SSAEError, match="No span of this export"):
        read({"name": "chat", "start_time": 0, "attributes": {"gen_ai.operation.name": "chat"}})
