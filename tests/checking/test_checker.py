"""The checker's folds and threshold, on made-up codes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, special

import ssae
from ssae.checking.check import checked_trace
from ssae.checking.checker.checker import Checker, Linear
from ssae.checking.checker.checker_training import _score
from ssae.checking.checker.evidence import Evidence
from ssae.checking.checker.first_errors import NONE, best_threshold
from ssae.checking.checker.regression import LabelledSteps, Regression
from ssae.checking.probes.data import choose_data, traces_of
from ssae.checking.probes.probe_config import ProbeConfig
from ssae.checking.probes.splits import Partition
from ssae.checking.steps.signals import SIGNALS
from ssae.checking.voting.scores import Scorer
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import FOLDS, question_hash

COUNT = 150
FOLD = np.arange(COUNT) % FOLDS


def one_step_traces(labels, is_scored=True):
    partition = Partition(np.arange(COUNT, dtype=np.uint64), np.ones(COUNT, bool), np.full(COUNT, is_scored))
    return LabelledSteps(Evidence.of({"data": labels}, np.ones(COUNT, int)), partition, np.arange(COUNT))


def test_neither_the_weights_nor_the_threshold_of_a_fold_owe_anything_to_its_labels():
    random = np.random.default_rng(0)
    signals = random.normal(size=(COUNT, 2))
    labels = (signals[:, 0] + random.normal(size=COUNT) > 0).astype(float)
    before, after = (
        Regression(signals, signals, one_step_traces(given))
        for given in (labels, np.where(FOLD, labels, 1 - labels))
    )
    assert before.probe(0)[0] == after.probe(0)[0]
    assert before.probe(1)[0] != after.probe(1)[0]


def test_the_checker_is_not_confident_of_noise_that_it_could_learn_by_heart():
    random = np.random.default_rng(0)
    data = one_step_traces(random.integers(2, size=COUNT).astype(float))
    _, logits = Regression(random.normal(size=(COUNT, 300)), np.zeros((COUNT, 0)), data).probe()
    assert abs(logits).max() < 0.5


def test_a_rare_error_is_named_though_its_odds_are_below_one():
    """A fifth of the marked steps are wrong, and no others are, so the best threshold lies far below 0."""
    is_marked = np.arange(COUNT) < 50
    data = one_step_traces((np.arange(COUNT) >= 10).astype(float))
    signals = is_marked[:, None] + np.random.default_rng(0).normal(0, 0.01, (COUNT, 1))
    errors = _score("signals", Regression(np.zeros((COUNT, 0)), signals, data), data).first_errors
    assert (errors.wrong_accuracy, errors.right_accuracy) == pytest.approx((100, 100 * 100 / 140))


def test_the_threshold_is_where_f1_is_best_and_not_in_the_middle():
    odds = np.arange(100.0)
    threshold = best_threshold([(0, value, 1) for value in odds], np.where(odds >= 85, 0, NONE))
    assert 75 < threshold < 86


@pytest.mark.parametrize(("scored", "near"), [(60, 0), (30, 10)])
def test_the_threshold_is_chosen_on_the_scored_data_if_it_is_large_enough(scored, near):
    labels, is_scored = np.arange(COUNT) % 2.0, np.arange(COUNT) < scored
    odds = np.where(is_scored, 0, 10) + 1 - 2 * labels
    threshold = one_step_traces(labels, is_scored).threshold(-odds, np.ones(COUNT, bool))
    assert threshold == pytest.approx(near, abs=1.5)


def stored(question, *logits):
    """A trace whose one feature is each step's log-odds, under the probes of `checker`."""
    trace, count = ssae.Trace("", question, (ssae.Step("a"),) * len(logits)), len(logits)
    tokens = {
        "tokens": [["a"]] * count,
        "token_ids": [[0]] * count,
        "token_logprobs": [np.array([-2.0])] * count,
    }
    return SimpleNamespace(
        trace=trace, codes=sparse.csr_array(np.array([logits]).T), question_tokens=1, **tokens
    )


def checker(threshold=0.0):
    """It has learned from the question "Seen?". The bias of a fold's probe is the fold's number plus 1."""
    probe = Linear((1.0,), (0.0,) * len(SIGNALS), (0.0,) * len(SIGNALS), 0.0, threshold)
    by_fold = tuple(replace(probe, bias=fold + 1.0) for fold in range(FOLDS))
    return Checker("", "", SIGNALS, probe, by_fold, (f"{question_hash('Seen?'):016x}",))


@pytest.mark.parametrize(("threshold", "first_error"), [(-1.1, 1), (-0.9, NONE)])
def test_check_names_a_step_only_above_the_checkers_threshold(threshold, first_error):
    assert checked_trace(stored("New?", 9.0, 1.0), checker(threshold)).first_error == first_error


@pytest.mark.parametrize(
    ("step", "notes"),
    [
        ("6 - 8 = -2", ("In step 0, 6 - 8 is -2, which is negative.",)),
        ("1 - 8 / 1/2 = -15", ()),
        ("8 - 6 = 2", ()),
    ],
)
def test_a_step_says_what_lowered_its_score_only_if_that_is_certain(step, notes):
    weights = tuple(-float(name == "negative result") for name in SIGNALS)
    strict = replace(checker(), probe=replace(checker().probe, signal_weights=weights))
    given = stored("New?", 0.0)
    given.trace = ssae.Trace("", "New?", (ssae.Step(step),))
    assert checked_trace(given, strict).steps[0].concerns == notes


def test_a_question_that_was_learned_from_is_scored_by_its_folds_probe_however_it_is_spelled():
    logits = [
        special.logit(checked_trace(stored(q, 0.0), checker()).step_scores[0]) for q in ("New?", "se en")
    ]
    assert logits == pytest.approx([0, question_hash("Seen?") % FOLDS + 1])


def test_a_solutions_score_is_the_mean_least_last_or_product_of_its_steps():
    inputs = SimpleNamespace(
        is_stored=True,
        store=SimpleNamespace(has_token_ids=True),
        encoded=lambda *_, **__: [stored("New?", *special.logit([0.9, 0.2, 0.4]))],
    )
    scorer = Scorer(inputs)
    scorer.checker = checker()
    (scores,) = scorer([], np.array([0]))
    assert np.exp([scores[name] for name in ("mean", "min", "last", "product")]) == pytest.approx(
        [0.5, 0.2, 0.4, 0.072]
    )
    assert np.isnan(scores["logprob"])  # This checker gives them no weight, so they are not read.
    weighing = replace(scorer.checker.probe, signal_weights=(1.0,) * len(SIGNALS))
    scorer.checker = replace(scorer.checker, probe=weighing)
    assert scorer([], np.array([0]))[0]["logprob"] == -2


def test_no_respelling_of_a_test_question_is_learned_from(trained):
    def inputs(*questions):
        return Inputs.open([ssae.Trace("", text, (ssae.Step("a"),)) for text in questions], trained, Use())

    parts = choose_data(inputs("One?", "Two?"), ProbeConfig(), inputs("two"), inputs("TWO", "Three?"))
    assert [t.question for t in traces_of([part for part in parts if part.may_train])] == ["One?", "Three?"]
