import numpy as np
import pytest
import torch
from scipy import optimize, special
from sklearn import metrics

from ssae.checking.checker.evidence import Evidence
from ssae.checking.checker.first_errors import (
    NONE,
    SOMEWHERE,
    best_threshold,
    labelled_error,
    score_errors,
    suspect,
)
from ssae.checking.probes import fitting as probes
from ssae.checking.probes.splits import Partition
from ssae.checking.probes.targets import FirstToken, Verdict


def test_no_question_is_on_two_sides_and_each_step_is_scored_once():
    questions = np.random.default_rng(0).integers(2**64, size=80, dtype=np.uint64).repeat(3)
    is_scored, is_labelled = np.arange(240) < 150, np.arange(240) % 3 > 0
    for may_train, count in ((np.ones(240, bool), 5), (~is_scored, 1)):
        splits = list(Partition(questions, may_train, is_scored).splits(is_labelled))
        assert len(splits) == count
        assert sorted(np.concatenate([split.scored for split in splits])) == list(
            np.flatnonzero(is_scored & is_labelled)
        )
        for split in splits:
            sides = [set(questions[rows]) for rows in split]
            assert all(sides)
            assert len(set.union(*sides)) == sum(map(len, sides))


def test_first_token_probabilities_sum_to_one_over_the_whole_vocabulary():
    values = np.array([3, 3, 3, 4, 4, 5, 6, *range(20)], float)
    task = FirstToken("", "", values, lambda rows: np.arange(20) / 190).task(np.arange(7))
    probabilities = np.exp(
        task.predictions(torch.tensor([[0.3, -1, 2]]).expand(20, -1), np.arange(7, 27))[:, 0]
    )
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities.min() > 0


def test_the_mlp_learns_what_the_linear_probe_cannot():
    inputs = np.random.default_rng(0).normal(size=(400, 2))
    truth, rows = (inputs.prod(1) > 0).astype(float), np.split(np.arange(400), [120, 160])
    task, values = Verdict("", "", truth).task(rows[0]), probes.standardised(inputs, rows[0])
    linear, mlp = (
        probes.fit(kind, values, task, *rows[:2], 0)(values[rows[2]])[:, 0] for kind in ("linear", "mlp")
    )
    assert metrics.roc_auc_score(truth[rows[2]], linear) < 0.65
    assert metrics.roc_auc_score(truth[rows[2]], mlp) > 0.95


def test_the_suspect_is_the_likeliest_first_wrong_step_not_the_lowest_score():
    step, odds, share = suspect(special.logit([0.9, 0.4, 0.3]))
    assert (step, np.exp(odds)) == (1, pytest.approx(0.9 * 0.6 / (0.9 * 0.4 * 0.3)))
    assert share == pytest.approx(0.9 * 0.6 / (1 - 0.9 * 0.4 * 0.3))


def test_f1_is_the_harmonic_mean_and_leaves_out_unlabelled_traces():
    labels = ([1, 0, np.nan], [0], [1, 1], [1], [1], [1], [1, np.nan])
    truths = np.array([labelled_error(np.array(steps)) for steps in labels])
    found = score_errors(np.array([1, NONE, NONE, NONE, NONE, 0, 0]), truths, np.arange(7))
    assert (found.wrong_accuracy, found.right_accuracy, found.f1.value) == pytest.approx((50, 75, 60))
    suspects = [(0, odds, 0.5) for odds in (5, 6, 0, 1)]
    for wrong in (0, SOMEWHERE):
        assert 1 < best_threshold(suspects, np.array([wrong, wrong, NONE, NONE])) < 5


def test_a_wrong_answer_blames_some_step_unless_one_is_known():
    labels = np.array([1, 0, np.nan, np.nan, np.nan, np.nan, np.nan])
    by_answer = np.array([1, 1, 1, 0, 0, 1, 1.0])
    evidence = Evidence.of({"answer": by_answer, "data": labels}, np.array([3, 2, 2]))
    assert evidence.is_known.tolist() == [True, True, False, True, True, True, True]
    known, logits = evidence[evidence.is_known], special.logit([0.9, 0.2, 0.7, 0.6, 0.8, 0.5])
    assert np.exp(-known.loss(logits)[0]) == pytest.approx(0.9 * 0.8 * (1 - 0.7 * 0.6) * 0.8 * 0.5)
    assert optimize.check_grad(lambda x: known.loss(x)[0], lambda x: known.loss(x)[1], logits) < 1e-5
