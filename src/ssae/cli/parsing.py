"""From a command line to a command, and to the keywords of the Python function behind it."""

import importlib
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, get_type_hints

import tyro

from ssae.cli.command import Command, Settings
from ssae.cli.help import show_short_help
from ssae.errors import SSAEError, as_flag


def load(name: str) -> tuple[type[Command], Callable[[Any, Settings], None]]:
    """The command `steps` is the function `main` in `ssae.cli.steps`, and the class that it takes."""
    module = importlib.import_module(f"ssae.cli.{name.replace('-', '_')}")
    return get_type_hints(module.main)["command"], module.main


def _named(args: list[str]) -> list[str]:
    """The long flags in `args`, as fields are named."""
    return [arg[2:].partition("=")[0].replace("-", "_") for arg in args if arg.startswith("--")]


def _settings(command: Command, named: list[str]) -> Settings:
    """A config gives only the flags that were named, since its defaults would outrank a TOML file."""
    settings: Settings = {}
    for name, value in vars(command).items():
        if is_dataclass(value):
            settings |= {key: item for key, item in vars(value).items() if {key, f"no_{key}"} & {*named}}
        elif name not in command.printing:
            settings[name] = value
    return settings


def _refuse_repeated_lists(settings: Settings, named: list[str], may_repeat: tuple[str, ...]) -> None:
    """The parser keeps the last of `--test A --test B`, though the user meant both."""
    for name, value in settings.items():
        if isinstance(value, list | tuple) and named.count(name) > 1 and name not in may_repeat:
            raise SSAEError(f"{as_flag(name)} is given twice. Give it once, with all of its values after it.")


def parse(kind: type[Command], name: str, args: list[str]) -> tuple[Command, Settings]:
    """The command that `args` describe, and its settings. A bad flag or --help ends the program."""
    if "--help-all" in args:
        args = ["--help"]
    elif "--help" in args or "-h" in args:
        show_short_help(kind, name)
    command = tyro.cli(kind, prog=f"ssae {name}", args=args, config=(tyro.conf.OmitArgPrefixes,))
    named = _named(args)
    settings = _settings(command, named)
    _refuse_repeated_lists(settings, named, command.repeatable)
    return command, settings
