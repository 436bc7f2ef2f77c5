import numpy as np
import pytest
import torch

import tiny
from ssae.store.corpus import Corpus
from ssae.training.batches import Batches, share_out
from ssae.training.controller import Controller
from ssae.training.losses import overflow_losses, revival_losses
from ssae.training.plan import Plan
from ssae.training.training_config import TrainConfig


@pytest.fixture(scope="module")
def corpus():
    return Corpus(tiny.TRACES, tiny.model().layout)


def test_the_controller_follows_equation_7():
    config = TrainConfig(l1_target=5, controller_window=2, controller_rate=0.5, max_sparsity_weight=2)
    controller, weights = Controller(1.0), []
    for l1 in (9, 2, 9, 9, 6, 1, 5, 5):
        controller.observe(l1, config)
        weights.append(controller.weight)
    assert weights == [1, 1.5, 1.5, 2, 2, 1, 1, 1]


def test_revival_lifts_only_the_idle_features_nearest_to_firing():
    margins = torch.tensor([[-0.1, -1.0, -2.0, -3.0]], requires_grad=True)
    revival_losses(margins, torch.zeros(1, 4), torch.tensor([False, True, True, True])).sum().backward()
    assert margins.grad.tolist() == [[0, -1, -1, 0]]
    assert revival_losses(margins, torch.zeros(1, 4), torch.zeros(4, dtype=torch.bool)).tolist() == [0]


def test_overflow_is_what_the_limit_alone_keeps_out():
    activations = torch.tensor([[5.0, 6.0, 2.0, 1.0, -3.0]])
    assert overflow_losses(activations, torch.tensor([[2.0]])).tolist() == pytest.approx([3 / 5])
    assert overflow_losses(activations, torch.tensor([[0.0]])).tolist() == [0]


def test_candidates_hold_every_target_and_weigh_as_the_whole_vocabulary(corpus):
    batches = Batches(corpus, Plan(len(corpus), None, None), TrainConfig(), vocabulary=20_000)
    windows = batches.windows(0)
    draws = [batches.candidates(update, windows, torch.device("cpu")) for update in range(20)]
    assert set(np.concatenate([w.ids for w in windows])) - {-1} <= set(draws[0].ids.tolist())
    assert len(draws[0].ids) == 1536
    assert np.mean([draw.log_weights.exp().sum() for draw in draws]) == pytest.approx(20_000, rel=0.03)


def test_an_epoch_in_pieces_draws_every_step_once(corpus):
    config = TrainConfig(batch_steps=1, validation_share=0)
    batches = Batches(corpus, Plan(len(corpus), 3, None), config, vocabulary=900)
    drawn = [w for update in range(int(batches.updates_per_epoch)) for w in batches.windows(update)]
    steps = [window.ids[:end].tobytes() for window in drawn for end in window.parts.end]
    assert len(steps) == len(set(steps)) == corpus.steps


@pytest.mark.parametrize(("count", "tokens", "ranks"), [(9, 200, 2), (9, 10, 4), (1, 4096, 3), (30, 4096, 1)])
def test_ranks_get_equally_many_passes_and_each_step_once(corpus, count, tokens, ranks):
    windows = list(corpus.take(range(count)))
    shares = [share_out(windows, tokens, rank, ranks) for rank in range(ranks)]
    assert len({len(passes) for passes in shares}) == 1
    parts = [part for passes in shares for work in passes if work.weight for part in work.parts]
    assert sorted(parts) == list(range(corpus.parts[:count].sum()))
