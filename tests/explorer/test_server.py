import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import ssae
from ssae.explorer import live, server, worker
from ssae.explorer.results import Results
from ssae.settings import Loading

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
    stored = client.post("/api/similar", json=asked | {"trace": 1}).json()
    assert [step["similarity"] for step in stored] == pytest.approx(
        [step["similarity"] for step in found], abs=0.01
    )


def test_pages_are_served_while_the_model_works_and_a_full_queue_says_so(client, monkeypatch):
    started, released = threading.Event(), threading.Event()
    monkeypatch.setattr(live, "shown_trace", lambda *_: started.set() or released.wait(60))
    monkeypatch.setattr(worker, "_MOST_WAITING", 1)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(client.post, "/api/analyse", json=PASTED)
        started.wait(60)
        statuses = [
            client.get("/").status_code,
            client.post("/api/analyse", json=PASTED).status_code,
            slow.done(),
        ]
        released.set()
    assert (statuses, slow.result().json()) == ([200, 503, False], True)


def test_a_long_text_reports_its_progress_and_can_be_broken_off_between_batches(run):
    shares, solution = [], "\n".join(f"She has {number} pens." for number in range(300))

    def advance(done):
        shares.append(done)
        if len(shares) == 3:
            raise InterruptedError

    results = Results.open(run, Loading())
    results.inputs.model.backbone.batch_tokens = 64
    reader = live.Live(results, advance)
    with pytest.raises(InterruptedError):
        reader.analyse("How many?", solution)
    assert 0 == shares[0] < shares[1] < shares[2] < 1
    assert len(reader.analyse(**PASTED)["steps"]) == 1


def test_a_page_of_another_run_is_refused(client):
    assert client.get("/api/traces/0", headers={server.RUN_HEADER: "another"}).status_code == 409


def test_a_taken_port_and_a_missing_extra_name_the_mend(run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ssae.SSAEError, match="--port"):
        ssae.serve(run, port=taken.getsockname()[1])
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(ssae.SSAEError, match=r'pip install "starlette>=.*" "uvicorn>=[0-9.]*"$'):
        ssae.serve(run)


def test_ctrl_c_in_the_middle_of_a_request_breaks_the_work_off_and_says_so(cli, run, monkeypatch, caplog):
    finished = []

    def endless(*_):
        signal.raise_signal(signal.SIGINT)
        time.sleep(3)
        finished.append(True)

    monkeypatch.setattr(live.Live, "analyse", endless)
    listening = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setattr(socket, "create_server", lambda _: listening)
    url = f"http://127.0.0.1:{listening.getsockname()[1]}/api/analyse"
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(httpx2.post, url, json=PASTED, trust_env=False, timeout=None)
        status, _, errors = cli("serve", run, "--max-steps=5")
    assert (status, asked.result().status_code, finished) == (0, 503, [])
    assert asked.result().json() == {"error": "The server was stopped."}
    assert "Traceback" not in errors + caplog.text
