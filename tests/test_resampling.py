import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

from ssae import resampling


def test_weighted_metrics_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    truth, scores, counts = (
        random.integers(2, size=60),
        random.integers(5, size=60),
        random.integers(3, size=(1, 60)),
    )
    expected = metrics.roc_auc_score(truth, scores, sample_weight=counts[0])
    assert resampling.auroc(truth, scores)(counts) == pytest.approx([expected])
    expected = metrics.balanced_accuracy_score(truth, scores > 2, sample_weight=counts[0])
    assert resampling.balanced_accuracy(truth, scores > 2)(counts) == pytest.approx([expected])


def test_copies_of_a_questions_steps_do_not_narrow_the_interval():
    values, questions = np.random.default_rng(0).normal(size=100), np.arange(100)
    once, tenfold = (
        resampling.estimate(resampling.bootstrap(questions.repeat(n), resampling.mean(values.repeat(n))))
        for n in (1, 10)
    )
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


def test_metrics_share_their_draws_whatever_the_size_of_a_batch(monkeypatch):
    questions, values = np.arange(60) // 2, np.random.default_rng(0).normal(size=60)
    both = resampling.bootstrap_each(questions, {0: resampling.mean(values), 1: resampling.mean(values + 1)})
    assert both[1] - both[0] == pytest.approx(np.ones(1 + resampling.DRAWS))
    monkeypatch.setattr(resampling, "_MOST_CELLS_AT_ONCE", 7 * 60)
    assert resampling.bootstrap(questions, resampling.mean(values)) == pytest.approx(both[0])


def test_the_draws_of_many_questions_are_not_all_held_at_once():
    questions = np.arange(10_000)
    tracemalloc.start()
    resampling.bootstrap(questions, resampling.mean(questions % 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * resampling.DRAWS * len(questions)


@pytest.mark.parametrize("rows_in_turn", [1, 4], ids=["sets within questions", "sets of whole questions"])
def test_the_permutation_test_finds_a_planted_difference_and_no_other(rows_in_turn):
    random, questions = np.random.default_rng(0), np.arange(320) // 4
    in_first = np.arange(320) // rows_in_turn % 2 == 0
    events = random.binomial(10, random.beta(2, 4, (80, 40))[questions])
    events[in_first, 0] += 3
    rates = resampling.rates(sparse.csr_array(events), np.full(320, 13))
    p = resampling.permutation_p_values(questions * 7, in_first, lambda first: rates(first) - rates(~first))
    assert np.flatnonzero(resampling.q_values(p) <= 0.05).tolist() == [0]
    assert 0.35 < p[1:].mean() < 0.65
