import json
from dataclasses import asdict
from xml.etree import ElementTree

import numpy as np
import pytest

import ssae
import stores

CHECKPOINTS = [0, 100, 200, 400, 800]


def training_run(random, model, checks, doubts=(0.2,) * 5, lengths=(12,) * 5, questions=30):
    """Each question has a habit of checking of its own. "set up" has the same rate throughout."""
    habits = random.uniform(0.5, 1.5, questions)
    for checkpoint, check, doubt, length in zip(CHECKPOINTS, checks, doubts, lengths, strict=True):
        for question, habit in enumerate(habits):
            shares = [0.2, 0.8 - check * habit, check * habit]
            moves = random.choice(stores.MOVES, 1 + random.poisson(length), p=shares)
            lines = [f"{move}: A step{'?' * (random.random() < doubt)}" for move in moves]
            metadata = {"checkpoint": checkpoint, "model": model}
            yield stores.trace(f"q{question}", lines, correct=random.random() < 0.6, metadata=metadata)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    random = np.random.default_rng(0)
    checks, doubts = [0.05, 0.3, 0.35, 0.35, 0.35], [0.1, 0.3, 0.45, 0.3, 0.1]
    learning = training_run(random, "learning", checks, doubts, lengths=[8, 12, 16, 20, 24])
    return stores.write(tmp_path_factory.mktemp("run"), [*learning, *training_run(random, "flat", [0.2] * 5)])


@pytest.mark.parametrize("by", [["checkpoint", "model"], ["model", "checkpoint"]])
def test_what_changes_in_each_series_is_named_with_its_shape(store, by):
    found = ssae.stats(store, by=by)
    assert {(trend.series, trend.name): trend.change for trend in found.trends if trend.change} == {
        ("learning", "check"): "rises",
        ("learning", "work"): "falls",
        ("learning", "doubt"): "is higher in the middle",
        ("learning", "tokens of thinking"): "rises",
    }
    assert (found.along, len(found.traces)) == ("checkpoint", 10)
    assert found.traces[0].fields == {"checkpoint": "0", "model": "flat"}
    json.dumps(asdict(found), allow_nan=False)


def test_a_curve_shows_the_shares_of_each_group(store):
    found = ssae.stats(store, by="checkpoint")
    curve = [point for point in found.curves if point.name == "check"]
    shares = [row.steps for row in found.shares if (row.part, row.name) == ("thinking", "check")]
    assert [point.at for point in curve] == CHECKPOINTS
    for point, share in zip(curve, shares, strict=True):
        assert asdict(point.estimate) == pytest.approx(asdict(share))
    assert not ssae.stats(store, by="model").curves


def test_traces_that_only_grow_longer_show_no_trend_in_a_rate(tmp_path):
    for seed in range(5):
        run = training_run(
            np.random.default_rng(seed), "m", [0.1] * 5, lengths=[2, 4, 8, 16, 64], questions=15
        )
        trends = ssae.stats(stores.write(tmp_path / str(seed), list(run)), by="checkpoint").trends
        assert [trend.name for trend in trends if trend.change] == ["tokens of thinking"]


def test_the_command_prints_and_draws_the_trends(store, cli, tmp_path):
    status, out, _ = cli("stats", store, "--by", "checkpoint", "model", "--plot", tmp_path / "trends.svg")
    assert status == 0
    assert "Trends along checkpoint, learning" in out
    assert "learning rises" in (tmp_path / "trends.svg").read_text(encoding="utf-8")
    assert "one field or two" in cli("stats", store, "--by", "checkpoint", "model", "correct")[2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("by", [["name"], ["n", "name"]])
def test_control_characters_in_a_name_reach_neither_the_terminal_nor_a_plot(cli, tmp_path, by):
    names = ["a\x1b[2J\x07\t$x^$", "b\nforged\x00\uffff"]
    traces = [
        stores.trace(f"q{n}", ["work: A"], metadata={"name": names[n % 2], "n": n % 3}) for n in range(12)
    ]
    store = stores.write(tmp_path / "store", traces)
    printed = [
        cli("stats", store, "--by", *by, "--plot", tmp_path / "a.svg"),
        cli("compare", store, "--by", "name"),
    ]
    for status, out, err in printed:
        assert status == 0
        assert not any(text in out + err for text in ("\x1b", "\x07", "\x00", "\nforged"))
    ElementTree.parse(tmp_path / "a.svg")
