import json
import random
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

import ssae
import tiny
from ssae.checking.voting.ballots import Ballots
from ssae.checking.voting.samples import Samples
from ssae.checking.voting.scores import SCORES, author_scores
from ssae.checking.voting.scores import Scorer as RealScorer
from ssae.checking.voting.solutions import vote_on
from ssae.checking.voting.stepwise import elect, merged
from ssae.checking.voting.vote_config import VoteConfig
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import question_fold


def sample(question, answer, score=0.5, gold=None, **metadata):
    steps = (ssae.Step(f"{score} {answer}"),)
    return ssae.Trace("", question, steps, answer=answer, gold=gold, metadata=metadata)


class Scorer:
    """A sample's score is the first word of its text."""

    def __init__(self, votes_by="solution", familiarity="learned"):
        probe = SimpleNamespace(solutions=familiarity)
        self.checker = SimpleNamespace(
            model="made up", votes_by=votes_by, familiarity=familiarity, probe=probe
        )
        self.read = None

    def __call__(self, traces, numbers):
        self.read = traces = list(traces)
        logs = np.log([float(trace.steps[0].text.split()[0]) for trace in traces])
        return logs.astype(SCORES)


def vote(traces, scorer=None, **settings):
    return vote_on(enumerate(traces), VoteConfig(**settings), scorer or Scorer())


def noisy_pools(count, score):
    rng, traces = random.Random(0), []
    for question, author in ((f"Question {n}", author) for n in range(count) for author in "abcdef"):
        is_right = rng.random() < (0.9 if author == "a" else 0.3)
        answer = "1" if is_right else rng.choice(["2", "2", "2", "3", None])
        traces.append(
            sample(question, answer, score(is_right, author) + 0.1 * rng.random(), "1", model=author)
        )
    return traces


def test_equal_answers_share_a_vote_and_answerless_samples_abstain():
    traces = [sample("Q", answer) for answer in ("0.5", r"\frac{1}{2}", "1/2", "3", "3", *[None] * 4)]
    (found,) = vote(traces)
    assert found == ssae.Vote("Q", "0.5", "0.5", None, None, None)
    assert vote([sample("Q", None, gold="1")]).votes == (ssae.Vote("Q", None, None, "1", False, False),)


@pytest.mark.parametrize(("tau", "answer"), [(0, "1"), (0.5, "1"), (1, "2"), (1e6, "2")])
def test_a_weight_is_the_score_to_the_power_of_tau(tau, answer):
    (found,) = vote([sample("Q", "1", 0.3), sample("Q", "1", 0.3), sample("Q", "2", 0.9)], tau=tau)
    assert (found.answer, found.majority_answer) == (answer, "1")


OUTVOTED = [sample("Q", "1", 0.1), sample("Q", "1", 0.1), sample("Q", "2", 0.9)]


def test_a_checker_that_is_not_known_to_help_leaves_the_vote_to_the_majority_and_says_so(caplog):
    scorer = Scorer(votes_by=None)
    found = vote(OUTVOTED, scorer)
    assert (found.votes[0].answer, scorer.read) == ("1", None)
    assert "not known to prefer right answers" in found.notes[0] and found.notes[0] in caplog.text
    asked = vote(OUTVOTED, scorer, tau=0.8)
    assert (asked.votes[0].answer, asked.notes) == ("2", ())


def test_a_checker_of_steps_alone_leaves_the_vote_to_the_majority():
    found = vote(OUTVOTED, Scorer(None, None))
    assert found.votes[0].answer == "1" and "not known to prefer" in found.notes[0]
    assert vote(OUTVOTED, Scorer(None, None), tau=0.8).votes[0].answer == "2"
    with pytest.raises(ssae.SSAEError, match="Run `ssae probe` again"):
        vote(OUTVOTED, Scorer(None, None), aggregate="concerns")


@pytest.mark.parametrize(
    ("votes_by", "lift", "departs"), [(None, 0, False), (None, 0.4, True), ("solution", -0.3, False)]
)
def test_gold_answers_move_the_vote_off_or_onto_the_majority_only_on_evidence(votes_by, lift, departs):
    found = vote(noisy_pools(150, lambda is_right, author: 0.4 + lift * is_right), Scorer(votes_by))
    assert any(one.answer != one.majority_answer for one in found) == departs
    assert found.accuracy["probe-guided"].gain.value >= 10 * departs


