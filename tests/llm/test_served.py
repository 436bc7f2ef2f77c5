import logging
import pickle
import socket
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest

from ssae.errors import SSAEError
from ssae.llm import Decoding, LLMConfig, Prompt, Reply, open_llm
from ssae.llm.asking import read_verdict
from ssae.llm.served.connection import Address, key_for

WARM = Decoding(20, temperature=0.7, top_p=0.9)
KEY = "made-up-key-0123456789"


def test_replies_come_in_order_and_equal_prompts_are_asked_once(server):
    replies = server.llm().ask(["one", "two", "one", "three"], max_tokens=9)
    assert [reply.split()[0] for reply in replies] == ["one", "two", "one", "three"]
    assert len(server.bodies) == 3
    message = {"role": "user", "content": "two"}
    assert {"model": "mock", "messages": [message], "max_tokens": 9, "temperature": 0} in server.bodies
    assert set(server.seen) == {("/v1/chat/completions", None)}


def test_requests_run_together_up_to_the_bound(server):
    together, slots, excess = threading.Barrier(3, timeout=20), threading.Semaphore(3), []

    def answer(body):
        excess.append(not slots.acquire(blocking=False))
        together.wait()
        server.over.wait(0.02)
        slots.release()
        return server.usual(body)

    server.answer = answer
    server.llm(llm_concurrency=3, llm_retries=0).ask(list("abcdefghi"), max_tokens=5)
    assert excess == [False] * 9


@pytest.mark.parametrize(
    "message",
    [
        {"content": ""},
        {"content": None},
        {"role": "assistant"},
        {"content": None, "reasoning_content": "Perhaps yes"},
        {"content": "<think>Perhaps yes"},
    ],
)
def test_no_reply_is_an_empty_text(server, message):
    server.answer = lambda body: {"choices": [{"message": message, "finish_reason": "length"}]}
    assert server.llm().ask(["Well?"], max_tokens=5) == [""]


def test_thinking_is_kept_in_samples_and_left_out_of_answers(server):
    server.answer = lambda body: {"choices": [{"message": {"content": "No.", "reasoning_content": "Yes?"}}]}
    assert server.llm().ask(["Well?"], max_tokens=5) == ["No."]
    assert server.llm().generate(["Well?"], WARM) == [[Reply("<think>\nYes?\n</think>\n\nNo.")]]


def test_passing_faults_are_tried_again(server):
    server.script = [(503, "busy"), (429, {"error": {"message": "slow down"}}), "<html>", {"choices": []}]
    assert server.llm(llm_retries=4).ask(["a"], max_tokens=5)[0].startswith("a Draw")
    server.script = [(500, {"error": {"message": "out of memory"}})] * 3
    with pytest.raises(SSAEError, match=r"500 \(out of memory\)"):
        server.llm(llm_retries=2).ask(["a"], max_tokens=5)
    assert len(server.bodies) == 8


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_waited_for(server, monkeypatch, as_date):
    waits = []
    monkeypatch.setattr("openai._base_client.time", SimpleNamespace(**vars(time) | {"sleep": waits.append}))
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    server.script = [(429, "", {"Retry-After": date if as_date else "100"})]
    assert server.llm().ask(["a"], max_tokens=5)[0].startswith("a Draw")
    assert waits == [pytest.approx(100, abs=20)]


ERROR = {"code": 502, "message": "The provider went away"}


@pytest.mark.parametrize(
    "answer",
    [
        {"error": ERROR},
        {"error": ERROR, "choices": [{"message": {"content": ""}}]},
        {"choices": [{"message": {"content": "Half a"}, "error": ERROR}]},
        {"choices": [{"message": {"content": "Half a"}, "finish_reason": "error"}]},
        {"choices": [{"text": "Half a", "finish_reason": "abort"}]},
    ],
)
def test_an_error_inside_a_200_is_tried_again_and_never_kept(server, tmp_path, answer):
    server.script = [answer] * 3
    with pytest.raises(SSAEError, match=r"answered 502 \((The provider went away|the reply ended)"):
        server.llm(tmp_path, llm_retries=1).ask(["a"], max_tokens=5)
    assert server.llm(tmp_path).ask(["a"], max_tokens=5)[0].startswith("a Draw")
    assert len(server.bodies) == 4


