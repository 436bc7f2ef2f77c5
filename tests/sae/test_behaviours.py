import pytest
import torch

import ssae
import tiny
from ssae.sae.behaviours import Behaviours, step_views
from ssae.sae.bottleneck import Bottleneck
from ssae.sae.formatting import FORMATS, formatting


def purity(clusters, kinds):
    return sum(kinds[clusters == cluster].bincount().max() for cluster in clusters.unique()) / len(kinds)


def test_features_follow_what_steps_do_though_topic_and_format_are_louder():
    torch.manual_seed(0)
    questions, kinds, is_heading = (
        torch.arange(1200) // 30,
        torch.randint(4, (1200,)),
        torch.randint(2, (1200,)),
    )
    causes = ((kinds, 1.0), (questions, 1.5), (is_heading, 1.5))
    views = sum(size * torch.randn(40, 3, 200)[cause] for cause, size in causes) + torch.randn(1200, 3, 200)
    behaviours = Behaviours(200, 4)
    behaviours.fit(views, questions, is_heading[:, None].float())
    assert purity(behaviours(views).argmax(1), kinds) > 0.95


def test_a_step_is_viewed_through_its_tokens_its_opening_and_its_separator():
    model = tiny.model()
    batch = tiny.batch(model, tiny.TRACES[:2])
    size, middle = int(batch.sizes[0]), batch.states.middle.float()
    # The row after a step's last reads the separator, as the context of the next step.
    expected = torch.stack([middle[1:size].mean(0), middle[1:4].mean(0), middle[size]])
    torch.testing.assert_close(step_views(batch)[0], expected)


def test_at_most_ten_behaviours_are_active_however_many_words_are():
    bottleneck = Bottleneck(248, behaviours=48, max_active=64, unit_norm=False)
    behaviours = torch.rand(1, 48)
    few, many = (
        bottleneck.to_codes(torch.cat([torch.rand(1, 200) + lift, behaviours], 1))[0] for lift in (-0.9, 5)
    )
    assert torch.equal(few[:, 200:], many[:, 200:])
    assert (many[:, 200:] > 0).sum() == 10
    assert (many > 0).sum() == 64


def test_a_swapped_step_is_decoded_from_its_behaviours_and_the_next_steps_content():
    model = tiny.model(concepts=0)
    batch, first = tiny.batch(model, tiny.TRACES[:1]), model.groups["behaviour"].start
    found = model.encode(tiny.TRACES[0])
    activations, codes = found.codes * found.norms[:, None], found.codes.clone()
    mixed = torch.cat([activations[1, :first], activations[0, first:]])
    codes[0] = mixed / mixed.norm()
    with torch.no_grad():
        swapped = model(batch, swapped=torch.arange(len(codes)) == 0).nll
        torch.testing.assert_close(swapped, model.score(batch, codes).nll, atol=1e-3, rtol=1e-3)
        assert not torch.allclose(swapped, model(batch).nll, atol=1e-3)


def test_behaviours_alone_are_fitted_saved_and_loaded_without_a_decoder(data, tmp_path):
    model = ssae.train(data, tmp_path, backbone=tiny.backbone(), behaviours_only=True, behaviours=12)
    loaded = ssae.SSAE.from_pretrained(tmp_path)
    found = loaded.encode(tiny.TRACES)
    codes = torch.cat([trace.codes for trace in found])
    assert torch.equal(codes, torch.cat([trace.codes for trace in model.encode(tiny.TRACES)]))
    assert loaded.groups == {"content": range(0), "behaviour": range(12), "concept": range(12, 76)}
    assert (codes[:, 12:] > 0).sum(1).max() == 8
    assert 1.2 < (codes[:, :12] > 0).sum(1).float().mean() < 2.5
    with pytest.raises(ssae.SSAEError, match="no decoder"):
        loaded.decode(found[0].contexts, found[0].codes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"behaviours_only": True, "epochs": 9}, "--epochs applies to"),
        ({"behaviours_only": True, "recipe": "paper"}, "several architectures"),
        ({"numbers": 2}, "leave none of the 64 features"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(data, tmp_path, settings, message):
    with pytest.raises(ssae.SSAEError, match=message):
        ssae.train(data, tmp_path / "model", backbone=tiny.backbone(), **settings)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ("### Plan", "heading"),
        ("2. Add them up.", "list item"),
        (r"\[ x = 2 \]", "display maths"),
        ("So $x$ is even.", "inline maths"),
        ("We get:", "closing colon"),
        ("2 + 2 = 4", "no letters"),
        ("It costs $5.", None),
    ],
)
def test_formats_are_told_apart(step, name):
    assert formatting([step])[0].tolist() == [other == name for other in FORMATS]
