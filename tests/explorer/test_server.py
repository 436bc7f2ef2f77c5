import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import ssae
from ssae.explorer import live, server

PASTED = {"question": "How many?", "solution": "She has 2 + 2 = 5."}


@pytest.fixture
def client(served):
    with httpx2.Client(base_url=served, trust_env=False, timeout=60) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.test"},
        {"Host": "localhost.rebound.test"},
        {"Host": "localhost:1@rebound.test"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_only_its_own_pages_are_answered(client, headers):
    assert client.post("/api/analyse", json=PASTED, headers=headers).status_code == 403
    assert client.get("/api/traces/0", headers=headers).status_code == 403
    assert client.get("/", headers=headers).status_code == (200 if "Sec-Fetch-Site" in headers else 403)


def test_bad_requests_are_told_why(client):
    def refusal(route, **request):
        response = client.post(f"/api/{route}", **request)
        return f"{response.status_code} {response.json()['error']}"

    step, chunks = {"question": "Why?", "steps": ["So."]}, iter([b" " * server.MOST_BYTES, b"{}"])
    assert refusal("analyse", content="{}").startswith("415")
    assert refusal("analyse", content=chunks, headers={"Content-Type": "application/json"}).startswith("413")
    assert refusal("analyse", json=PASTED | {"solution": " "}).startswith("400 Give a question")
    assert refusal("similar", json=step | {"steps": []}).startswith("400 steps")
    assert refusal("decode", json=step | {"set": {"9999": 1}}).startswith("400 There is no feature 9999")
    assert "no trace number 999" in client.get("/api/traces/999").json()["error"]


def test_a_step_is_not_offered_as_similar_to_itself(client):
    trace = client.get("/api/traces/1").json()
    asked = {"question": trace["question"], "steps": [trace["steps"][0]["text"]]}
    found = client.post("/api/similar", json=asked).json()
    assert len(found) == 10
    assert all(step["trace"] != 1 and 0 < step["similarity"] < 1 for step in found)


def test_pages_are_served_while_the_model_works_and_a_full_queue_says_so(client, monkeypatch):
    started, released = threading.Event(), threading.Event()
    monkeypatch.setattr(live, "shown_trace", lambda *_: started.set() or released.wait(60))
    monkeypatch.setattr(server, "_MOST_WAITING", 1)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.post, "/api/analyse", json=PASTED)
        started.wait(60)
        statuses = [client.get("/").status_code, client.get("/api/traces/0").status_code, slow.done()]
        released.set()
    assert (statuses, slow.result().json()) == ([200, 503, False], True)


def test_a_taken_port_and_a_missing_extra_name_the_mend(run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ssae.SSAEError, match="--port"):
        ssae.serve(run, port=taken.getsockname()[1])
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(ssae.SSAEError, match=r'pip install "starlette>=.*" "uvicorn>=[0-9.]*"$'):
        ssae.serve(run)
