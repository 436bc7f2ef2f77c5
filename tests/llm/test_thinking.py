"""Short answers from models that think."""

import pytest

from ssae import SSAEError, make_trace
from ssae.checking.probes.judge import judge
from ssae.features.model_labels import write_labels
from ssae.features.taxonomy import classify_by_model, read_taxonomy
from ssae.llm import LLM, LLMConfig
from ssae.llm.asking import read_verdict
from ssae.store.explanations.record import Example, Feature

THOUGHT = "Let me see about that. " * 20
PROMPTS = [f"Is {number} odd?" for number in range(100)]


def thinker(server, manner, said):
    """It needs 100 tokens to think before it says `said`."""

    def answer(body):
        is_whole = body["max_tokens"] > 100
        thought, content = (THOUGHT, said) if is_whole else (THOUGHT[: body["max_tokens"]], None)
        rest = f"</think>{content}" if is_whole else ""
        message = {
            "apart": {"reasoning_content": thought, "content": content},
            "tags": {"content": f"<think>{thought}{rest}"},
            "opened by the template": {"content": thought + rest},
            "hidden": {"content": content},
        }[manner]
        return {"choices": [{"message": message, "finish_reason": "stop" if is_whole else "length"}]}

    server.answer = answer


@pytest.mark.parametrize("manner", ["apart", "tags", "opened by the template", "hidden"])
def test_the_judge_labels_and_categories_get_room_to_think(server, manner):
    thinker(server, manner, "No.")
    trace = make_trace("Q?", ["a", "b"])
    assert judge(server.llm(), [(trace, 0), (trace, 1)], "correctness").tolist() == [0, 0]
    feature = Feature(3, label="adding up two amounts")
    thinker(server, manner, feature.label)
    examples = {3: [Example("t", 0, 1.0, "3 ", "+", " 4")]}
    assert write_labels(server.llm(), [feature], examples) == {3: feature.label}
    thinker(server, manner, "Reasoning")
    assert classify_by_model(server.llm(), read_taxonomy("maths"), [[feature]]) == ["Reasoning"]


def test_only_the_trial_is_asked_twice_and_only_of_a_model_that_thinks(server):
    thinker(server, "apart", "Yes")
    assert server.llm().ask(PROMPTS, max_tokens=4, read=read_verdict) == ["Yes"] * 100
    assert sorted(body["max_tokens"] for body in server.bodies) == [4] * 25 + [4100] * 100
    server.answer, server.bodies = lambda body: server.says("Yes, it is, since", finish="length"), []
    server.llm().ask(PROMPTS[:9], max_tokens=4, read=read_verdict)
    assert [body["max_tokens"] for body in server.bodies] == [4] * 9 + [4100]


def test_a_local_model_gets_room_only_if_it_shows_that_it_thinks():
    class Scripted(LLM):
        chat, revision, _identity = True, None, None

        def _write(self, jobs, decoding):
            limits.append(decoding.max_tokens)
            for prompt, _ in jobs:
                yield prompt, 0, decoding.ended(text[: decoding.max_tokens], len(text) > decoding.max_tokens)

    llm, limits, text = Scripted("local", LLMConfig(), None), [], f"<think>{THOUGHT}</think>Yes"
    assert llm.ask(PROMPTS[:5], max_tokens=8, read=read_verdict) == ["Yes"] * 5
    limits, text = [], THOUGHT
    with pytest.raises(SSAEError, match="for example, 'Let me s'"):
        llm.ask(PROMPTS[:5], max_tokens=8, read=read_verdict)
    assert limits == [8]


@pytest.mark.parametrize(
    ("said", "room", "cause"),
    [("Yes", 50, "still thinking after 54 tokens"), ("It depends", 500, "'It depends'"), ("", 500, "empty")],
)
def test_mostly_unusable_answers_stop_the_job_early_with_the_cause(server, said, room, cause):
    thinker(server, "apart", said)
    with pytest.raises(SSAEError, match=f"no usable answer to 25 of the first 25 prompts.*{cause}"):
        server.llm(llm_thinking_tokens=room).ask(PROMPTS, max_tokens=4, read=read_verdict)
    assert len(server.bodies) == 50
