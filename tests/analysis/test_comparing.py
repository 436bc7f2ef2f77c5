import numpy as np
import pytest
from scipy import sparse

import ssae
import stores
from ssae.analysis.differences import Counts, differences


def made(random, question, length, checks, side):
    moves = random.choice(stores.MOVES, length, p=[0.9 - checks, 0.1, checks])
    lines = [f"{move}: {move} by {side}{' pens' * (move == 'check')}" for move in moves]
    return stores.trace(f"q{question}", lines, metadata={"side": side})


def compared(folder, traces, **settings):
    return ssae.compare(stores.write(folder, traces), by="side", **settings)


def checks(comparison):
    return next(row for row in comparison.moves if row.label == "check")


def test_a_planted_move_is_reported_with_examples_and_behaviours_come_before_content(tmp_path, cli):
    random = np.random.default_rng(0)
    traces = [made(random, n // 2, 20, [0.5, 0.2][n % 2], "ab"[n % 2]) for n in range(60)]
    comparison = compared(tmp_path, traces)
    row = checks(comparison)
    assert row.significant and row.paired.survives and row.length_matched.survives
    assert row.paired.difference == pytest.approx(row.difference)
    assert [step.text for step in row.examples_a + row.examples_b] == ["check by a pens"] * 2 + [
        "check by b pens"
    ] * 2
    assert [row.group for row in comparison.differences[: comparison.discoveries]] == ["behaviour"] * 2 + [
        "content"
    ]
    assert (comparison.shared_questions, comparison.to_pandas()["group"][0]) == (30, "move")
    out = cli("compare", tmp_path, "--by", "side")[1]
    assert (
        out.index("Moves and marks")
        < out.index("check by b")
        < out.index("Behaviour f")
        < out.index("Content f")
    )


def test_a_difference_that_only_length_or_the_questions_make_does_not_survive(tmp_path):
    random, traces = np.random.default_rng(0), []
    for n in range(150):
        is_long, sides = n % 2, "ab" if n < 30 else "ba"[n % 2]
        traces += [made(random, n, [8, 40][is_long], [0.1, 0.6][is_long], side) for side in sides]
    row = checks(compared(tmp_path, traces))
    assert row.significant and row.difference > 0.15
    for matched in (row.paired, row.length_matched):
        assert not matched.survives
        assert abs(matched.difference) < 0.06


def test_random_halves_show_nothing(tmp_path):
    for seed in range(5):
        random = np.random.default_rng(seed)
        sides, rates = random.choice(["a", "b"], 40).tolist(), random.uniform(0.05, 0.8, 40)
        traces = [made(random, n // 3, 15, rates[n // 3], sides[n // 3]) for n in range(120)]
        assert not compared(tmp_path / str(seed), traces).to_pandas()["significant"].any()


def test_the_write_up_and_other_traces_can_be_left_out(tmp_path):
    lines = {"a": ["check: A", "---", "work: B", "work: C"], "b": ["check: A", "---"]}
    traces = [
        stores.trace(f"q{n}", lines[side], metadata={"side": side, "n": n})
        for n in range(20)
        for side in "ab"
    ]
    assert checks(compared(tmp_path, traces)).significant
    thinking = ssae.compare(tmp_path, by="side", thinking_only=True, where="n<15")
    assert (thinking.a.steps, checks(thinking).difference) == (15, 0)


def test_a_terse_model_and_a_thinking_one_with_the_same_rates_show_no_discovery():
    lengths = np.repeat([8, 100], 40)
    for seed in range(10):
        events = sparse.csr_array(np.random.default_rng(seed).binomial(lengths[:, None], 0.1, (80, 70)))
        found = differences(Counts(events, lengths, np.arange(80), lengths == 8), 0.05)
        assert not any(row.significant for row in found)
