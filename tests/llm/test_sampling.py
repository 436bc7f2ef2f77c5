import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import ssae
from ssae.errors import OutdatedError, SSAEError

V1 = Path(__file__).parents[1] / "samples/dad9b7b/samples.jsonl"
ROWS = [
    {"id": "a", "question": "What is 3 + 4?", "answer": "7", "level": 1},
    {"id": "b", "question": "What is 2 * 4?", "answer": "8", "level": 2},
    {"id": "c", "question": "What is 9 - 2?", "answer": "7", "level": 3},
]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "samples.jsonl"


@pytest.fixture
def sample(server, out, tmp_path):
    def run(rows=ROWS, out=out, **settings):
        data = write(tmp_path / "questions.jsonl", rows)
        return ssae.sample(data, out, **{"llm": "mock", "llm_url": server.url, "samples": 2} | settings)

    return run


def test_the_command_writes_pools_that_are_read_with_no_flag(server, cli, tmp_path, out):
    data = write(tmp_path / "questions.jsonl", ROWS)
    status, summary, _ = cli("sample", data, "-o", out, "--llm", "mock", "--llm-url", server.url, "--json")
    assert (status, summary["samples"], summary["distinct"]) == (0, 48, 16)
    assert summary["accuracy"] == pytest.approx(2 / 3)
    assert (server.bodies[0]["temperature"], server.bodies[0]["top_p"]) == (0.7, 0.9)
    trace = ssae.read_traces(out)[17]
    assert (trace.id, trace.gold, trace.answer, trace.correct) == ("b/1", "8", "7", False)
    assert (trace.metadata["level"], trace.metadata["model"]) == (2, "mock")
    assert list(out.parent.iterdir()) == [out]
    assert str(server.server_port) + "/" not in out.read_text()


def test_a_cut_off_sample_is_marked_and_has_no_answer(server, sample, out):
    server.script = [server.says("First 3 + 4 = 7.", "", finish="length")]
    summary = sample(ROWS[:1])
    assert (summary.cut_off, summary.without_answer) == (2, 2)
    assert [(trace.cut_off, trace.answer) for trace in ssae.read_traces(out)] == [(True, None)] * 2


def test_a_cut_off_sample_counts_as_wrong_and_the_share_is_told(server, sample, caplog):
    finished, cut_off = server.says("The answer is 7."), server.says("First 3 + 4 =", finish="length")
    server.script = [{"choices": finished["choices"] + 3 * cut_off["choices"]}]
    summary = sample(ROWS[:1], samples=4)
    assert (summary.accuracy, summary.cut_off_share) == (0.25, 0.75)
    assert "3 of 4 samples were cut off" in caplog.text


def test_by_default_a_chat_model_has_room_to_think(server, sample, tmp_path):
    sample(ROWS[:1])
    sample(ROWS[:1], out=tmp_path / "plain.jsonl", llm_style="plain")
    assert [body["max_tokens"] for body in server.bodies] == [32768, 1024]


def test_a_server_that_refuses_top_p_is_sampled_without_and_the_file_says_so(server, sample, out):
    server.answer = lambda body: (400, "Unsupported: 'top_p'") if "top_p" in body else server.usual(body)
    sample(limit=1, temperature=1, reasoning_effort="low", system_prompt="Be brief.")
    assert sample(temperature=1, reasoning_effort="low", system_prompt="Be brief.").questions == 3
    assert (server.bodies[-1]["reasoning_effort"], server.bodies[-1]["messages"][0]["role"]) == (
        "low",
        "system",
    )
    sampling = ssae.read_traces(out)[0].metadata["sampling"]
    assert (sampling["top_p"], sampling["top_k"], sampling["refused"]) == (None, None, ["top_p"])


