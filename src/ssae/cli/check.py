"""`ssae check`."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssae.cli.options import CheckerCommand
from ssae.cli.parsing import parse
from ssae.console import printable

if TYPE_CHECKING:
    from ssae.probing.checking import Checked, Reason


@dataclass(frozen=True, kw_only=True)
class Check(CheckerCommand):
    """Give each step its chance of being right, and find the first wrong step of each trace."""

    explanation: Path | None = None
    """The folder with the labels, if `ssae explain` was given one."""
    reasons: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show what weighed most for every step, not only for the first wrong one."""


def _listed(reasons: Sequence["Reason"]) -> str:
    names = (" ".join(str(part) for part in (own.feature, own.label) if part is not None) for own in reasons)
    return "; ".join(f"{name} ({own.weight:+.2f})" for name, own in zip(names, reasons, strict=True))


def _show(result: "Checked", console: Console, all_reasons: bool) -> None:
    is_wrong = result.first_error >= 0
    verdict = (
        f"step {result.first_error} looks like the first wrong one" if is_wrong else "no step looks wrong"
    )
    console.print(
        Text(printable(f"Trace {result.trace.id}: {verdict if result.steps else 'no steps'}"), "bold")
    )
    console.print(Text(printable(result.trace.question), "dim"))
    table = Table("", "step", "P(correct)", "", box=None, header_style="dim")
    table.columns[-1].overflow = "fold"
    for number, (step, score, own) in enumerate(
        zip(result.trace.steps, result.step_scores, result.steps, strict=True)
    ):
        is_first = number == result.first_error
        notes = [f"false: {calculation}" for calculation in own.false_calculations]
        if is_first or all_reasons:
            notes += [f"features: {_listed(own.features) or 'none'}", f"signals: {_listed(own.signals)}"]
        text = Text.assemble(printable(step.text), (printable("".join(f"\n{note}" for note in notes)), "dim"))
        table.add_row(">" * is_first, str(number), f"{score:.2f}", text, style="red" if is_first else None)
    console.print(table, "")


def main(args: list[str]) -> None:
    command = parse(Check, "check", args)
    from ssae.probing.checking import check_each, first_errors

    settings = command.settings(args) | {"explanation": command.explanation}
    console, labelled = Console(), []
    for result in check_each(command.data, command.model, **settings):
        if command.json:
            line = {
                "id": result.trace.id,
                "step_scores": result.step_scores,
                "first_error": result.first_error,
            }
            print(
                json.dumps(
                    line | ({"steps": [asdict(own) for own in result.steps]} if command.reasons else {})
                )
            )
        else:
            _show(result, console, command.reasons)
        if any(step.label is not None for step in result.trace.steps):
            labelled.append(result)
    if found := first_errors(labelled):
        print(
            f"F1 {found.f1:.1f}. The first wrong step is found in {found.wrong_accuracy:.1f}% of "
            f"{found.wrong} wrong solutions, and none in {found.right_accuracy:.1f}% of {found.right} "
            "right ones.",
            file=sys.stderr if command.json else sys.stdout,
        )
