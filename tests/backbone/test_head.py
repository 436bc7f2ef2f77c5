import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from ssae.backbone.batch import END
from ssae.backbone.head import Head
from ssae.sae.bottleneck import Bottleneck


def test_chunks_give_the_loss_and_gradient_of_one_softmax_with_end():
    torch.manual_seed(0)
    head = Head(torch.randn(70_000, 2), None, 1.0, None)  # Wide enough for two chunks.
    hidden, end = torch.randn(500, 2, requires_grad=True), torch.randn(500) * 10
    targets = torch.randint(70_000, (500,)).masked_fill(torch.rand(500) < 0.3, END)
    logits, columns = torch.cat([hidden @ head.weight.T, end[:, None]], 1), targets % 70_001
    expected = F.cross_entropy(logits, columns, reduction="none")
    scores = head.score(hidden, end, targets)
    assert_close(scores.nll, expected, atol=1e-4, rtol=0)
    assert scores.hit.any()
    assert torch.equal(scores.hit, logits.argmax(1) == columns)
    assert_close(
        *(torch.autograd.grad(nll.sum(), hidden) for nll in (scores.nll, expected)), atol=1e-3, rtol=0
    )


def test_bandwidth_counts_the_ways_to_spend_the_units():
    # At most 2 units in 3 features: 1 way with none, 3 with one, 6 with two.
    assert 2 ** Bottleneck(3, 0, 0, False, noise=0.01).bandwidth_bits(l1=0.08) == pytest.approx(10)
    assert Bottleneck(896, 0, 0, False, noise=0).bandwidth_bits(10) is None


def test_of_tied_outputs_only_the_one_that_greedy_decoding_takes_is_a_hit():
    head = Head(torch.ones(3, 1), None, 1.0, None)
    assert head.score(torch.ones(3, 1), torch.ones(3), torch.tensor([0, 1, END])).hit.tolist() == [
        True,
        False,
        False,
    ]
