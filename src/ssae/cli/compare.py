"""`ssae compare`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import tyro

import ssae
from ssae.cli.options import ModelCommand
from ssae.cli.parsing import parse
from ssae.cli.printing import show, show_table
from ssae.console import printable
from ssae.errors import SSAEError


@dataclass(frozen=True, kw_only=True)
class Compare(ModelCommand):
    """Find the features that separate two sets of traces: two files or folders, or one divided by a field."""

    by: Annotated[str | None, tyro.conf.arg(metavar="FIELD")] = None
    """Divide the traces by this field: correct, cut_off, or any that the data has."""
    groups: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="A [B]")] = None
    """The field's two values to compare, if it has more; or one, to set against the rest."""
    fdr: float = 0.05
    """The share of discoveries that may be false."""
    top: int = 20
    """How many discoveries to print. --json has every feature."""
    explanation: Path | None = None
    """The folder with the labels, if `ssae explain` was given one."""


def main(args: list[str]) -> None:
    command = parse(Compare, "compare", args)
    if command.by is None and len(command.data) != 2:
        raise SSAEError("Give two files or folders to compare, or --by FIELD to divide the traces.")
    data, against = (command.data, None) if command.by else command.data
    options = {name: getattr(command, name) for name in ("by", "groups", "fdr", "explanation")}
    result = ssae.compare(data, command.model, against=against, **options, **command.settings(args))
    if command.json:
        return show(asdict(result), as_json=True)
    for letter, own in (("A", result.a), ("B", result.b)):
        print(
            printable(
                f"{letter}: {own.name} ({own.traces} traces, {own.steps} steps, {own.questions} questions)"
            )
        )
    tested = len(result.differences)
    print(f"{result.discoveries} of {tested} features differ, at a false discovery rate of {result.fdr:g}.")
    rows = [
        {
            "feature": own.feature,
            "label": own.shown_label,
            "in A": f"{own.rate_a:.1%}",
            "in B": f"{own.rate_b:.1%}",
            "A - B, 95%": own.interval and "{:+.1%} to {:+.1%}".format(*own.interval),
            "effect": own.effect_size,
            "q": f"{own.q:.1g}",
        }
        for own in result.differences[: min(max(command.top, 0), result.discoveries)]
    ]
    show_table(rows)