@pytest.mark.parametrize(
    "answer",
    [
        (402, {"error": {"message": "Top up"}}),
        {"error": {"code": 402, "message": "Top up"}},
        {"choices": [{"text": "", "error": {"code": "402", "message": "Top up"}}]},
        (429, {"error": {"code": "insufficient_quota", "message": "Top up"}}),
    ],
)
def test_a_lack_of_credit_stops_at_once(server, answer):
    server.answer = lambda body: answer
    with pytest.raises(SSAEError, match=r"Top up.*no credit"):
        server.llm(llm_concurrency=1).generate(list("abc"), WARM, 4)
    assert len(server.bodies) == 1


def test_a_wait_of_hours_is_left_to_the_user(server):
    server.script = [(429, "daily quota", {"Retry-After": "7200"})]
    with pytest.raises(SSAEError, match=r"daily quota.*Retry-After 7200"):
        server.llm().ask(["a"], max_tokens=5)


@pytest.mark.parametrize("sends_blanks", [False, True])
def test_a_request_that_never_ends_times_out(server, sends_blanks):
    def pieces():
        for _ in range(1000):
            if not server.over.wait(0.01) and sends_blanks:
                yield " "

    server.answer = lambda body: (200, pieces())
    with pytest.raises(SSAEError, match=r"within 0\.1 seconds"):
        server.llm(llm_timeout=0.1, llm_retries=0).ask(["a"], max_tokens=5)


def test_a_stopped_job_keeps_its_replies_and_asks_only_for_the_rest(server, tmp_path):
    server.script = [server.says("A"), server.says("B"), (404, "no such model")]
    with pytest.raises(SSAEError, match=r"no such model.*--llm-url"):
        server.llm(tmp_path, llm_concurrency=1).ask(list("abcd"), max_tokens=5)
    server.bodies.clear()
    replies = server.llm(tmp_path).ask(list("abcd"), max_tokens=5)
    assert [reply[0] for reply in replies] == list("ABcd") and len(server.bodies) == 2


def test_a_reply_serves_only_the_job_that_asked_for_it_and_only_until_that_ends(server, tmp_path):
    def job(prompts, weights):
        server.answer = lambda body: server.says(weights)
        llm = server.llm(tmp_path)
        return llm, llm.ask(prompts, max_tokens=5)

    stopped, _ = job(["a", "b"], "old")
    assert job(["a"], "new")[1] == ["new"]
    assert job(["a", "b"], "new")[1] == ["old", "old"]
    stopped.end_job()
    assert job(["a", "b"], "new")[1] == ["new", "new"]


def test_a_job_that_the_model_was_unfit_for_starts_anew(server, tmp_path):
    with pytest.raises(SSAEError, match="no usable answer"):
        server.llm(tmp_path).ask(list("abcd"), max_tokens=5, read=read_verdict)
    server.answer = lambda body: server.says("Yes")
    assert server.llm(tmp_path).ask(list("abcd"), max_tokens=5, read=read_verdict) == ["Yes"] * 4


def test_a_pickle_in_the_cache_is_never_loaded(server, tmp_path):
    server.llm(tmp_path).ask(["a"], max_tokens=5)
    with closing(sqlite3.connect(tmp_path / "replies/cache.db")) as database, database:
        database.execute("UPDATE Cache SET mode = 4, value = ?", [pickle.dumps('["unpickled", false]')])
    assert server.llm(tmp_path).ask(["a"], max_tokens=5)[0].startswith("a Draw")


