import numpy as np
import torch

import tiny
from ssae import make_trace
from ssae.sae.token_sae import token_codes, train_token_sae
from ssae.settings import Use
from ssae.store.inputs import Inputs


def test_it_learns_the_states_and_pools_each_steps_own_tokens():
    model = tiny.model(step_tokens=8)
    traces = [
        *tiny.TRACES[:9],
        make_trace("Q?", ["so 7 is the count of all the plums that we have", "", "7"]),
    ]
    inputs = Inputs.open(traces, model, Use())
    sae = train_token_sae(inputs, range(9))
    states = tiny.batch(model, traces[-1:])
    tokens = states.states.middle[states.position > 0]
    assert sae.losses(tokens, torch.zeros(64, dtype=torch.bool))[0] < 0.6  # The mean would leave 1.

    pooled, last = (codes.toarray()[-3:] for codes in token_codes(sae, inputs, [2, 9]))
    codes = sae(tokens).detach().numpy()
    assert (codes > 0).sum(1).max() == sae.active
    np.testing.assert_allclose(pooled, [codes[:-1].max(0), 0 * codes[0], codes[-1]], atol=1e-2)
    np.testing.assert_allclose(last, [codes[-2], 0 * codes[0], codes[-1]], atol=1e-2)
