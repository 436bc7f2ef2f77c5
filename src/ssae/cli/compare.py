"""`ssae compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import tyro

import ssae
from ssae.cli.command import AnalysisCommand, Settings
from ssae.cli.printing import show_json, show_table, show_text
from ssae.console import log
from ssae.errors import SSAEError


class Compare(AnalysisCommand):
    """Find the features that separate two sets of traces: two files or folders, or one divided by a field."""

    example = "runs/mine --by correct"
    everyday = "data model by groups top json"
    printing = ("json", "top")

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


def main(command: Compare, settings: Settings) -> None:
    if command.top < 0:
        raise SSAEError(f"--top is {command.top}. It must be 0 or more.")
    if command.json and command.top != Compare.top:
        log.warning("--top shortens the table only. --json has every feature.")
    if command.by is None:
        if len(command.data) != 2:
            raise SSAEError("Give two files or folders to compare, or --by FIELD to divide the traces.")
        settings["data"], settings["against"] = command.data
    result = ssae.compare(**settings)
    if command.json:
        return show_json(asdict(result))
    for letter, side in (("A", result.a), ("B", result.b)):
        sizes = f"{side.traces} traces, {side.steps} steps, {side.questions} questions"
        show_text(f"{letter}: {side.name} ({sizes}{f'; {side.cut_off} cut off' if side.cut_off else ''})")
    tested = len(result.differences)
    show_text(
        f"{result.discoveries} of {tested} features differ, at a false discovery rate of {result.fdr:g}."
    )
    rows = [
        {
            "feature": difference.feature,
            "label": difference.shown_label,
            "in A": f"{difference.rate_a:.1%}",
            "in B": f"{difference.rate_b:.1%}",
            "A - B, 95%": difference.interval and "{:+.1%} to {:+.1%}".format(*difference.interval),
            "effect": difference.effect_size,
            "q": f"{difference.q:.1g}",
        }
        for difference in result.differences[: min(command.top, result.discoveries)]
    ]
    show_table(rows)
