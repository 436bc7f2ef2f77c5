import re
import shlex

import pytest

import ssae
from guards.commands import printed
from ssae.cli.main import COMMANDS
from ssae.cli.parsing import load, parse
from ssae.signatures import settings_of as flags


def kind_of(command):
    return load(command)[0]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_a_few_flags_and_an_example_that_parses(command):
    short, full = printed(command, "--help"), printed(command, "--help-all")
    shown, everything = (
        set(re.findall(r"^\W (?:-\w \S+, )?(--[\w-]+)", text, re.M)) for text in (short, full)
    )
    assert 2 <= len(shown) <= 10
    assert shown < everything
    assert "--help-all" in short
    example = re.search(rf"Example:\n  ssae {command} (.+)", short)[1]
    assert isinstance(parse(kind_of(command), command, shlex.split(example))[0], kind_of(command))


def settings_of(line):
    command, *args = shlex.split(line)
    return parse(kind_of(command), command, args)[1]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_two_fields_share_a_flag(command):
    names = [member.name for _, member in flags(kind_of(command))]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("command", [command for command in COMMANDS if command != "steps"])
def test_the_python_function_knows_every_flag_and_no_other(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kind = kind_of(command)
    settings = {member.name: member.default for config, member in flags(kind) if config is not kind}
    settings |= settings_of(f"{command} {kind.example}")
    with pytest.raises(ssae.SSAEError) as refusal:  # The example's files do not exist.
        getattr(ssae, command.replace("-", "_"))(**settings)
    assert "no setting" not in str(refusal.value)
    with pytest.raises(TypeError if command == "export" else ssae.SSAEError, match="cache_dri"):
        getattr(ssae, command.replace("-", "_"))(**settings, cache_dri="here")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("--min-updates 300", {"min_updates": 300}),  # The default, which must still outrank a TOML file.
        ("--min-updates=7 --learning_rate=1", {"min_updates": 7, "learning_rate": 1}),
        ("--no-cache --no_unit_norm", {"cache": False, "unit_norm": False}),
        ("--epochs 1 --epochs 2", {"epochs": 2}),
        ("--step-separator=--epochs", {"step_separator": "--epochs"}),
    ],
)
def test_each_form_of_a_flag_is_passed_on_and_nothing_else_is(given, expected):
    assert settings_of(f"train data -o out {given}") == settings_of("train data -oout") | expected


def test_an_abbreviation_is_refused():
    with pytest.raises(SystemExit, match="2"):
        settings_of("train data -o out --epoch 2")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("probe data --also-train a --also-train b", "--also-train is given twice"),
        ("probe data --targets length --targets=kind", "--targets is given twice"),
        ("compare data --by correct --top -1", "--top is -1"),
    ],
)
def test_a_flag_that_would_be_lost_is_refused(cli, line, message):
    status, _, err = cli(*line.split())
    assert status == 2
    assert message in err


def test_the_edits_of_steer_add_up():
    assert settings_of("steer data -m model --step 0 --on 1 --on 2")["on"] == ["1", "2"]
