import json
import re

import pytest

import ssae
import tiny
from mock_server import started
from ssae.errors import OutdatedError, SSAEError
from ssae.llm import Decoding, LLMConfig, Prompt, open_llm
from ssae.llm.choice import MoveChooser
from ssae.llm.growing import Grower

QUESTION = ssae.Trace("a", "Ana has 3 bags of 4 pens. How many pens?", (), gold="12")
WORK, CHECK, ANSWER = "She has 3 * 4 = 12 pens.", "To check, 12 / 4 = 3.", "The answer is 12."


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def sample(server, with_head, tmp_path):
    """Samples from a server whose candidates are `lines(the reply so far)`."""

    def run(lines, name="samples.jsonl", data=(QUESTION,), **settings):
        def answer(body):
            drawn = lines(started(body))
            texts = [drawn[n % len(drawn)] for n in range(body["n"])]
            is_last = {text: text == ANSWER for text in texts}
            return {
                "choices": [{"text": text, "stop_reason": None if is_last[text] else "\nT"} for text in texts]
            }

        server.pose_as("vLLM")
        server.answer = answer
        usual = {"llm": "mock", "llm_url": server.url, "samples": 1, "judge": with_head, "candidates": 3}
        summary = ssae.sample(data, tmp_path / name, **usual | settings)
        return summary, [one["text"] for row in rows(tmp_path / name) for one in row["samples"]]

    return run


@pytest.fixture
def by_words(monkeypatch):
    """A judge that is sure that a line verifies if it says "check", and half sure if it says "perhaps"."""

    def scores(self, lines):
        found = [("check" in line.text) + 0.05 * ("perhaps" in line.text) for _, line in lines]
        return [self._signs["verify"] * score for score in found]

    monkeypatch.setattr(MoveChooser, "_scores", scores)


def test_the_line_that_the_head_scores_highest_is_chosen(sample, with_head):
    lines = [WORK, CHECK, "Hold on.", "Ana likes her 4 pens."]
    found = ssae.annotate([ssae.make_trace(QUESTION.question, [line]) for line in lines], with_head)
    chances = [one.move_probabilities[0] | one.mark_probabilities[0] for one in found]
    for way, sign in (("prefer", 1), ("avoid", -1)):
        move = max(chances[0], key=lambda name: max(sign * (one[name] - chances[0][name]) for one in chances))
        best = max(range(4), key=lambda at: sign * chances[at][move])
        _, texts = sample(lambda start: [ANSWER] if start else lines, way, candidates=4, **{way: move})
        assert best and texts == [f"{lines[best]}\n{ANSWER}"]


def test_a_preferred_line_is_not_repeated_and_the_samples_record_the_cost(sample, by_words, tmp_path):
    summary, texts = sample(lambda start: [ANSWER, CHECK, ANSWER] if start else [WORK], prefer="verify")
    assert texts == [f"{WORK}\n{CHECK}\n{ANSWER}"] and summary.accuracy == 1
    (row,) = rows(tmp_path / "samples.jsonl")
    assert (row["sampling"]["choice"]["prefer"], row["sampling"]["choice"]["candidates"]) == (["verify"], 3)
    tokenizer = tiny._tokenizer(bos=True)
    work, check, answer, whole = (
        len(tokenizer.encode(text, add_special_tokens=False))
        for text in (f"{WORK}\n", f"{CHECK}\n", ANSWER, *texts)
    )
    assert (summary.tokens, summary.extra_tokens) == (whole, 2 * work + 3 * answer + check)
    assert summary.reread_tokens > 2 * work + check


def test_the_first_line_drawn_stands_unless_another_is_clearly_better(sample, by_words):
    _, texts = sample(lambda start: [ANSWER] if start else [WORK, "It is perhaps 7."], prefer="verify")
    assert texts == [f"{WORK}\n{ANSWER}"]


def test_a_move_is_not_avoided_by_an_empty_or_a_garbled_line(sample, by_words):
    drawn = [CHECK, "", "no no no no no", WORK]
    _, texts = sample(lambda start: [ANSWER] if start else drawn, avoid="verify", candidates=4)
    assert texts == [f"{WORK}\n{ANSWER}"]


@pytest.mark.parametrize("kind", ["vLLM", "llama-server", "Ollama"])
def test_a_served_thinking_solution_is_whole_and_reads_as_finished(server, with_head, tmp_path, kind):
    whole = f"<think>\n{ANSWER}\n\n{CHECK}\n</think>\n\n{ANSWER}\n\nThat is all."
    server.continues(kind, whole)
    settings = {"llm": "mock", "llm_url": server.url, "samples": 1, "judge": with_head, "prefer": "verify"}
    assert ssae.sample([QUESTION], tmp_path / "out", **settings).accuracy == 1
    assert rows(tmp_path / "out")[0]["samples"][0]["text"] == whole


