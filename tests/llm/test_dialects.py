"""vLLM, llama-server and Ollama get the exact text to continue."""

import json

import pytest

import ssae
from mock_server import started
from ssae.errors import OutdatedError, SSAEError
from ssae.llm import Decoding, Prompt, Reply
from ssae.llm.stepping import Draft, write_stepwise

KINDS = ["vLLM", "llama-server", "Ollama"]
STEPS = ["First, 3 * 4 = 12.", "So the answer is 12. Or is it, after all?", "Now 12 + 1 = 13.", "It is 13."]
WHOLE = "<think>\n{}\n\n{}\n{}\n</think>\n\n{}".format(*STEPS)
QUESTIONS = [ssae.Trace(name, f"What is 3 * 4 + 1, {name}?", (), gold="13") for name in "ab"]


def written(llm, step_tokens=50):
    draft, decoding = Draft("What is 3 * 4 + 1?"), Decoding(step_tokens, 1.0)
    write_stepwise(llm, [draft], decoding, lambda _, pools: [pools[0][0]], samples=1, max_steps=99)
    return draft


@pytest.mark.parametrize("enable_thinking", [None, True])
@pytest.mark.parametrize("kind", KINDS)
def test_line_by_line_gives_the_text_that_the_model_writes_in_one_go(server, kind, enable_thinking):
    server.continues(kind, WHOLE)
    llm = server.llm(enable_thinking=enable_thinking)
    draft = written(llm)
    assert (draft.text, draft.steps, draft.has_ended) == (WHOLE, STEPS, True)
    assert written(llm, step_tokens=3).text == WHOLE
    assert llm.generate(["Why?"], Decoding(99)) == [[Reply(WHOLE)]]


@pytest.mark.parametrize("kind", KINDS)
def test_the_prompt_has_the_system_prompt_and_the_switch_but_not_todays_date(server, kind):
    server.continues(kind, "<think></think>Two.")
    llm = server.llm(system_prompt="Be brief.", enable_thinking=False)
    assert llm.generate([Prompt(" Why? ", "T")], Decoding(9)) == [[Reply("wo.")]]
    assert server.bodies[0]["prompt"] == (
        "Today is 01 January 2025.\n<|system|>Be brief.\n<|user|>Why?\n<|assistant|><think></think>T"
    )
    with pytest.raises(SSAEError, match="no switch `reasoning_effort`"):
        server.llm(reasoning_effort="low").ask(["Why?"], max_tokens=9)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_record_their_server_and_resume_under_no_other_weights(server, kind, tmp_path):
    server.continues(kind, WHOLE)
    settings = {"llm": "mock", "llm_url": server.url, "samples": 1, "enable_thinking": True}
    assert ssae.sample(QUESTIONS[:1], tmp_path / "out", **settings).cut_off == 0
    sampling = json.loads((tmp_path / "out").read_text())["sampling"]
    assert {"top_k": 0, "min_p": 0, "server": kind, "enable_thinking": True}.items() <= sampling.items()
    sent = server.bodies[0].get("options", server.bodies[0])
    assert sent["top_k"] <= 0 and sent["min_p"] == 0
    with pytest.raises(OutdatedError, match="enable_thinking was True"):
        ssae.sample(QUESTIONS, tmp_path / "out", **settings | {"enable_thinking": False})
    server.pose_as(kind, weights="second")
    with pytest.raises(OutdatedError, match="other weights"):
        ssae.sample(QUESTIONS, tmp_path / "out", **settings)


def test_ollama_gets_plain_text_without_its_template(server):
    server.pose_as("Ollama")
    server.answer = lambda body: {"response": " 7", "done_reason": "stop"}
    assert server.llm(llm_style="plain").ask(["3 + 4 ="], max_tokens=4) == ["7"]
    assert server.seen[0][0] == "/api/generate" and server.bodies[0]["raw"]


def test_a_template_that_text_cannot_spell_is_left_to_the_chat_route(server):
    server.pose_as("vLLM")
    server.routes["/detokenize"] = lambda body: {"prompt": " \ue000 "}
    assert server.llm().ask(["Why?"], max_tokens=4)[0].startswith("Why? Draw")
    with pytest.raises(SSAEError, match="cannot go on exactly"):
        written(server.llm())


def test_an_answer_within_long_thinking_does_not_end_a_vote_on_steps(server, probed):
    thinking = "".join(f"So the answer is {number}.\n\n" for number in range(30))
    server.continues("vLLM", f"<think>\n{thinking}</think>\n\nThe answer is 13.")
    (vote,) = ssae.vote(QUESTIONS[:1], probed, llm="mock", llm_url=server.url, samples=2, tau=0)
    assert (vote.answer, len(vote.steps)) == ("13", 31)
    assert started(server.bodies[-1]).endswith("</think>\n\n")


@pytest.mark.parametrize(("text", "cause"), [("", "are empty"), ("Let me see.", "again and again")])
def test_writing_line_by_line_stops_early_with_the_cause(server, text, cause):
    server.answer = lambda body: server.says(text)
    with pytest.raises(SSAEError, match=cause):
        written(server.llm(llm_style="plain"))
    assert len(server.bodies) <= 3


def test_a_solution_that_fills_the_servers_window_or_loops_is_cut_off(server):
    server.continues("llama-server", WHOLE)
    whole = server.answer
    full = 400, {"error": {"message": "request (99 tokens) exceeds the available context size (64 tokens)"}}
    server.answer = lambda body: full if STEPS[1] in body["prompt"] else whole(body)
    draft = written(server.llm())
    assert (draft.steps, draft.cut_off) == (STEPS[:2], True)
    server.continues("vLLM", "Hm.\nWait.\n" * 99)
    draft = written(server.llm())
    assert (len(draft.steps), draft.cut_off) == (64, True)


def test_a_command_that_is_run_again_asks_the_weights_that_are_served_now(server, probed):
    for answer in ("12", "13"):
        server.answer = lambda body, answer=answer: server.says(*[f" The answer is {answer}."] * body["n"])
        settings = {"llm": "mock", "llm_url": server.url, "llm_style": "plain", "samples": 2, "tau": 0}
        assert ssae.vote(QUESTIONS[:1], probed, **settings).votes[0].answer == answer
