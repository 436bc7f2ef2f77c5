import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

import tiny
from ssae.backbone.continuations import SharedContinuations, group_contexts

LONG, OTHER = np.arange(10, 19), np.arange(40, 45)


@pytest.fixture(scope="module")
def network():
    return transformers.AutoModel.from_pretrained(tiny.backbone()).requires_grad_(False)


def require_exact(network, contexts, turns, memory=None):
    """Each of `turns` is the members that go on, and how many tokens each of them gets."""
    (trunks,) = group_contexts(contexts, 1000, 4)
    shared, embed = SharedContinuations(network, trunks, contexts, memory), network.get_input_embeddings()
    texts = [torch.tensor(contexts[member]) for trunk in trunks for member in trunk.members]
    random = torch.Generator().manual_seed(0)
    for live, count in turns:
        new = torch.randint(100, 200, (len(live), count), generator=random)
        for member, ids, state in zip(live, new, shared.feed(embed(new), torch.tensor(live)), strict=True):
            texts[member] = torch.cat([texts[member], ids])
            assert_close(state, network(texts[member][None]).last_hidden_state[0, -1], atol=1e-4, rtol=0)


def test_each_branch_goes_on_as_if_alone_while_others_and_whole_trunks_end(network):
    turns = [([0, 1, 2, 3, 4, 5], 3), ([1, 2, 4, 5], 1), ([4, 5], 2), ([5], 1)]
    require_exact(network, [LONG, LONG[:4], LONG[:0], OTHER, OTHER, OTHER[:2]], turns)


def test_a_remembered_trunk_serves_other_branches_too(network):
    memory = {}
    for contexts in ([LONG, LONG[:3]], [LONG, LONG[:3]], [LONG, LONG[:7]]):
        require_exact(network, contexts, [([0, 1], 2)], memory)