@pytest.mark.parametrize("manner", ["obeys", "ignores", "caps", "refuses", "fails"])
def test_n_replies_whatever_the_server_makes_of_n(server, manner):
    def answer(body):
        if body.get("n", 1) > 2 and manner in ("refuses", "fails"):
            return 400 if manner == "refuses" else 500, {"error": {"message": "n must be at most 2"}}
        return server.usual(body | {"n": min(body.get("n", 1), {"ignores": 1, "caps": 3}.get(manner, 99))})

    server.answer = answer
    pools = server.llm().generate(["a", "b"], WARM, 7)
    assert [len(set(pool)) for pool in pools] == [7, 7]
    assert (len(server.bodies) == 2) == (manner == "obeys")


def test_parameters_that_the_server_lacks_are_given_up(server, caplog):
    def answer(body):
        if "max_tokens" in body:
            return 400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return (422, {"detail": "Unknown field: seed"}) if "seed" in body else server.usual(body)

    server.answer = answer
    assert len(server.llm().generate(["a"], WARM, 4)[0]) == 4
    assert (server.bodies[-1]["max_completion_tokens"], server.bodies[-1]["n"]) == (20, 4)
    assert "takes no seed" in caplog.text


def test_a_reasoning_model_that_takes_no_temperature_is_asked_but_not_sampled(server, caplog):
    def answer(body):
        refused = next((name for name in ("temperature", "stop") if name in body), None)
        return (400, f"Unsupported parameter: '{refused}'") if refused else server.says("one\ntwo")

    server.answer = answer
    assert server.llm().generate(["a"], Decoding(9, stop=("\n",))) == [[Reply("one")]]
    assert "not greedy" in caplog.text
    with pytest.raises(SSAEError, match="temperature"):
        server.llm().generate(["a"], WARM)


def test_a_request_refused_for_another_reason_is_an_error(server):
    server.answer = lambda body: (400, {"error": {"message": "The prompt is too long."}})
    with pytest.raises(SSAEError, match="The prompt is too long"):
        server.llm().generate(["a"], WARM, 4)


def test_stop_strings_hold_even_if_the_server_ignores_them(server):
    server.script = [server.says("one\ntwo", "one two", finish="length")]
    (pool,) = server.llm().generate(["a"], Decoding(9, 1.0, stop=("\n",)), 2)
    assert pool == [Reply("one", False), Reply("one two", True)]


def test_a_server_that_hides_its_template_continues_plain_text_and_no_chat(server):
    with pytest.raises(SSAEError, match="cannot go on exactly from a started reply"):
        server.llm().generate([Prompt("Q ", "So")], WARM)
    server.script = [{"choices": [{"text": "!"}]}]
    assert server.llm(llm_style="plain").generate([Prompt("Q ", "So")], WARM) == [[Reply("!")]]
    assert (server.seen, server.bodies[0]["prompt"]) == ([("/v1/completions", None)], "Q So")


def test_a_limit_that_the_servers_window_has_no_room_for_gives_way_to_that(server):
    fault = (
        "'max_tokens' or 'max_completion_tokens' is too large: 20. This model's maximum context length is 9"
    )
    server.answer = lambda body: (400, fault) if "max_tokens" in body else server.usual(body)
    assert len(server.llm().generate(["a"], WARM, 4)[0]) == 4 and len(server.bodies) == 2


@pytest.mark.parametrize("fault", ["Unrecognized request arguments supplied: min_p, top_k", "Invalid input"])
def test_filters_are_switched_off_where_the_server_takes_that(server, fault):
    server.answer = lambda body: (400, fault) if "top_k" in body else server.usual(body)
    assert server.llm().generate(["a"], WARM)[0][0].text.startswith("a Draw")
    assert (server.bodies[0]["top_k"], server.bodies[0]["min_p"]) == (-1, 0)


