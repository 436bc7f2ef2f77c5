"""Flags from dataclasses: a field's docstring is its `--help` text."""

from typing import Annotated, TypeVar

import tyro

T = TypeVar("T")

Data = Annotated[tyro.conf.Positional[list[str]], tyro.conf.arg(metavar="DATA [DATA ...]")]


def parse(command: type[T], name: str, args: list[str]) -> T:
    """`args` as an instance of `command`. The fields of nested dataclasses are flags of their own."""
    style = (tyro.conf.OmitArgPrefixes,)
    return tyro.cli(command, prog=f"ssae {name}", args=args, config=style)
