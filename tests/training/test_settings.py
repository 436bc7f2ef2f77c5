import pytest

from ssae import SSAEError
from ssae.training.presets import PRESETS
from ssae.training.settings import given_settings, resolve


def test_arguments_outrank_the_file_which_outranks_the_recipe(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text('recipe = "paper"\nl1-target = 3\nepochs = 2\nlimit = 7')
    chosen = resolve(given_settings(None, path, {"epochs": 4}))
    assert (chosen.training.l1_target, chosen.training.epochs, chosen.training.learning_rate) == (3, 4, 1e-6)
    assert (chosen.model.expansion, chosen.reading.limit) == (1, 7)


@pytest.mark.parametrize(
    ("given", "architecture"),
    [
        ({}, "frozen"),
        ({"recipe": "paper"}, "paper"),
        ({"behaviours_only": True, "recipe": "frozen"}, "features"),
        ({"bag_of_tokens": True}, "bag"),
        ({"architecture": "features", "behaviours_only": True}, "features"),
    ],
)
def test_one_setting_names_the_network(given, architecture):
    assert resolve(given_settings(None, None, given)).model.architecture == architecture


def test_there_is_a_preset_for_each_of_the_papers_runs():
    runs = {name: resolve(given_settings(name, None, {})) for name in PRESETS}
    assert (
        len({(s.model.backbone, s.training.l1_target, name.split("-")[1]) for name, s in runs.items()}) == 18
    )
    assert {(s.model.architecture, s.model.expansion) for s in runs.values()} == {("paper", 1)}
    assert runs["llama-numina-l5"].training.l1_target == 5
    assert runs["llama-numina-l5"].model.backbone == "meta-llama/Llama-3.2-1B"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "no setting 'epoch'. Did you mean 'epochs'"),
        ("epochs = 'many'", "epochs is 'many'"),
        ("learning_rate = nan", "learning_rate is nan"),
        ("validation_share = 1", "less than 1"),
        ("[training]\nepochs = 1", r"Remove the line \[training\]"),
        ("epochs = ", "not valid TOML"),
        ("lora_rank = 4", "--lora-rank applies to the architecture paper, and not to frozen"),
        ("recipe = 'paper'\nbag_of_tokens = true", "several architectures: bag and paper"),
        ("architecture = 'roles'", "architecture is 'roles'"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(SSAEError, match=message):
        resolve(given_settings(None, tmp_path / "settings.toml", {}))