def test_copies_are_told(server, sample, caplog, tmp_path):
    sample(samples=16)
    assert "distinct" not in caplog.text
    server.answer = lambda body: server.says(*["The answer is 7."] * body.get("n", 1))
    sample(samples=16, out=tmp_path / "copies.jsonl")
    assert "1 distinct of 16" in caplog.text


def test_a_reference_solution_gives_the_gold_answer_and_is_not_sent(server, sample, out):
    sample([{"question": "What is 3 + 4?", "answer": "Add them: 3 + 4 = 7.\n#### 7"}])
    assert [(trace.gold, trace.correct) for trace in ssae.read_traces(out)] == [("7", True)] * 2
    assert "Add them" not in str(server.bodies)


def test_what_described_old_solutions_does_not_describe_the_new(sample, out):
    old = {"responses": ["It must be 6.", "It must be 5."], "score": [0.1, 0.2], "tags": list("xyz")}
    old |= {"is_correct": False, "finish_reason": "length", "model": "old", "level": 4}
    rows = [{"question": row["question"], "rank": [1, 1 + (row["id"] == "a")]} | old for row in ROWS]
    assert sample(rows, limit=2, samples=3).questions == 2
    trace = ssae.read_traces(out)[3]
    assert (trace.id, trace.correct, trace.cut_off) == ("1/0", None, False)
    assert (trace.metadata["model"], trace.metadata["level"]) == ("mock", 4)
    assert not {"score", "rank"} & set(trace.metadata)
    assert (trace.metadata["source"]["model"], trace.metadata["source"]["tags"]) == ("old", list("xyz"))


def test_a_killed_job_resumes_to_the_same_file(server, sample, out, tmp_path):
    def one_at_a_time(body):
        return server.usual(body | {"n": 1})

    def hanging(body):
        if len(server.bodies) == 4:
            reached.set()
            server.over.wait(60)
        return one_at_a_time(body)

    server.answer, reached = one_at_a_time, threading.Event()
    unbroken = Path(sample(out=tmp_path / "unbroken.jsonl").file).read_text()
    server.answer, server.bodies = hanging, []
    flags = ["-o", out, "--llm=mock", f"--llm-url={server.url}", "--samples=2", "--llm-concurrency=1"]
    with subprocess.Popen(
        [sys.executable, "-m", "ssae", "sample", tmp_path / "questions.jsonl", *flags]
    ) as job:
        try:
            assert reached.wait(60)
            with pytest.raises(SSAEError, match="Another process"):
                sample()
        finally:
            job.kill()
    assert len(ssae.read_traces(out)) == 2
    sample()
    assert out.read_text() == unbroken
    assert len(server.bodies) == 7  # Only the request under way was lost.


@pytest.mark.parametrize("lost", [1, 30, -5])
def test_a_torn_last_line_is_mended(sample, out, lost):
    sample()
    whole = out.read_text()
    out.write_text(whole[:-lost])
    sample()
    assert out.read_text() == whole


def test_more_questions_extend_the_file_and_another_seed_gives_other_samples(server, sample, out, tmp_path):
    sample(limit=1)
    assert sample().questions == len(server.bodies) == 3
    other = sample(seed=1, out=tmp_path / "other.jsonl").file
    assert not {t.text for t in ssae.read_traces(out)} & {t.text for t in ssae.read_traces(other)}


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"temperature": 1.0}, r"temperature was 0\.7, is 1\.0"),
        ({"llm": "other"}, "model was mock"),
        ({"instruction": "Be brief."}, "another prompt"),
        ({"rows": ROWS[::-1]}, "line 1, holds another question"),
        ({"limit": 2}, "more than 2"),
    ],
)
def test_other_samples_are_not_mixed_in(sample, out, change, told):
    sample()
    before = out.read_bytes()
    with pytest.raises(OutdatedError, match=told):
        sample(**change)
    assert out.read_bytes() == before


