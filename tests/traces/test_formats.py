"""The logs of tools, as each tool writes them."""

import json

import pytest

from ssae.errors import SSAEError
from ssae.traces import read_traces

WORK = "She has 2 + 3 = 5 pens. The answer is 5."


def said(text, role="assistant"):
    return {"role": role, "content": text}


def harness(number, filter, **rest):
    doc = {"question": f"Q{number}?", "answer": "2 + 3 = 5\n#### 5"}
    row = {"doc_id": number, "doc": doc, "target": doc["answer"], "resps": [[WORK]], "filter": filter}
    return row | {"filtered_resps": ["5"], "exact_match": 1.0} | rest


def test_the_harness_gives_a_trace_per_document_with_model_task_and_score(jsonl, tmp_path):
    rows = [harness(number, filter) for filter in ("strict", "flexible") for number in range(3)]
    jsonl(*rows, name="out/org__model/samples_gsm8k_cot_2025-01-02T03-04-05.678.jsonl")
    jsonl({"results": {"gsm8k_cot": {}}}, name="out/org__model/results_2025-01-02T03-04-05.678.json")
    traces = read_traces(tmp_path / "out")
    assert [(trace.question, trace.correct) for trace in traces] == [(f"Q{n}?", True) for n in range(3)]
    assert [traces[0].metadata[name] for name in ("model", "task", "score")] == ["org__model", "gsm8k_cot", 1]


def test_the_harness_s_prompt_stands_in_for_an_unknown_question_field_and_a_flag_overrides_it(read):
    row = harness(0, "none", doc={"Frage": "Q?"}, arguments={"gen_args_0": {"arg_0": "Solve: Q?"}})
    assert read(row)[0].question == "Solve: Q?"
    assert read(row, question_field="doc.Frage")[0].question == "Q?"


def test_a_harness_task_that_generated_nothing_is_refused(read):
    with pytest.raises(SSAEError, match="generated no text"):
        read(harness(0, "none", resps=[[["-2.0", "False"]], [["-0.2", "True"]]]))


def test_lighteval_pairs_each_sample_with_its_thinking(jsonl):
    doc = {"query": "Q?", "choices": [" A", " B", " C"], "gold_index": [1], "id": "7", "task_name": "gpqa"}
    reply = {"text": ["Answer: B", "Answer: C"], "reasonings": ["Try B.", None], "output_tokens": [[1], [2]]}
    row = {"doc": doc, "model_response": reply, "metric": {"pass@1": 0.5}}
    first, second = read_traces(jsonl(row, name="details/org/m/2025-01-02T03/details_gpqa_2025.parquet"))
    assert (first.correct, second.correct, first.steps[0].thinking, len(second.steps)) == (
        True,
        False,
        True,
        1,
    )
    assert [first.metadata[name] for name in ("model", "task", "score")] == ["org/m", "gpqa", 0.5]


def test_older_lighteval_has_its_lists_as_text(read):
    row = {"example": "Q?", "full_prompt": "Solve: Q?", "predictions": repr([WORK]), "gold": "['5']"}
    assert [(trace.question, trace.correct) for trace in read(row)] == [("Q?", True)]


def test_opencompass_reads_the_last_turn_of_a_few_shot_prompt(jsonl):
    turns = [
        {"role": role, "prompt": text} for role, text in (("HUMAN", "E?"), ("BOT", "1"), ("HUMAN", "Q?"))
    ]
    rows = {str(number): {"origin_prompt": turns, "prediction": WORK, "gold": "5"} for number in range(2)}
    _, trace = read_traces(jsonl(json.dumps(rows, indent=1), name="predictions/m/gsm8k_0.json"))
    assert (trace.question, trace.correct) == ("Q?", True)
    assert trace.metadata.items() >= {"model": "m", "task": "gsm8k"}.items()


def test_verl_loses_the_role_names_of_its_chat_template(read):
    row = {
        "input": "system\nBe brief.\nuser\nQ?\nassistant\n",
        "output": WORK,
        "gts": 5,
        "score": 1,
        "step": 3,
    }
    (trace,) = read(row)
    assert (trace.question, trace.correct) == ("Q?", True)
    assert trace.metadata == {"score": 1, "step": 3, "system": "Be brief."}


