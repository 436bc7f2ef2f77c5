import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics

from ssae import resampling
from ssae.resampling import estimate, jackknife


def design(lengths_a, lengths_b, questions=None):
    lengths = np.array([*lengths_a, *lengths_b])
    questions = np.arange(len(lengths)) if questions is None else np.asarray(questions)
    return questions, lengths, np.arange(len(lengths)) < len(lengths_a)


DESIGNS = {
    "alike": design([30] * 40, [30] * 40),
    "unequal lengths": design([8] * 40, [100] * 40),
    "unequal sizes": design([30] * 5, [30] * 200),
    "few and long": design([200] * 6, [10] * 100),
    "few questions": design([40] * 4, [40] * 4),
    "one giant trace": design([5000] + [20] * 39, [20] * 40),
    "paired": design([30] * 40, [30] * 40, np.arange(80) % 40),
    "paired, unequal lengths": design([8] * 40, [100] * 40, np.arange(80) % 40),
    "paired, few questions": design([30] * 40, [30] * 40, np.arange(80) % 5),
    "partly paired": design([10] * 30, [60] * 90, np.arange(120) % 50),
}


def made_up(random, questions, lengths, in_a, rates, habit):
    """[traces, kinds]: counts of events whose expected `rates` are [traces, kinds]."""
    lengths, shape = lengths[:, None], (questions.max() + 1, rates.shape[1])
    if habit == "by question":
        rates = rates * random.uniform(0, 2, shape)[questions]
    if habit == "by trace":
        rates = random.beta(5 * rates, 5 * (1 - rates))
    if habit == "by trace in the first set":
        rates = np.where(in_a[:, None], rates * random.uniform(0, 2, rates.shape), rates)
    if habit == "by topic":
        rates = 0.8 * (random.random(shape)[questions] < rates / 0.8)
    if habit == "in bursts":
        return 4 * random.binomial(lengths // 4, rates * lengths / (lengths // 4 * 4))
    return random.binomial(lengths, rates)


HABITS = ["steadily", "by question", "by trace", "by topic", "in bursts", "by trace in the first set"]


def compared(name, habit, rates, lift=1.0, seed=0):
    questions, lengths, in_a = DESIGNS[name]
    rates = np.outer(np.where(in_a, lift, 1), rates)
    events = made_up(np.random.default_rng(seed), questions, lengths, in_a, rates, habit)
    return resampling.rate_differences(questions, sparse.csr_array(events), lengths, in_a, ~in_a)


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("name", DESIGNS)
def test_sets_that_do_not_differ_are_told_apart_no_more_often_than_stated(name, habit):
    found = compared(name, habit, np.geomspace(0.003, 0.4, 3000))
    assert np.mean(found.p <= 0.05) <= 0.06
    assert np.mean(found.p <= 0.001) <= 0.003  # Three standard errors above the stated rate.
    assert np.mean((found.low > 0) | (found.high < 0)) <= 0.06
    assert not (resampling.q_values(found.p) <= 0.05).any()


@pytest.mark.parametrize(
    ("name", "habit"),
    [("alike", "steadily"), ("unequal lengths", "steadily"), ("paired", "by question")],
)
def test_a_doubled_rate_is_found_and_its_interval_holds_the_truth(name, habit):
    found = compared(name, habit, np.full(500, 0.1), lift=2)
    assert np.mean(found.p <= 0.001) > 0.75
    assert np.mean((found.low <= 0.1) & (found.high >= 0.1)) >= 0.93
    assert (found.low[found.p <= 0.05] > 0).all()


@pytest.mark.parametrize("samples", [1, 30])
def test_a_difference_that_rests_on_one_question_is_not_significant(samples):
    questions = np.tile(np.arange(50).repeat(samples), 2)
    in_a = np.arange(len(questions)) < len(questions) / 2
    events = sparse.csr_array(100.0 * (in_a & (questions == 0))[:, None])
    found = resampling.rate_differences(questions, events, np.full(len(questions), 100), in_a, ~in_a)
    assert found.p[0] > 0.3
    assert found.low[0] < 0


def accuracy(random, n):
    return jackknife(np.arange(n), resampling.mean(random.random(n) < 0.93)), 0.93


def accuracy_on_few_of_many(random, n):
    return jackknife(np.arange(100), resampling.mean(random.random(100) < 0.8, np.arange(100) < n)), 0.8


def rate_with_a_giant_trace(random, n):
    steps = np.array([3000] + [20] * (n - 1))
    return jackknife(np.arange(n), resampling.rate(random.binomial(steps, random.beta(2, 8, n)), steps)), 0.2


def rate_of_unequal_traces(random, n):
    steps = np.ceil(random.lognormal(3, 1, n)).astype(int)
    return resampling.ratio(random.binomial(steps, random.beta(1, 9, n)), steps, is_share=True), 0.1


def skewed_mean(random, n):
    return jackknife(np.arange(n), resampling.mean(random.lognormal(0, 0.8, n))), np.exp(0.32)


def paired_gain(random, n):
    right = random.random(n) < 0.7
    swayed = np.where(random.random(n) < 0.2, random.random(n) < 0.7, right)
    one, other = (jackknife(np.arange(n), resampling.mean(hits)) for hits in (right, swayed))
    return 100 * (one - other), 0


def area_under_the_curve(random, n):
    truth = np.arange(2 * n) % 4 == 0
    scores = random.normal(size=n).repeat(2) * 0.6 + random.normal(size=2 * n) * 0.8 + 1.5 * truth
    return jackknife(np.arange(n).repeat(2), resampling.auroc(truth, scores)), stats.norm.cdf(1.5 / 2**0.5)


FIGURES = [
    accuracy,
    accuracy_on_few_of_many,
    rate_with_a_giant_trace,
    rate_of_unequal_traces,
    skewed_mean,
    paired_gain,
    area_under_the_curve,
]


def coverage(made, questions, runs):
    random = np.random.default_rng(0)
    found = [(estimate(figure), truth) for figure, truth in (made(random, questions) for _ in range(runs))]
    return np.mean([interval.low <= truth <= interval.high for interval, truth in found])


@pytest.mark.parametrize(("questions", "least"), [(6, 0.9), (40, 0.93)])
@pytest.mark.parametrize("made", FIGURES)
def test_an_interval_holds_the_truth_as_often_as_stated(made, questions, least):
    assert coverage(made, questions, 300) >= least


def test_copies_of_a_questions_steps_do_not_narrow_the_interval():
    values, questions = np.random.default_rng(0).normal(size=100), np.arange(100)
    once, tenfold = (
        estimate(jackknife(questions.repeat(n), resampling.mean(values.repeat(n)))) for n in (1, 10)
    )
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize(("wins", "is_shown"), [(0, False), (1, False), (4, False), (7, True)])
def test_a_gain_needs_several_questions(wins, is_shown):
    questions = np.arange(100)
    before, after = (jackknife(questions, resampling.mean(questions < 60 + more)) for more in (0, wins))
    assert (estimate(after - before).low > 0) == (resampling.p_value(after - before) <= 0.05) == is_shown
    assert estimate(after - before).high > wins / 100
    assert estimate(before - before) == resampling.Estimate(0, 0, 0)


def test_one_question_says_nothing_of_others():
    assert estimate(jackknife(np.zeros(9), resampling.mean(np.ones(9, bool)))) == resampling.Estimate(1, 0, 1)


def test_weighted_metrics_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    truth, scores = random.integers(2, size=60), random.integers(5, size=60)
    counts = random.integers(3, size=(1, 60))
    expected = metrics.roc_auc_score(truth, scores, sample_weight=counts[0])
    assert resampling.auroc(truth, scores).of(counts) == pytest.approx([expected])
    expected = metrics.balanced_accuracy_score(truth, scores > 2, sample_weight=counts[0])
    assert resampling.balanced_accuracy(truth, scores > 2).of(counts) == pytest.approx([expected])


def test_many_questions_are_left_out_in_blocks_and_in_little_memory():
    values = np.random.default_rng(0).normal(size=10_000)
    tracemalloc.start()
    found = estimate(jackknife(np.arange(10_000), resampling.mean(values)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
    assert found.high - found.low == pytest.approx(2 * 1.96 / 100, rel=0.15)
