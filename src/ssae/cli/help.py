"""The short help of a command: its everyday flags and an example."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import MISSING, Field, field, fields, is_dataclass, make_dataclass
from typing import Annotated, Any

from docstring_parser import parse_from_object
from tyro import cli, conf

from ssae.cli.command import Command


def flags(config: Any) -> Iterator[tuple[type, Field[Any]]]:
    """Every field of a command and of the configs in it, with the class that it is a field of."""
    for member in fields(config):
        if is_dataclass(member.type):
            yield from flags(member.type)
        else:
            yield config, member


def _everyday_flag(config: type, member: Field[Any]) -> tuple[str, Any, Any]:
    """A copy of a field, with its docstring. It shows a default only where that says something."""
    texts = {
        parameter.arg_name: parameter.description or ""
        for base in reversed(config.__mro__[:-1])
        for parameter in parse_from_object(base).params
    }
    is_plain = member.default in (MISSING, None, ()) or member.default is False
    is_required = member.default is MISSING and member.default_factory is MISSING
    hint = "(required)" if is_required else "" if is_plain else None
    shown = conf.arg(help=" ".join(texts[member.name].split()), help_behavior_hint=hint)
    copy = field(default=member.default, default_factory=member.default_factory)
    return member.name, Annotated[member.type, shown, conf.DisallowNone], copy


def show_short_help(kind: type[Command], name: str) -> None:
    """Print the help of a stand-in that has only the command's everyday fields, and end the program."""
    by_name = {member.name: (config, member) for config, member in flags(kind)}
    shown = [_everyday_flag(*by_name[flag]) for flag in kind.everyday.split()]
    stand_in = make_dataclass(kind.__name__, shown, kw_only=True)
    with suppress(SystemExit):
        cli(stand_in, prog=f"ssae {name}", description=kind.__doc__, args=["--help"])
    print(f"\nExample:\n  ssae {name} {kind.example}\n\n`ssae {name} --help-all` lists every option.")
    raise SystemExit(0)
