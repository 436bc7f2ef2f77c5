"""A run of many turns and tools is one trace, in whichever layout it was logged."""

import json

import pytest

from ssae.errors import SSAEError

TASK, THOUGHT, RESULT, REPLY = (
    "How many locks?",
    "I should look it up.",
    "14 locks, 9 weirs",
    "The answer is 14.",
)
ARGUMENTS = {"q": "locks"}
OPENAI_CALL = {
    "id": "c",
    "type": "function",
    "function": {"name": "find", "arguments": json.dumps(ARGUMENTS)},
}
TAGGED_CALL = f"<tool_call>\n{json.dumps({'name': 'find', 'arguments': ARGUMENTS})}\n</tool_call>"


def said(role, content=None, **rest):
    return {"role": role, "content": content, **rest}


def asked(response):
    return {"question": TASK, "response": response}


def serialised(kind, content, **rest):
    return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": {"content": content, **rest}}


ASK, END = said("user", TASK), said("assistant", REPLY)
OPENAI = [ASK, said("assistant", THOUGHT, tool_calls=[OPENAI_CALL]), said("tool", RESULT), END]
LAYOUTS = {
    "OpenAI": {"messages": OPENAI},
    "JSON text": {"id": 1, "log": json.dumps(OPENAI)},
    "printed by Python": {"input": TASK, "output": repr(OPENAI[1:])},
    "beside its last reply": {"question": TASK, "response": REPLY, "trajectory": OPENAI},
    "the last call of a log": {"input": {"messages": OPENAI[:3]}, "output": END},
    "a pool": {"question": TASK, "rollouts": [{"messages": OPENAI, "reward": 1}]},
    "verifiers": {
        "prompt": [ASK],
        "completion": [said("assistant", THOUGHT, tool_calls=[json.dumps(OPENAI_CALL)]), *OPENAI[2:]],
    },
    "Anthropic": [
        ASK,
        said(
            "assistant",
            [{"type": "text", "text": THOUGHT}, {"type": "tool_use", "name": "find", "input": ARGUMENTS}],
        ),
        said("user", [{"type": "tool_result", "content": [{"type": "text", "text": RESULT}]}]),
        END,
    ],
    "Gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": TASK}]},
            {
                "role": "model",
                "parts": [{"text": THOUGHT}, {"functionCall": {"name": "find", "args": ARGUMENTS}}],
            },
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "find", "response": {"result": RESULT}}}],
            },
            {"role": "model", "parts": [{"text": REPLY}]},
        ]
    },
    "Responses": {
        "messages": [
            ASK,
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
            {"type": "function_call", "name": "find", "arguments": json.dumps(ARGUMENTS)},
            {"type": "function_call_output", "output": RESULT},
            END,
        ]
    },
    "ShareGPT": {
        "conversations": [
            {"from": "human", "value": TASK},
            {"from": "function_call", "value": f"<think>{THOUGHT}</think>{json.dumps(OPENAI_CALL)}"},
            {"from": "observation", "value": RESULT},
            {"from": "gpt", "value": REPLY},
        ]
    },
    "LangSmith": {
        "run_type": "llm",
        "inputs": {
            "messages": [
                [
                    serialised("HumanMessage", TASK),
                    serialised("AIMessage", THOUGHT, tool_calls=[{"name": "find", "args": ARGUMENTS}]),
                    serialised("ToolMessage", RESULT),
                ]
            ]
        },
        "outputs": {"generations": [[{"text": REPLY, "message": serialised("AIMessage", REPLY)}]]},
    },
    "OpenTelemetry": {
        "name": "chat",
        "start_time": 0,
        "attributes": {
            "gen_ai.input.messages": json.dumps(OPENAI[:3]),
            "gen_ai.output.messages": json.dumps([END]),
        },
    },
    "SWE-agent": {
        "trajectory": [{"action": "find locks"}],
        "history": [
            said("user", "An example.", is_demo=True),
            ASK,
            said("assistant", f"{THOUGHT}\n```\nfind locks\n```", thought=THOUGHT, action="find locks"),
            said("user", RESULT),
            END,
        ],
    },
    "mini-swe-agent": {
        "trajectory_format": "mini-swe-agent-1.1",
        "messages": [*OPENAI, said("exit", "Submitted")],
    },
    "OpenHands": {
        "instruction": TASK,
        "history": [
            {"source": "agent", "action": "system", "args": {"content": "Be good."}},
            {"source": "user", "action": "message", "args": {"content": TASK}},
            {"source": "user", "action": "recall", "args": {"query": TASK}},
            {"source": "agent", "action": "run", "args": {"command": "find locks", "thought": THOUGHT}},
            {"source": "agent", "observation": "run", "cause": 3, "content": RESULT},
            {"source": "agent", "action": "message", "args": {"content": REPLY}},
        ],
    },
    "smolagents": {
        "output": "14",
        "steps": [
            {"task": TASK},
            {
                "model_output_message": {},
                "model_output": f"{THOUGHT}\n<code>\nfind('locks')\n</code>",
                "code_action": "find('locks')",
                "observations": RESULT,
            },
            {"model_output": REPLY},
        ],
    },
    "tags": asked(f"{THOUGHT}\n{TAGGED_CALL}\n<tool_response>\n{RESULT}\n</tool_response>\n{REPLY}"),
    "verl": asked(
        f"{THOUGHT}\n{TAGGED_CALL}user\n<tool_response>\n{RESULT}\n</tool_response>\nassistant\n{REPLY}"
    ),
    "ChatML": asked(
        f"{THOUGHT}\n{TAGGED_CALL}<|im_end|>\n<|im_start|>user\n<tool_response>\n{RESULT}\n</tool_response>"
        f"<|im_end|>\n<|im_start|>assistant\n{REPLY}<|im_end|>"
    ),
    "gpt-oss": asked(
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>commentary "
        'to=functions.find <|constrain|>json<|message|>{"q": "locks"}<|call|><|start|>functions.find '
        f"to=assistant<|channel|>commentary<|message|>{RESULT}<|end|>"
        f"<|start|>assistant<|channel|>final<|message|>{REPLY}<|return|>"
    ),
    "DeepSeek": asked(
        f"{THOUGHT}<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>find<｜tool▁sep｜>locks<｜tool▁call▁end｜>"
        f"<｜tool▁calls▁end｜><｜tool▁output▁begin｜>{RESULT}<｜tool▁output▁end｜>{REPLY}"
    ),
    "Mistral": asked(
        f"{THOUGHT}[TOOL_CALLS]{json.dumps([OPENAI_CALL])}[TOOL_RESULTS]{RESULT}[/TOOL_RESULTS]{REPLY}"
    ),
    "thinking that the template opens": asked(
        f"{THOUGHT}</think>{TAGGED_CALL}<tool_response>{RESULT}</tool_response></think>{REPLY}"
    ),
    "actions": {
        "question": TASK,
        "trajectory": [{"thought": THOUGHT, "action": "find locks", "observation": RESULT}, END],
    },
    "bold ReAct": asked(
        f"{THOUGHT}\n**Action:** find[locks]\n**Observation:** {RESULT}\n<answer>{REPLY}</answer>"
    ),
    "action tags": asked(
        f"{THOUGHT}\n<action>find locks</action>\n<observation>{RESULT}</observation>\n{REPLY}"
    ),
    "tool fences": asked(
        f"{THOUGHT}\n```tool_code\nfind('locks')\n```\n```tool_output\n{RESULT}\n```\n{REPLY}"
    ),
    "Pydantic AI": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": TASK}]},
        {
            "kind": "response",
            "parts": [
                {"part_kind": "thinking", "content": THOUGHT},
                {"part_kind": "tool-call", "tool_name": "find", "args": ARGUMENTS},
            ],
        },
        {"kind": "request", "parts": [{"part_kind": "tool-return", "content": RESULT}]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": REPLY}]},
    ],
    "OpenHands' SDK with bookkeeping": [
        {"kind": "MessageEvent", "source": "user", "llm_message": ASK},
        {
            "kind": "ConversationStateUpdateEvent",
            "source": "environment",
            "key": "status",
            "value": "running",
        },
        {
            "kind": "ActionEvent",
            "source": "agent",
            "thought": [],
            "responses_reasoning_item": {"id": "r", "summary": [THOUGHT], "content": None},
            "tool_call": {"name": "find", "arguments": json.dumps(ARGUMENTS)},
        },
        {"kind": "AgentErrorEvent", "source": "agent", "tool_call_id": "c", "error": RESULT},
        {"kind": "MessageEvent", "source": "agent", "llm_message": END},
    ],
    "a program": asked(f"{THOUGHT}\n```python\nfind('locks')\n```\n```output\n{RESULT}\n```\n{REPLY}"),
    "an interpreter": asked(
        f"<think>{THOUGHT}<code>find('locks')</code><interpreter>{RESULT}</interpreter></think>{REPLY}"
    ),
    "ReAct": asked(
        f"{THOUGHT}\nAction: find\nAction Input: locks\nObservation: {RESULT}\n<answer>{REPLY}</answer>"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_run(layout, read):
    (trace,) = read(LAYOUTS[layout])
    thought, call, reply = trace.steps
    assert (trace.question, thought.text, reply.text, trace.answer) == (TASK, THOUGHT, REPLY, "14")
    assert [(step.kind, step.turn) for step in trace.steps] == [("text", 0), ("call", 0), ("text", 1)]
    assert "find" in call.text and "locks" in call.text
    assert (thought.context, call.context, reply.context) == ((), (), (("tool", RESULT),))
    assert RESULT not in trace.text and not trace.cut_off and not reply.thinking
    assert all(step.text in trace.text[step.start : step.end] for step in trace.steps)


@pytest.mark.parametrize(
    "event",
    [
        lambda message: {"type": message["role"].title(), "uuid": "u", "sessionId": "s", "message": message},
        lambda message: {"type": "response_item", "payload": message},
    ],
)
def test_a_session_file_is_one_run_without_its_bookkeeping(event, read):
    other = {"type": "summary", "summary": "Counting locks"}
    (trace,) = read(other, *map(event, OPENAI[:2]), other, *map(event, OPENAI[2:]))
    assert (trace.question, trace.answer) == (TASK, "14")
    assert [step.kind for step in trace.steps] == ["text", "call", "text"]


def test_turns_that_open_every_chat_are_examples_but_a_shared_greeting_is_not(read):
    example = [said("user", "How many weirs?"), said("assistant", "The answer is 9.")]
    questions = [TASK, "How many gates?"]
    traces = read(*({"messages": [*example, said("user", asked), END]} for asked in questions))
    assert [(trace.question, trace.text) for trace in traces] == [(asked, REPLY) for asked in questions]
    assert traces[0].metadata["other_turns"] == example
    greeted = read(*({"messages": [said("assistant", "Hello."), said("user", it), END]} for it in questions))
    assert [len(trace.steps) for trace in greeted] == [2, 2]


def test_a_dialogue_keeps_what_the_user_said_as_context(read):
    (trace,) = read(
        [
            said("assistant", "Hello."),
            ASK,
            said("assistant", "Which canal?"),
            said("user", "Tarn."),
            END,
            said("user", "Bye."),
        ]
    )
    assert (trace.question, [step.turn for step in trace.steps]) == (TASK, [0, 0, 1])
    assert (trace.steps[2].context, trace.final_context) == ((("user", "Tarn."),), (("user", "Bye."),))


def test_thinking_that_a_call_interrupts_goes_on_after_it(read):
    (trace,) = read(
        asked("<think>Look.\n<search>x</search>\n<result>A </think> tag.</result>\nSeen.</think>Done.")
    )
    assert [(step.text, step.thinking) for step in trace.steps] == [
        ("Look.", True),
        ("search(x)", False),
        ("Seen.", True),
        ("Done.", False),
    ]


@pytest.mark.parametrize(
    "ending", ['<tool_call>{"name": "add", "a": 38', f"{TAGGED_CALL}<tool_response>38 and"]
)
def test_a_call_or_a_result_that_is_cut_off_is_still_one(ending, read):
    (trace,) = read(asked(f"{THOUGHT}\n{ending}"))
    assert ([step.kind for step in trace.steps], trace.answer) == (["text", "call"], None)


def test_the_whole_prompt_beside_the_question_shows_an_echo_and_open_thinking(read):
    prompt = f"Solve this. {TASK} Box it.\n<think>\n"
    (trace,) = read(asked(prompt + THOUGHT) | {"prompt": prompt})
    assert ([(step.text, step.thinking) for step in trace.steps], trace.cut_off) == ([(THOUGHT, True)], True)


def test_a_tool_for_thinking_has_neither_call_nor_result(read):
    calls = [{"name": "think", "args": {"thought": THOUGHT}}, OPENAI_CALL]
    (trace,) = read(
        [ASK, said("assistant", tool_calls=calls), said("tool", "Logged."), said("tool", ""), END]
    )
    assert [(step.kind, step.thinking) for step in trace.steps] == [
        ("text", True),
        ("call", False),
        ("text", False),
    ]
    assert trace.steps[2].context == (("tool", ""),)


@pytest.mark.parametrize(
    ("last", "answer"),
    [
        (said("assistant", "The file has mode 644."), None),
        (said("assistant", "<think>The answer is 9.</think>I cannot tell."), None),
        (said("assistant", "The answer is 9, I guess.", tool_calls=[OPENAI_CALL]), None),
        (said("assistant", "14"), "14"),
        (said("assistant", "<answer>\n14\n</answer>"), "14"),
        (said("assistant", REPLY, tool_calls=[{"name": "submit"}]), "14"),
        (said("assistant", tool_calls=[{"name": "final_answer", "args": {"answer": 14}}]), "14"),
        (said("assistant", tool_calls=[{"name": "finish", "args": {"message": "I wrote 3 files."}}]), None),
        (said("assistant", tool_calls=["count = 14\nfinal_answer(count)"]), None),
        (said("assistant", tool_calls=["final_answer(count)"]), None),
    ],
)
def test_a_run_has_only_the_answer_that_it_marks(last, answer, read):
    (trace,) = read({"messages": [*OPENAI[:3], last], "gold": "14"})
    assert (trace.answer, trace.correct) == (answer, True if answer else None)


@pytest.mark.parametrize(
    "text",
    [
        "Observation 1: The sum is even.\nAction: none is needed.",
        "I could use <search> and </search> tags here.",
        "Write this:\n```xml\n<tool_call>x</tool_call>\n<|im_start|>user\n<|im_start|>assistant\n```",
        "Run it:\n```python\nprint(1)\n```",
        "<result>14</result>",
    ],
)
def test_text_that_only_looks_like_a_run_is_the_model_s(text, read):
    (trace,) = read(asked(text))
    assert trace.text == text and not trace.is_run and not trace.final_context


@pytest.mark.parametrize(
    "text",
    [
        f"{TASK}\n{REPLY}",
        f"<pad><pad><s>[INST] {TASK} [/INST] {REPLY}</s></s></s>",
        f"system\nBe brief.\nuser\n{TASK} Think first.\nassistant\n{REPLY}",
        f"A chat of two. User: {TASK} Assistant: {REPLY}",
        f"Q: How many weirs?\nA: 9\n\nQ: {TASK}\nA: {REPLY}",
        f"<bos><start_of_turn>user\n{TASK}<end_of_turn>\n<start_of_turn>model\n{REPLY}<end_of_turn>",
        REPLY + "<|endoftext|>" * 500,
        REPLY + " [PAD]" * 3,
    ],
    ids=lambda text: text[:30],
)
def test_an_echoed_prompt_and_padding_are_no_steps(text, read):
    (trace,) = read(asked(text))
    assert ([step.text for step in trace.steps], trace.answer, trace.loops) == ([REPLY], "14", False)


@pytest.mark.parametrize(
    "row",
    [
        asked(REPLY) | {"thinking": f"<think>{THOUGHT}</think>{REPLY}"},
        asked(REPLY) | {"full_cot": f"{TASK}\n{THOUGHT}</think>{REPLY}"},
        asked(f"Thinking...\n{THOUGHT}\n...done thinking.\n\n{REPLY}"),
        asked(f"*Thinking...*\n\n> {THOUGHT}\n\n{REPLY}"),
        asked(f"<think><think>{THOUGHT}</think>{REPLY}"),
        asked(f"<think><reasoning>{THOUGHT}</reasoning></think>{REPLY}"),
        asked({"type": "ai", "content": REPLY, "additional_kwargs": {"reasoning_content": THOUGHT}}),
        {
            "custom_id": "a",
            "body": {"messages": [ASK]},
            "response": {"body": {"choices": [{"message": END | {"reasoning": THOUGHT}}]}},
        },
    ],
    ids=lambda row: str(row)[30:80],
)
def test_the_thinking_and_the_reply_are_each_read_once(row, read):
    (trace,) = read(row)
    assert (trace.question, [(step.text, step.thinking) for step in trace.steps]) == (
        TASK,
        [(THOUGHT, True), (REPLY, False)],
    )


@pytest.mark.parametrize(
    "inside",
    [
        "I end on </think> as asked.",
        "I write '</think>' last.",
        "Split:\n```\ns.split(</think>)\n```\n",
        "<think>Deep.</think>",
    ],
)
def test_a_tag_inside_the_thinking_does_not_end_it(inside, read):
    (trace,) = read(asked(f"<think>Start. {inside} Maybe \\boxed{{9}}.</think>{REPLY}"))
    assert [step.text for step in trace.steps if not step.thinking] == [REPLY] and trace.answer == "14"


@pytest.mark.parametrize(
    ("labels", "gold"), [(["14", "1"], "14"), ([1, 0], None), (["faithful", "not"], None)]
)
def test_a_label_is_gold_unless_it_is_a_verdict_or_a_class(labels, gold, read):
    assert read(*(asked(REPLY) | {"label": label} for label in labels))[0].gold == gold


def test_an_output_that_was_not_found_is_named(read):
    row = {"question": TASK, "run": {"tries": [{"output": REPLY}]}}
    with pytest.raises(SSAEError, match=r"--solution-field run\.tries\.0\.output"):
        read(row)
    assert read(row, solution_field="run.tries.0.output")[0].answer == "14"