@pytest.mark.parametrize("text", ["my notes", json.dumps(ROWS[0]) + "\n", '{"format": "ssae-samples", "x\n'])
def test_another_file_is_left_alone(sample, tmp_path, text):
    (path := tmp_path / "mine.jsonl").write_text(text)
    with pytest.raises(SSAEError, match="line 1"):
        sample(out=path)
    assert path.read_text() == text


def test_worked_examples_never_give_away_a_question(server, sample, tmp_path):
    solved = [{"question": q, "answer": "Work it out.\n#### 7"} for q in ("What is 3+4?", "What is 6 + 1?")]
    examples = write(tmp_path / "examples.jsonl", solved)
    with pytest.raises(SSAEError, match="has 1 solutions"):
        sample(examples=examples)
    sample(ROWS[:1], examples=examples, shots=1, llm_style="plain")
    (body,) = server.bodies
    assert body["prompt"] == (
        "Question: What is 6 + 1?\nAnswer: Work it out.\nThe answer is 7.\n\n"
        "Question: What is 3 + 4?\nAnswer:"
    )
    assert body["stop"] == ["\nQuestion:"]


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"samples": 0}, "samples"),
        ({"top_p": 0}, "--top-p is 0"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"shots": 9}, "give --examples"),
        ({"llm_style": "plain", "instruction": "Be brief."}, "for chat models"),
        ({"shots": 0, "examples": str(V1)}, "none of --examples"),
        ({"llm_style": "plain", "system_prompt": "Hi."}, "only in the chat style"),
        ({"llm_int8": True}, "applies to a local model"),
        ({"out": "."}, "is a folder"),
    ],
)
def test_bad_settings_are_refused_before_any_request(server, sample, out, settings, told):
    with pytest.raises(SSAEError, match=told):
        sample(**settings)
    assert not server.bodies and not out.parent.exists()


def test_settings_that_a_served_model_has_no_use_for_are_told(sample, caplog):
    sample(ROWS[:1], llm_batch_size=2, dtype="float16")
    assert "--llm-batch-size has no effect with --llm-url" in caplog.text
    assert "--dtype have no effect" in caplog.text


def test_a_question_is_sampled_once_in_any_spacing_and_apart_from_similar_ones(sample, out):
    texts = ["Find gcd(12, 345).", "Find gcd(123, 45).", "Find  gcd(12, 345)"]
    assert sample([{"id": "same", "question": text, "answer": "3"} for text in texts]).questions == 2
    assert [json.loads(line)["question"] for line in out.read_text().splitlines()] == texts[:2]


def test_an_older_file_with_two_spellings_of_a_question_is_resumed(server, sample, tmp_path):
    older = V1.read_text() + V1.read_text().replace("What is", "What  is")
    (path := tmp_path / "older.jsonl").write_text(older)
    rows = [ROWS[0], ROWS[0] | {"question": "What  is 3 + 4?"}, ROWS[1]]
    sample(rows, out=path, instruction="Be brief.", max_tokens=12)
    assert path.read_text().startswith(older)
    assert [body["messages"][0]["content"][:14] for body in server.bodies] == [ROWS[1]["question"]]


def test_version_1_is_read_and_resumed(sample, tmp_path):
    read = [(t.id, t.answer, t.gold, t.cut_off, t.metadata["level"]) for t in ssae.read_traces(V1)]
    assert read == [("a/0", "7", "7", False, 1), ("a/1", None, "7", True, 1)]
    copy = Path(shutil.copy(V1, tmp_path))
    assert sample(out=copy, instruction="Be brief.", max_tokens=12).questions == 3
    assert copy.read_text().startswith(V1.read_text())


def test_help_and_a_served_model_need_no_torch(server, tmp_path, out):
    script = (
        "import sys, contextlib; from ssae.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['sample', '--help-all'])\n"
        "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    flags = ["sample", write(tmp_path / "q.jsonl", ROWS), "-o", out, "--llm=mock", f"--llm-url={server.url}"]
    done = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "--llm-concurrency" in done.stdout