def test_the_text_alone_breaks_ties_but_not_among_unfamiliar_solutions(probed):
    scorer = RealScorer(Inputs.open(tiny.sums(1), probed, Use()))
    scorer.checker = replace(scorer.checker, votes_by="concerns")
    traces = [replace(t, gold=None) for share in (0, 1) for t in tiny.sums(12, 3, wrong_share=share)]
    with patch(
        "ssae.checking.voting.scores.read_chosen", side_effect=AssertionError("The backbone was run.")
    ):
        assert [one.answer for one in vote(traces, scorer)] == [trace.answer for trace in traces[:12]]
        found = vote([replace(trace, text="def total(pens): ...") for trace in traces], scorer)
    assert all(one.answer == one.majority_answer for one in found)
    assert found.notes[0].endswith("to the majority: 12.")


def test_the_order_of_samples_never_matters():
    traces = noisy_pools(60, lambda is_right, author: 0.4 + 0.05 * is_right)
    first, second = (
        vote(order, author=("model",)) for order in (traces, random.Random(1).sample(traces, len(traces)))
    )
    assert set(first) == set(second)
    for ours, theirs in zip(first.accuracy.methods, second.accuracy.methods, strict=True):
        assert (*ours.by_k, ours.gain.low) == pytest.approx((*theirs.by_k, theirs.gain.low))


def test_questions_that_differ_only_in_commas_and_spaces_have_a_pool_each():
    first, second = "Find gcd(12, 345).", "Find gcd(123, 45)."
    traces = [sample(first, "3"), sample(second, "15"), sample(f" {first}\n", "3")]
    assert [(found.question, found.answer) for found in vote(traces)] == [(first, "3"), (second, "15")]


def test_ties_fall_as_they_did_in_the_first_release():
    traces = [sample(f"Question {number}", answer) for number in range(12) for answer in "123"]
    assert "".join(found.answer for found in vote(traces)) == "112112321123"


def test_only_samples_that_could_change_a_vote_are_read():
    scorer, settled = Scorer(), [sample("A", "1"), sample("A", "1.0"), sample("A", None)]
    vote([*settled, sample("B", "1"), sample("B", "2"), sample("B", None)], scorer)
    assert sorted((trace.question, trace.answer) for trace in scorer.read) == [("B", "1"), ("B", "2")]
    assert [found.answer for found in ssae.vote(settled, "no/such/model")] == ["1"]
    assert ssae.vote(noisy_pools(3, lambda *_: 0.5), tau=0).scored == 0


def test_copies_of_a_solution_are_read_once_and_a_pool_is_read_together():
    scorer = Scorer()
    found = vote([sample(question, answer) for answer in "112" for question in "AB"], scorer)
    assert [trace.question for trace in scorer.read] == ["A", "A", "B", "B"]
    assert found.scored == 6


