"""`probe`, `check` and `vote` on a store."""

import subprocess
import sys
from unittest.mock import patch

import pytest

import ssae
import tiny
from ssae.checking.steps.readings import _are_digits

RIGHT, WRONG = tiny.sums(12, 3, wrong_share=0), tiny.sums(12, 3, wrong_share=1)
# Pools lie scattered, and some agree, so that a vote looks up some traces in another order than the store's.
POOLS = [ssae.Trace("unsolved", "Why?", ()), *WRONG[::-1], *RIGHT[:9], *WRONG]


@pytest.fixture(scope="module")
def store(probed, tmp_path_factory):
    return ssae.encode(POOLS, probed, tmp_path_factory.mktemp("store"), cache=False).folder


def without_a_model():
    return patch.object(ssae.SSAE, "from_pretrained", side_effect=AssertionError("A model was loaded."))


def test_check_gives_a_store_the_scores_of_its_traces_and_loads_no_model(store, probed):
    with without_a_model():
        stored = ssae.check(store)
    for found, expected, trace in zip(stored, ssae.check(POOLS, probed), POOLS, strict=True):
        assert (found.trace.id, found.first_error, expected.trace) == (trace.id, expected.first_error, trace)
        assert found.step_scores == pytest.approx(expected.step_scores, abs=2e-3)


def test_vote_gives_a_store_the_votes_of_its_traces_and_loads_no_model(store, probed):
    with without_a_model():
        stored = ssae.vote(store, aggregate="min", tau=4)
    assert stored.votes == ssae.vote(POOLS, probed, aggregate="min", tau=4).votes
    assert (stored.scored, sum(bool(vote.correct) for vote in stored)) == (27, 9)


def test_check_and_vote_on_a_store_do_not_import_torch(store):
    program = (
        "import ssae, sys; ssae.check(sys.argv[1]); ssae.vote(sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, store], check=True)


def test_probe_loads_the_model_of_a_store_only_for_a_dense_baseline(store, probed, tmp_path):
    settings = {"targets": ["length"], "probes": ["linear"], "inputs": ["words", "logprobs", "code"]}
    with without_a_model():
        (stored,) = ssae.probe(store, out=tmp_path / "stored", **settings).tables
    (expected,) = ssae.probe(POOLS, probed, tmp_path / "given", **settings).tables
    errors = [[row.metrics["rmse"].value for row in table.rows] for table in (stored, expected)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
    (dense,) = ssae.probe(store, out=tmp_path / "dense", **settings | {"inputs": ["dense"]}).tables
    assert (dense.steps, dense.rows[0].input) == (stored.steps, "dense")


def test_a_digit_is_a_token_that_reads_as_one_by_itself():
    tokens = ["", "2", " 31", "a", "²", "", "", "①", "."]
    assert [token for token, is_digit in zip(tokens, _are_digits(tokens), strict=True) if is_digit] == [
        "2",
        " 31",
        "²",
    ]
