import numpy as np
import pytest
import torch

import tiny
from ssae import make_trace
from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.sae.roles import Roles, StepSummary

KINDS, WORDINGS = 3, 4


def test_steps_that_share_no_word_share_a_role_if_the_same_situation_calls_for_them():
    """A step's vector says its wording and nothing of its kind. The state before it hints at the kind."""
    torch.manual_seed(0)
    wordings, hints = torch.randn(KINDS * WORDINGS, 32), torch.randn(KINDS, 16)
    said = torch.randint(len(wordings), (200, 6))
    sample = [
        StepSummary(
            wordings[words],
            torch.randn(16) + hints[words // WORDINGS] + 2 * torch.randn(6, 16),
            torch.zeros(16),
            [np.array([word, 50 + number % 2]) for word in words.tolist()],
            np.array([50 + number % 2]),
        )
        for number, words in enumerate(said)
    ]
    roles = Roles(32, leaves=4)
    roles.fit(sample, is_number=lambda token: False)
    window = Window.of_step([0], [0])
    values, triggers = roles(wordings.repeat_interleave(2, 0), Batch([window] * len(wordings), "cpu"))
    found = {tuple(column.nonzero()[:, 0].tolist()) for column in (values > 0).T}
    assert {tuple(range(kind * WORDINGS, (kind + 1) * WORDINGS)) for kind in range(KINDS)} <= found
    assert not triggers.any()


@pytest.mark.parametrize("steps", [["x"], ["x", "x", "x"], ["", ""], ["a", "b"]])
def test_too_few_steps_to_cluster_leave_roles_unused(steps):
    model, trace = tiny.model(role_clusters=16), make_trace("Q?", steps)
    model.role_encoder = Roles(64, model.role_encoder.members.shape[2])
    model.fit_roles([tiny.batch(model, [trace])])
    codes = model.encode(tiny.TRACES[0]).codes
    assert codes.isfinite().all()
    assert not codes[:, -model.roles :].any(0).all()
