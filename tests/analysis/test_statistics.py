import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

import ssae
import stores
import tiny
from ssae.store import encoder
from ssae.traces import Message

SOLVED = [
    "set up: Ana has 3 boxes",
    "work: 3 * 4 = 12",
    "check: Wait, right?",
    "check: Yes",
    "---",
    "work: It is 12",
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    traces = [
        stores.trace("q1", SOLVED, answer="12", correct=True, metadata={"step": 1000}),
        stores.trace("q2", ["check: One", "work: Two"], correct=False, metadata={"step": 500}),
        stores.trace("q3", ["set up: A", "work: B", "---"], cut_off=True, metadata={"step": 500}),
        stores.trace("q4", ["check: Again?"] * 50 + ["---"], cut_off=True, loops=True),
    ]
    return stores.write(tmp_path_factory.mktemp("store"), traces)


def test_thinking_write_up_cut_off_and_looping_traces_are_counted_apart(store):
    found = ssae.stats(store)
    shares = {(row.part, row.name): row for row in found.shares if row.count}
    assert {key: row.count for key, row in shares.items() if "answer" not in key[0]} == {
        **{("thinking", "set up"): 1, ("thinking", "work"): 2, ("thinking", "check"): 3},
        **{("thinking", "doubt"): 1, ("write-up", "work"): 1, ("cut off", "set up"): 1},
        **{("cut off", "work"): 1, ("looping", "check"): 50, ("looping", "doubt"): 50},
    }
    work = shares["thinking", "work"]
    assert (work.steps.value, work.tokens.value, work.place.value) == (2 / 6, 6 / 14, (3 / 8 + 3 / 4) / 2)
    (counts,) = found.traces
    assert (counts.cut_off, counts.looping, counts.unmarked) == (2, 1, 1)
    assert (counts.correct.value, counts.thinking_tokens.value, counts.write_up_tokens.value) == (0.5, 7, 1.5)
    assert {(row.tenth, row.name) for row in found.timing if row.steps.value and row.tenth < 3} == {
        (1, "set up"),
        (2, "check"),
    }


def test_transitions_and_runs_stay_within_the_thinking_of_one_trace(store):
    found = ssae.stats(store)
    assert {(row.move, row.next): (row.count, row.share.value) for row in found.transitions if row.count} == {
        ("set up", "work"): (2, 1),
        ("work", "check"): (1, 1),
        ("check", "check"): (1, 0.5),
        ("check", "work"): (1, 0.5),
    }
    assert [(row.moves, row.count) for row in found.runs] == [(("set up", "work", "check"), 1)]


def test_the_steps_before_calls_and_after_results_are_counted_and_calls_have_no_share(tmp_path):
    run = stores.trace("q", ["set up: A", "work: f()", "check: B", "work: C", "work: g()", "work: D"])
    result, user = (Message("tool", "7"),), (Message("user", "Go on."),)
    changes = [
        {"thinking": True},
        {"kind": "call"},
        {"turn": 1, "context": result},
        {"turn": 1},
        {"turn": 2, "context": user, "kind": "call"},
        {"turn": 3, "context": result + user},
    ]
    steps = tuple(replace(step, **change) for step, change in zip(run.steps, changes, strict=True))
    found = ssae.stats(stores.write(tmp_path, [replace(run, steps=steps)]))
    assert {(row.part, row.name): row.count for row in found.shares if row.count} == {
        **{("thinking", "set up"): 1, ("thinking", "check"): 1, ("thinking", "work"): 2},
        **{("before a call", "set up"): 1, ("after the user", "work"): 1},
        **{("after a result", "check"): 1, ("after a result", "work"): 1},
    }
    assert (found.traces[0].steps, found.traces[0].calls.value) == (4, 2)


def test_the_thinking_after_the_first_answer_is_measured(store):
    (row,) = ssae.stats(store).answers
    assert (row.traces, row.found, row.steps_after.value, row.tokens_after.value) == (2, 1, 2, 3)
    assert (row.place.value, row.share_after.value) == (0.75, 0.25)


def test_groups_stand_in_the_order_of_their_numbers_and_can_be_filtered(store, cli, tmp_path):
    found = ssae.stats(store, by="step")
    assert [(row.group, row.traces) for row in found.traces] == [("500", 2), ("1000", 1), ("no step", 1)]
    assert list(found.to_pandas("traces")["cut_off_share.value"]) == [0.5, 0, 1]
    json.dumps(asdict(found), allow_nan=False)
    assert ssae.stats(store, where="step>600").shares[0].count == 1
    status, out, _ = cli("stats", store, "--by", "step", "--plot", tmp_path / "plot.svg")
    assert status == 0
    assert "set up > work > check" in out
    assert "<svg" in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_more_traces_of_the_same_questions_do_not_narrow_an_interval(tmp_path):
    traces = [stores.trace(f"q{n}", [f"{stores.MOVES[n % 2]}: Step"] * 3) for n in range(12)]
    once, often = (ssae.stats(stores.write(tmp_path / str(n), traces * n)).shares[0].steps for n in (1, 20))
    assert once == often
    assert once.low < 0.3 < 0.7 < once.high


def test_a_store_is_counted_and_searched_without_torch(store):
    program = (
        "import sys, ssae; ssae.stats(sys.argv[1]); ssae.find(sys.argv[1], move='work');"
        "assert not {'torch', 'transformers', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, str(store)], check=True)


def test_files_are_encoded_once_for_all_three_commands(with_head, monkeypatch):
    traces = tiny.TRACES[:12]
    first = ssae.stats(traces, with_head)
    monkeypatch.setattr(encoder, "model_rows", lambda *_: pytest.fail("It was encoded again."))
    assert ssae.stats(traces, with_head) == first
    assert len(ssae.find(traces, with_head, move=first.moves)) == first.traces[0].steps
    assert ssae.compare(traces, with_head, by="correct").moves


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "modle"], "no trace has that field"),
        (["--where", "step"], "Write FIELD=VALUE"),
        (["--where", "step=7"], "step has the values 500 (2), 1000 (1)"),
        (["--where", "step<soon"], "needs a number"),
        (["--where", "step=1000", "--where", "cut_off=True"], "at once"),
        (["--plot", "plot.txt"], "must end in"),
    ],
)
def test_a_bad_flag_is_named(store, cli, flags, message):
    status, _, err = cli("stats", store, *flags)
    assert status == 2
    assert message in err