def test_the_texts_of_solutions_are_not_held_in_memory():
    def traces():
        for number in range(200):
            steps = (ssae.Step(f"0.5 {number} {'x' * 50_000}"),)
            yield ssae.Trace("", f"Question {number // 2}", steps, answer=str(number % 2))

    tracemalloc.start()
    found = vote(traces(), tau=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 100
    assert peak < 200 * 50_000 / 5


@pytest.mark.parametrize(
    "settings",
    [
        {"reward": "stars"},
        {"author": ("model",)},
        {"tau": 0, "aggregate": "min"},
        {"tau": 0, "author": ("model",), "standardise": True},
    ],
)
def test_a_setting_adds_a_row_of_accuracy_or_is_refused_without_gold_answers(settings):
    def pool(gold):
        return [sample("Q", answer, gold=gold, model=answer, stars=int(answer)) for answer in "12"]

    plain, changed = (vote(pool("1"), **given).accuracy for given in ({"tau": settings.get("tau")}, settings))
    assert len(changed.methods) > len(plain.methods)
    with pytest.raises(ssae.SSAEError, match="no gold answers"):
        vote(pool(None), **settings)


def test_samples_in_a_field_named_solution_are_not_their_own_gold_answers(tmp_path, cli):
    rows = [{"problem": "What is 3 * 4?", "solution": rf"It is $\boxed{{{n}}}$."} for n in (12, 12, 13)]
    (path := tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = ssae.vote(path, tau=0)
    assert (found.accuracy, found.votes) == (
        None,
        (ssae.Vote("What is 3 * 4?", "12", "12", None, None, None),),
    )
    assert "accuracy" not in cli("vote", path, "--tau", 0)[1]


def test_knowing_the_author_earns_nothing_once_scores_are_standardised():
    traces = noisy_pools(200, lambda is_right, author: 0.8 if author == "a" else 0.2)
    found = vote(traces, author=("model",), standardise=True).accuracy
    assert min(found[name].gain.low for name in ("probe-guided, raw scores", "by author")) > 10
    assert found["probe-guided"].gain.high < 10
    assert found["majority"].by_k[0] == found["any correct"].by_k[0] == found["average"].by_k[0]
    assert found["average"].accuracy.value == pytest.approx(
        100 * np.mean([trace.answer == "1" for trace in traces])
    )


def test_a_questions_gold_answer_never_reaches_its_own_vote():
    traces = noisy_pools(100, lambda is_right, author: 0.4 + 0.05 * is_right)
    changed = [replace(t, gold="2") if question_fold(t.question) == 0 else t for t in traces]
    before, after = (
        [found.answer for found in vote(t) if question_fold(found.question) == 0] for t in (traces, changed)
    )
    assert before == after
    assert vote(traces).accuracy["probe-guided"].gain.low > 0


def test_a_fold_gets_the_tau_and_the_author_weights_of_the_other_folds():
    """The best-scored sample is right in fold 0 alone, which is larger than all the others together."""
    questions = [f"Question {number}" for number in range(200)]
    inside = [question for question in questions if question_fold(question) == 0]
    outside = [question for question in questions if question not in inside][: len(inside) // 2]
    traces = [
        sample(question, answer, score, "1" if question in inside else "2", model=answer)
        for question in inside + outside
        for answer, score in (("1", 0.9), ("2", 0.1), ("2", 0.1))
    ]
    assert vote(traces).accuracy["probe-guided"].accuracy.value == 0
    ballots = Ballots(Samples(enumerate(traces), VoteConfig(author=("model",))))
    first_pool = np.sort(np.exp(author_scores(ballots)[:3]))
    assert first_pool[0] == pytest.approx(1 / (len(outside) + 2))


def test_best_of_k_takes_the_highest_score_and_the_last_reward():
    pool = [("1", 0.9, [9, 0]), ("2", 0.5, [0, 3]), ("3", 0.1, [0, 1]), ("3", 0.1, [0, 1])]
    for gold, right in (("1", "best of k"), ("2", "best of k by reward"), ("3", "majority")):
        found = vote([sample("Q", a, score, gold, stars=stars) for a, score, stars in pool], reward="stars")
        names = ("best of k", "best of k by reward", "majority")
        assert [name for name in names if found.accuracy[name].accuracy.value] == [right]


@pytest.mark.draws
def test_the_command_outvotes_a_majority_that_slips(probed, tmp_path, cli):
    pairs = zip(tiny.sums(30, 3, wrong_share=0), tiny.sums(30, 3, wrong_share=1), strict=True)
    rows = [
        {"question": right.question, "gold": right.gold, "samples": [wrong.text, right.text, wrong.text]}
        for right, wrong in pairs
    ]
    (path := tmp_path / "pools.jsonl").write_text("\n".join(map(json.dumps, rows)))
    status, out, _ = cli("vote", path, "-m", probed, "-o", tmp_path / "out")
    found = ssae.Voting.load(tmp_path / "out")
    assert (status, found.accuracy["majority"].accuracy.value) == (0, 0)
    assert found.accuracy["probe-guided"].accuracy.value > 80
    assert "is better than the majority" in out
    assert (tmp_path / "out/accuracy.svg").exists()
    line = cli("vote", path, "-m", probed, "--limit", 3, "--json")[1]
    assert list(line) == ["question", "answer", "majority_answer", "gold", "correct", "majority_correct"]
    for flags, message in ((["--author", "who"], "no sample has"), (["--samples", 2], "--llm")):
        assert message in cli("vote", path, *flags)[2]


def test_a_step_with_no_text_counts_in_no_vote(probed):
    def solution(answer, *texts):
        return ssae.Trace(
            "", "Ana has 3 bags of 4 pens. How many pens?", tuple(map(ssae.Step, texts)), answer=answer
        )

    right, wrong = "She has 3 * 4 = 12 pens.", "She has 3 * 4 = 13 pens."
    traces = [solution("12", right), *[solution("13", wrong, "")] * 2, *[solution("14", " ")] * 3]
    (found,) = ssae.vote(traces, probed, aggregate="last", tau=4)
    assert (found.answer, found.majority_answer) == ("12", "13")


def test_votes_whose_plot_could_not_be_written_are_unfinished(tmp_path):
    with (
        patch("ssae.checking.voting.vote.save_figure", side_effect=OSError("No space")),
        pytest.raises(OSError),
    ):
        ssae.vote([sample("Q", "1", gold="1")], out=tmp_path)
    assert not (tmp_path / "voting.json").exists()


def test_samples_that_were_cut_off_are_counted_and_the_count_is_stored(tmp_path):
    ssae.vote([sample("Q", "1"), replace(sample("Q", None), cut_off=True)], out=tmp_path)
    stored = {
        "format": "ssae-voting",
        "format_version": 3,
        "model": None,
        "scored": 0,
        "accuracy": None,
        "cut_off": 1,
    }
    assert json.loads((tmp_path / "voting.json").read_text()).items() >= stored.items()
    (tmp_path / "voting.json").write_text(
        json.dumps(stored | {"format_version": 2, "settings": {}, "ssae_version": "", "votes": []})
    )
    assert ssae.Voting.load(tmp_path).cut_off == 1


def test_steps_merge_by_answer_then_result_then_words():
    steps = [
        "3 * 4 = 12 pens",
        "So 4 + 8 = 12.",
        "3 + 4 = 7",
        "Count them.",
        "count them",
        "The answer is 12.",
    ]
    groups = merged(steps)
    assert [groups.index(group) for group in groups] == [0, 0, 2, 3, 3, 5]
    assert elect(steps[:3], np.log([0.3, 0.4, 0.6]), 1) == steps[1]
    assert elect(steps[:3], np.log([0.3, 0.4, 0.6]), 4) == steps[2]


def test_voting_step_by_step_goes_on_from_the_winner(probed, server):
    def answer(body):
        last = body["prompt"].rpartition("\nAnswer:")[2]
        if not last:
            return server.says(
                " She has 3 * 4 = 13 pens.", " That is 3 * 4 = 13.", " She has 3 * 4 = 12 pens."
            )
        return server.says(
            *[f"The answer is {12 if '12' in last else 13}." if last.endswith("\n\n") else ""] * 3
        )

    server.answer = answer
    question = ssae.Trace("", "Ana has 3 bags of 4 pens. How many pens?", (), gold="12")
    (found,) = ssae.vote(
        [question], probed, llm="mock", llm_url=server.url, llm_style="plain", samples=3, tau=4
    )
    assert (found.answer, found.majority_answer, found.correct) == ("12", "13", True)
    assert found.steps == ("She has 3 * 4 = 12 pens.", "The answer is 12.")
    assert len(server.bodies) == 5


@pytest.mark.parametrize(
    ("votes_by", "unlike", "tau", "answer", "note"),
    [
        ("concerns", None, None, "2", None),
        (None, None, None, "1", "not known to prefer right answers"),
        ("concerns", "It is source code.", None, "1", "to the majority: 1."),
        (None, "It is source code.", 0.8, "2", None),
    ],
)
def test_voting_step_by_step_falls_back_to_the_majority_and_says_so(
    server, caplog, votes_by, unlike, tau, answer, note
):
    class StepScorer(Scorer):
        def __call__(self, traces):
            return np.log([0.9 if "2" in trace.steps[-1].text else 0.1 for trace in traces]).astype(SCORES)

    scorer = StepScorer(votes_by)
    scorer.checker.unfamiliar = lambda trace: unlike
    lines = [" The answer is 1.", " So the answer is 1.", " The answer is 2."]
    server.answer = lambda body: server.says(*(lines if body["prompt"].endswith("Answer:") else [""] * 3))
    with patch("ssae.checking.voting.vote.Scorer", return_value=scorer):
        found = ssae.vote(
            [ssae.Trace("", "Q", ())], llm="mock", llm_url=server.url, llm_style="plain", samples=3, tau=tau
        )
    assert (found.votes[0].answer, found.votes[0].majority_answer) == (answer, "1")
    assert [note in one and one in caplog.text for one in found.notes] == [True] * bool(note)