def test_s1k_keeps_each_author_s_thinking_with_its_attempt(read):
    row = {"question": "Q?", "solution": "5"}
    for author in ("gemini", "deepseek"):
        row |= {f"{author}_thinking_trajectory": f"It is {author} who thinks.", f"{author}_attempt": WORK}
    assert read(row)[0].steps[0].text == "It is deepseek who thinks."
    assert read(row, solution_field="gemini_attempt")[0].steps[0].text == "It is gemini who thinks."


def openai_reply(name, body, status=200):
    return {"id": "r", "custom_id": name, "response": {"status_code": status, "body": body}, "error": None}


def anthropic_reply(name, reason):
    message = {"model": "m", "content": [{"type": "text", "text": WORK}], "stop_reason": reason}
    return {"custom_id": name, "result": {"type": "succeeded", "message": message}}


OUTPUT = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": WORK}]}]
BATCHES = {
    "chat completions": (
        lambda question: {"method": "POST", "body": {"messages": [said(question, "user")]}},
        {"id": "r", "custom_id": "c", "response": None, "error": {"code": "batch_expired"}},
        openai_reply("b", {"model": "m", "choices": [{"message": said(WORK), "finish_reason": "length"}]}),
        openai_reply("a", {"model": "m", "choices": [{"message": said(WORK), "finish_reason": "stop"}]}),
    ),
    "responses": (
        lambda question: {"body": {"input": question}},
        openai_reply("c", {"error": {"message": "No."}}, 400),
        openai_reply("b", {"output": OUTPUT, "incomplete_details": {"reason": "max_output_tokens"}}),
        openai_reply("a", {"model": "m", "output": OUTPUT, "incomplete_details": None}),
    ),
    "anthropic": (
        lambda question: {"params": {"messages": [said(question, "user")]}},
        {"custom_id": "c", "result": {"type": "expired"}},
        anthropic_reply("b", "max_tokens"),
        anthropic_reply("a", "end_turn"),
    ),
}


@pytest.mark.parametrize("api", BATCHES)
def test_a_batch_s_output_is_joined_with_its_requests(api, jsonl, tmp_path, warnings_of):
    request, *replies = BATCHES[api]
    output = jsonl(*replies, name="output.jsonl")
    requests = jsonl(*({"custom_id": name} | request(f"{name}?") for name in "abc"), name="requests.jsonl")
    jsonl({"custom_id": "a", "gold": 5}, name="gold.jsonl")
    for source in ([output, requests], [requests, output], tmp_path):
        cut, whole = read_traces(source)
        assert (cut.question, cut.cut_off, whole.question, whole.answer) == ("b?", True, "a?", "5")
    assert (whole.correct, whole.metadata["model"]) == (True, "m")
    assert "failed or expired, left out: 1" in warnings_of(tmp_path) and "no rows" not in warnings_of(
        tmp_path
    )
    assert [trace.question for trace in read_traces(output)] == ["Request b", "Request a"]
    assert "request file" in warnings_of(output)


def test_two_batches_with_the_same_ids_are_not_mixed_up(jsonl, tmp_path):
    jsonl(anthropic_reply("a", "end_turn"), name="output.jsonl")
    for name in ("one", "two"):
        jsonl({"custom_id": "a", "params": {"messages": [said(name, "user")]}}, name=f"{name}.jsonl")
    with pytest.raises(SSAEError, match="same custom_id"):
        read_traces(tmp_path)


def test_a_failed_request_of_a_bedrock_batch_is_left_out(read):
    request = {"modelInput": {"inputText": "Q?"}}
    reply = {"modelOutput": {"results": [{"outputText": WORK, "completionReason": "FINISH"}]}}
    (trace,) = read(request | {"recordId": "1", "error": {"errorCode": 400}}, request | reply)
    assert (trace.question, trace.text) == ("Q?", WORK)


def test_samples_side_by_side_in_a_table_are_rows(read):
    columns = ["step", "input_1", "output_1", "input_2", "output_2"]
    traces = read({"columns": columns, "data": [[7, "Q1?", WORK, "Q2?", WORK]]})
    assert [(it.question, it.metadata["step"]) for it in traces] == [("Q1?", 7), ("Q2?", 7)]
