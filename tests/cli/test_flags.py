import importlib
import re
import shlex

import pytest

from guards import surface
from ssae.cli.help import flags
from ssae.cli.main import COMMANDS
from ssae.cli.parsing import parse


def kind_of(command):
    return getattr(importlib.import_module(f"ssae.cli.{command}"), command.title())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_a_few_flags_and_an_example_that_parses(command):
    short, full = surface.printed(command, "--help"), surface.printed(command, "--help-all")
    shown, everything = (
        set(re.findall(r"^\W (?:-\w \S+, )?(--[\w-]+)", text, re.M)) for text in (short, full)
    )
    assert 2 <= len(shown) <= 10
    assert shown < everything
    assert "--help-all" in short
    example = re.search(rf"Example:\n  ssae {command} (.+)", short)[1]
    assert isinstance(parse(kind_of(command), command, shlex.split(example))[0], kind_of(command))
