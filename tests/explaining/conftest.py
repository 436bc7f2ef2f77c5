import pytest
import torch

import ssae
import tiny
from ssae.model.network import Activations


@pytest.fixture(scope="session")
def lexical():
    """Features 0, 1 and 2 are set off by "the", "to" and "is", feature 3 by two digits. The rest are dead."""
    model = tiny.model(role_clusters=0)
    ids = [token for (token,) in model.layout.tokenize([" the", " to", " is", "3", "7"])]

    def by_rule(batch, states):
        values = torch.zeros(len(batch.sizes), model.features)
        triggers = values.long()
        fires = torch.stack([batch.tokens == token for token in ids], 1) & (batch.position > 0)[:, None]
        fires = torch.cat([fires[:, :3], fires[:, 3:].any(1, keepdim=True)], 1)
        values[:, :4], triggers[:, :4] = (batch.by_part(fires) & batch.filled[..., None]).float().max(1)
        return Activations(values, triggers - 1)

    model.activate_on = by_rule
    return model


@pytest.fixture(scope="session")
def explained(lexical, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explained")
    return ssae.explain(tiny.TRACES, lexical, folder, held_out_share=0.4, cache=False), folder