def test_a_server_that_cannot_continue_is_refused_before_any_completion(server, with_head, tmp_path):
    with pytest.raises(SSAEError, match="cannot go on exactly"):
        ssae.sample(
            [QUESTION], tmp_path / "out", llm="mock", llm_url=server.url, judge=with_head, avoid="plan"
        )
    assert not server.bodies


def test_the_samples_of_a_question_have_candidates_of_their_own(sample, by_words):
    drawn = [f"She has {n} pens." for n in range(6)]
    _, texts = sample(lambda start: [ANSWER] if start else drawn, prefer="verify", samples=2)
    assert [text.partition("\n")[0] for text in texts] == [drawn[0], drawn[3]]


def test_a_stopped_job_asks_for_nothing_twice_and_other_choices_are_refused(sample, server, by_words):
    def failing(start):
        server.script = [(400, {"error": {"message": "Down."}})] * 9
        return [WORK]

    with pytest.raises(SSAEError, match="Down"):
        sample(failing, prefer="verify")
    server.script, server.bodies = [], []
    summary, texts = sample(lambda start: [ANSWER], prefer="verify")
    assert texts == [f"{WORK}\n{ANSWER}"]
    assert sample(lambda start: [], prefer="verify")[0] == summary and len(server.bodies) == 1
    with pytest.raises(OutdatedError, match="choice was"):
        sample(lambda start: [], avoid="verify")


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"prefer": "verfy"}, "no move or mark 'verfy'"),
        ({"prefer": ["plan"], "avoid": ["plan"]}, "both preferred and avoided"),
        ({"avoid": "plan", "temperature": 0}, "all candidates are the same"),
        ({}, "--candidates applies only with"),
    ],
)
def test_bad_settings_are_refused_before_any_request(sample, server, settings, fault):
    with pytest.raises(SSAEError, match=fault):
        sample(lambda start: [], **settings)
    assert not server.bodies


class First:
    candidates, step_tokens = 1, 5

    def __call__(self, solutions, pools):
        return [pool[0] for pool in pools]


def test_a_local_solution_is_the_text_that_the_model_writes_in_one_go(monkeypatch):
    """Line breaks, lines longer than a piece, an answer on the way, and the model's own end."""
    whole = f"<think>\n{ANSWER}\n\n  {CHECK} {WORK}\n</think>\n\n{ANSWER}"
    llm = open_llm(LLMConfig(llm=tiny.backbone(chat=True)), cache_dir=None)

    def write(jobs, decoding):
        for prompt, _ in jobs:
            rest = whole.removeprefix(prompt.start)
            line = re.search(r"\S.*\n", rest)
            end = min(line.end() if line else len(whole), 4 * decoding.max_tokens)
            yield prompt, 0, decoding.ended(rest[:end], end <= len(rest))

    monkeypatch.setattr(llm, "_write", write)
    grower = Grower(llm, llm, First(), Decoding(200, 1.0), ("", ""))
    ((solution,),) = grower.pools(["Why?"], 1, 1, is_proven=False)
    assert (solution.reply.text, solution.reply.cut_off, solution.extra_tokens) == (whole, False, 0)


def test_a_local_solution_is_cut_off_at_its_limit_or_at_the_end_of_the_window(cli, with_head, tmp_path):
    data = tmp_path / "questions.jsonl"
    data.write_text(json.dumps({"question": QUESTION.question}))
    folder = tiny.backbone(chat=True, max_position_embeddings=96)
    room = open_llm(LLMConfig(llm=folder), cache_dir=None).room(Prompt(QUESTION.question))
    flags = ["--llm", folder, "--judge", with_head, "--instruction=", "--samples=2", "--step-tokens=16"]
    flags += ["--prefer", "verify", "doubt", "--avoid", "plan", "--json"]
    for limit, tokens in ((20, 20), (500, room)):
        status, summary, _ = cli("sample", data, "-o", tmp_path / str(limit), "--max-tokens", limit, *flags)
        assert (status, summary["cut_off"], summary["distinct"]) == (0, 2, 2)
        assert summary["tokens"] == pytest.approx(2 * tokens, rel=0.3)
        assert summary["extra_tokens"] > 2 * summary["tokens"]
