"""One short training, watched, against the paper's equations written out plainly."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ssae
import tiny
from ssae.backbone.batch import Batch
from ssae.store.corpus import question_rank
from ssae.training.loop import Trainer
from ssae.training.losses import overflow_losses, revival_losses
from ssae.training.optimization import Optimization

NOISE, SHARE = 0.3, 0.3
SETTINGS = {"noise": NOISE, "validation_share": SHARE, "max_active": 4, "candidates": 0, "cache": False}
SETTINGS |= {"sparsity_weight": 0.05, "revival_weight": 0.5, "overflow_weight": 0.2, "idle_steps": 1}
SETTINGS |= {"controller_window": 1, "l1_target": 2.5, "warmup_updates": 2, "batch_steps": 16, "epochs": 1}
TRACES = tiny.TRACES[:16]


def plain_loss(trainer, state):
    """Eq. 4 to 6 for the update that `state` comes before, a step at a time."""
    model, windows = trainer.model, trainer.batches.windows(state.update)
    batch = Batch(windows, model.device, model.read_states(windows))
    activations = model.activate(batch).values
    codes, _ = model.bottleneck.to_codes(activations)
    noise = trainer.batches.noise(state.update, *codes.shape)
    nll = model.score(batch, codes + NOISE * noise).nll
    reconstruction = torch.stack([step.mean() for step in nll.split(batch.sizes.tolist())])
    idle = torch.tensor([n in model.groups["content"] and steps > 0 for n, steps in enumerate(state.idle)])
    bar = model.bottleneck.threshold(activations)
    side = 0.5 * revival_losses(activations, bar, idle) + 0.2 * overflow_losses(activations, bar)
    return (reconstruction + state.controller.weight * codes.abs().sum(1) + side).mean(), codes.detach()


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    updates, update, clip = [], Trainer._update, Optimization.clip

    def watched_update(trainer):
        before = copy.deepcopy(trainer.state)
        trainer.model.train()
        trained = [parameter for parameter in trainer.model.parameters() if parameter.requires_grad]
        loss, codes = plain_loss(trainer, before)
        plain = torch.autograd.grad(loss, trained, materialize_grads=True)
        updates.append(
            SimpleNamespace(trainer=trainer, trained=trained, plain=plain, codes=codes, before=before)
        )
        update_figures = update(trainer)
        updates[-1].after = copy.deepcopy(trainer.state)
        updates[-1].rate = trainer.optimization._optimizer.param_groups[0]["lr"]
        return update_figures

    def watched_clip(optimization):
        trained = updates[-1].trained
        updates[-1].gradient = [torch.zeros_like(p) if p.grad is None else p.grad.clone() for p in trained]
        return clip(optimization)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "_update", watched_update)
        patch.setattr(Optimization, "clip", watched_clip)
        settings = tiny.TRAINING | SETTINGS | {"backbone": tiny.backbone()}
        model = ssae.train(TRACES, tmp_path_factory.mktemp("watched"), **settings)
    assert len(updates) >= 3
    return model, updates


def test_each_gradient_is_that_of_the_loss_with_noise_on_the_codes(watched):
    for update in watched[1]:
        torch.testing.assert_close(update.gradient, update.plain, atol=1e-4, rtol=1e-3)


def test_the_noise_is_standard_normal_and_new_in_each_update(watched):
    first, second = (watched[1][0].trainer.batches.noise(update, 100, 100).ravel() for update in (0, 1))
    assert (first.mean(), first.std(), first @ second / 10_000) == pytest.approx((0, 1, 0), abs=0.04)


def test_the_controller_is_given_the_l1_of_the_codes_without_noise(watched):
    for update in watched[1]:
        assert update.codes.sum(1).mean() < 2.5 < (update.codes > 0).sum(1).float().mean()
        assert update.after.controller.weight == pytest.approx(update.before.controller.weight * 0.9)


def test_a_feature_is_idle_for_the_steps_since_it_last_fired(watched):
    for update in watched[1]:
        expected = np.where(update.codes.any(0), 0, np.add(update.before.idle, len(update.codes)))
        assert update.after.idle == expected.tolist()
    assert max(expected) > len(update.codes)


def test_the_learning_rate_warms_up_and_decays_along_a_cosine(watched):
    count = len(watched[1])
    expected = [2e-3 * min((n + 1) / 2, 1) * math.cos(math.pi / 2 * n / count) ** 2 for n in range(count)]
    assert [update.rate for update in watched[1]] == pytest.approx(expected)


def test_validation_measures_the_held_out_questions_without_noise(watched):
    held_out = [trace for trace in TRACES if question_rank(trace.question) < SHARE]
    summary, plain = watched[0].provenance["summary"], ssae.evaluate(held_out, watched[0], cache=False)
    assert 0 < summary["validation_steps"] == plain.steps
    assert summary["training_steps"] == sum(len(trace.steps) for trace in TRACES) - plain.steps
    assert summary["validation"] == pytest.approx(
        {n: getattr(plain, n) for n in summary["validation"]}, abs=1e-3
    )


def test_running_out_of_memory_names_the_setting_to_lower(tmp_path, monkeypatch):
    def allocate(self):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(Trainer, "_update", allocate)
    with pytest.raises(ssae.SSAEError, match="Lower --micro-batch-tokens, which is 4096"):
        ssae.train(TRACES[:3], tmp_path / "model", backbone=tiny.backbone(), cache=False, **tiny.TRAINING)