def test_openais_key_goes_to_no_other_server_unless_it_is_named(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = [(401, "No key")]
    with pytest.raises(SSAEError, match="name that with --llm-key-variable"):
        server.llm().ask(["a"], max_tokens=5)
    assert KEY not in str(server.headers)
    server.llm(llm_key_variable="OPENAI_API_KEY").ask(["a"], max_tokens=5)
    assert server.seen[-1][1] == f"Bearer {KEY}"


def test_only_openais_own_host_over_https_counts_as_openai(monkeypatch):
    """The addresses are only parsed."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for url in ("https://api.openai.com/v1", "https://eu.api.openai.com:443/v1"):
        assert key_for(Address(url), None) == KEY and not key_for(Address(url), "")
    for url in (
        "http://api.openai.com/v1",
        "https://api.openai.com.example",
        "https://api.openai.com@example",
    ):
        assert not key_for(Address(url), None)


@pytest.mark.parametrize("place", ["variable", "password", "query", "path"])
def test_a_key_is_sent_and_never_written_down(server, tmp_path, monkeypatch, caplog, place):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", KEY)
    variable = "MY_KEY" if place == "variable" else None
    url = {
        "variable": server.url,
        "password": server.url.replace("//", f"//me:{KEY}@"),
        "query": f"{server.url}?key={KEY}",
        "path": f"{server.url}/{KEY}",
    }[place]
    server.script = [(503, KEY), server.says(f"Your key is {KEY}"), (401, f"Wrong key {KEY}")]
    with pytest.raises(SSAEError, match="401") as error:
        server.llm(tmp_path, llm_url=url, llm_concurrency=1, llm_key_variable=variable).ask(
            ["a", "b"], max_tokens=5
        )
    assert ("Basic " if place == "password" else KEY) in str(server.seen[0])
    kept = (tmp_path / "replies/cache.db").read_bytes()
    assert b"Your key is" in kept
    assert KEY not in f"{error.value} {caplog.text} {kept} {LLMConfig(llm_url=url)}"


def test_the_clients_own_variables_are_not_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nAuthorization: {KEY}")
    assert server.llm(llm_key_variable="").ask(["a\ud800"], max_tokens=5)[0].startswith("a\ud800 Draw")
    assert KEY not in str(server.headers)
    assert server.seen == [("/v1/chat/completions", None)]


def test_a_key_given_in_place_of_its_variable_is_not_repeated(server):
    with pytest.raises(SSAEError, match="not set") as error:
        server.llm(llm_key_variable=KEY).ask(["a"], max_tokens=5)
    assert KEY not in str(error.value)


def test_nothing_goes_to_a_url_that_the_user_did_not_give(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(SSAEError, match="does not exist"):
        open_llm(LLMConfig(str(tmp_path / "model")), cache_dir=None).ask(["a"], max_tokens=5)
    server.script = [(307, "", {"Location": f"{server.url}/elsewhere"})]
    with pytest.raises(SSAEError, match="307"):
        server.llm().ask(["a"], max_tokens=5)
    assert len(server.bodies) == 1


def test_a_server_that_is_not_running_is_told_at_once(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(SSAEError, match="cannot be reached"):
            server.llm(llm_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1").ask(["a"], max_tokens=5)


@pytest.mark.parametrize(
    ("settings", "mend"),
    [
        ({"llm": None}, "Give --llm"),
        ({"llm": "http://127.0.0.1/v1"}, "as --llm-url"),
        ({"llm_url": "127.0.0.1:8000"}, "not an HTTP URL"),
        ({"llm_url": "http://127.0.0.1:port"}, "not an HTTP URL"),
        ({"llm_url": ""}, "not an HTTP URL"),
        ({"llm_concurrency": 0}, "--llm-concurrency is 0"),
    ],
)
def test_bad_settings_are_refused(server, settings, mend):
    with pytest.raises(SSAEError, match=mend):
        server.llm(**settings)
