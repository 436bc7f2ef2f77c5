"""`ssae check`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ssae.cli.command import CheckerCommand, Settings, Switch
from ssae.cli.printing import show_json, show_text
from ssae.console import log, printable
from ssae.errors import SSAEError

if TYPE_CHECKING:
    from ssae.probing.checking import Checked, Reason


class Check(CheckerCommand):
    """Give each step its chance of being right, and find the first wrong step of each trace."""

    example = "traces.jsonl"
    everyday = "data model reasons limit json"
    printing = ("json", "reasons")

    explanation: Path | None = None
    """The folder with the labels, if `ssae explain` was given one."""
    reasons: Switch = False
    """Show what weighed most for every step, not only for the first wrong one."""


def _listed(reasons: Sequence["Reason"]) -> str:
    def described(reason: "Reason") -> str:
        name = " ".join(str(part) for part in (reason.feature, reason.label) if part is not None)
        return f"{name} ({reason.weight:+.2f})"

    return "; ".join(map(described, reasons)) or "none"


def _verdict(result: "Checked") -> str:
    if result.first_error >= 0:
        return f"step {result.first_error} looks like the first wrong one"
    return "no step looks wrong" if result.steps else "no steps"


def _show(result: "Checked", all_reasons: bool) -> None:
    table = Table("", "step", "P(correct)", "", box=None, header_style="dim")
    table.columns[-1].overflow = "fold"
    steps = zip(result.trace.steps, result.step_scores, result.steps, strict=True)
    for number, (step, score, reasons) in enumerate(steps):
        is_first = number == result.first_error
        notes = [f"false: {calculation}" for calculation in reasons.false_calculations]
        if is_first or all_reasons:
            notes += [f"features: {_listed(reasons.features)}", f"signals: {_listed(reasons.signals)}"]
        text = Text.assemble(printable(step.text), *((printable(f"\n{note}"), "dim") for note in notes))
        chance = "" if score is None else f"{score:.2f}"
        table.add_row(">" * is_first, str(number), chance, text, style="red" if is_first else None)
    title = Text(printable(f"Trace {result.trace.id}: {_verdict(result)}"), "bold")
    title.append(" (cut off)" * result.trace.cut_off)
    Console().print(Group(title, Text(printable(result.trace.question), "dim"), table, ""))


def _as_json(result: "Checked", with_reasons: bool) -> dict[str, Any]:
    line = {"id": result.trace.id, "step_scores": result.step_scores, "first_error": result.first_error}
    return line | ({"steps": [asdict(reasons) for reasons in result.steps]} if with_reasons else {})


def main(command: Check, settings: Settings) -> None:
    from ssae.probing.checking import check_each, first_errors

    if command.explanation and command.json and not command.reasons:
        raise SSAEError("--explanation labels the reasons, which --json prints only with --reasons.")
    labelled, cut_off = [], 0
    for result in check_each(**settings):
        if command.json:
            show_json(_as_json(result, command.reasons))
        else:
            _show(result, command.reasons)
        cut_off += result.trace.cut_off
        if any(step.label is not None for step in result.trace.steps):
            labelled.append(result)
    summarise = log.info if command.json else show_text
    if cut_off:
        summarise(f"Traces that were cut off, and are checked only as far as they go: {cut_off:,}.")
    if found := first_errors(labelled):
        summarise(
            f"F1 {found.f1:.1f}. The first wrong step is found in {found.wrong_accuracy:.1f}% of "
            f"{found.wrong} wrong solutions, and none in {found.right_accuracy:.1f}% of {found.right} "
            "right ones."
        )
