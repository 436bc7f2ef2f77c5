import numpy as np
import pytest

from ssae import auditing
from ssae.auditing import AuditSample
from ssae.store.audits import sampling_sizes

QUESTIONS, STEPS = 100, 40


def audited(random, rate, separation, labels=200):
    """Steps whose true rate is `rate` and varies by question, a classifier's verdicts, and an audit."""
    question = np.repeat(range(QUESTIONS), STEPS)
    truth = random.random(len(question)) < random.beta(2, 2 / rate - 2, QUESTIONS)[question]
    logits = separation * (random.normal(size=len(truth)) + separation * (truth - 0.5)) + np.log(rate)
    inclusion = (labels * sampling_sizes(1 / (1 + np.exp(-logits)))).clip(max=1)
    rows = np.flatnonzero(random.random(len(truth)) < inclusion)
    flagged = logits > 0
    sample = AuditSample(question[rows], flagged[rows], truth[rows], inclusion[rows], np.ones(len(rows)))
    return truth, flagged, rows, sample


def corrected(flagged, sample):
    return auditing.corrected_rate(flagged.reshape(-1, STEPS).sum(1), np.full(QUESTIONS, STEPS), sample)


def covers(estimate, value):
    return estimate is None or estimate.low <= value <= estimate.high


@pytest.mark.parametrize(("rate", "separation"), [(0.01, 2.5), (0.03, 1), (0.3, 2)])
def test_intervals_cover_the_true_rate_precision_and_recall(rate, separation):
    random, covered, values = np.random.default_rng(0), [], []
    for _ in range(200):
        truth, flagged, rows, sample = audited(random, rate, separation)
        precision, recall = auditing.accuracy(flagged, rows, sample.label, sample.inclusion)
        found, hits = corrected(flagged, sample), (truth & flagged).sum()
        values.append(found.value)
        scores = covers(precision, hits / max(flagged.sum(), 1)), covers(recall, hits / truth.sum())
        covered.append([covers(found, rate), *scores])
    assert np.mean(covered, 0).min() >= 0.91
    assert np.mean(values) == pytest.approx(rate, rel=0.1)


def test_a_good_classifier_narrows_the_interval():
    found = [corrected(*audited(np.random.default_rng(1), 0.3, separation)[1::2]) for separation in (0.1, 4)]
    blind, good = (one.high - one.low for one in found)
    assert good < 0.75 * blind


def test_an_audit_that_meets_no_miss_does_not_rule_misses_out():
    flagged, rows = np.arange(QUESTIONS * STEPS) % 100 == 0, np.arange(0, QUESTIONS * STEPS, 20)
    _, recall = auditing.accuracy(flagged, rows, flagged[rows], np.where(flagged[rows], 1, 0.04))
    assert (recall.value, recall.high) == (1, 1) and recall.low < 0.6


@pytest.mark.parametrize("label", [False, True])
def test_a_rate_stays_within_0_and_1_when_the_classifier_is_always_wrong(label):
    flagged, rows = np.full(QUESTIONS * STEPS, not label), np.arange(50)
    sample = AuditSample(rows, flagged[rows], np.full(50, label), np.full(50, 0.001), np.ones(50))
    found = corrected(flagged, sample)
    assert found.value == pytest.approx(float(label)) and 0 <= found.low < found.high <= 1
