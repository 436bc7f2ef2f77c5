"""The short help of a command: its everyday flags and an example."""

from contextlib import suppress
from dataclasses import MISSING, field, make_dataclass
from typing import Annotated, Any

from tyro import cli, conf

from ssae.cli.command import Command
from ssae.signatures import Setting, settings_of


def _everyday_flag(setting: Setting) -> tuple[str, Any, Any]:
    """A copy of a field, with its docstring. It shows a default only where that says something."""
    member = setting.field
    is_plain = member.default in (MISSING, None, ()) or member.default is False
    hint = "(required)" if setting.default is MISSING else "" if is_plain else None
    shown = conf.arg(help=setting.help, help_behavior_hint=hint)
    copy = field(default=member.default, default_factory=member.default_factory)
    return member.name, Annotated[member.type, shown, conf.DisallowNone], copy


def show_short_help(kind: type[Command], name: str) -> None:
    """Print the help of a stand-in that has only the command's everyday fields, and end the program."""
    by_name = {setting.name: setting for setting in settings_of(kind)}
    shown = [_everyday_flag(by_name[flag]) for flag in kind.everyday.split()]
    stand_in = make_dataclass(kind.__name__, shown, kw_only=True)
    with suppress(SystemExit):
        cli(stand_in, prog=f"ssae {name}", description=kind.__doc__, args=["--help"])
    print(f"\nExample:\n  ssae {name} {kind.example}\n\n`ssae {name} --help-all` lists every option.")
    raise SystemExit(0)
