"""`ssae compare`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

import ssae
from ssae.cli.command import Settings, Switch, ThinkingCommand, WithMarks
from ssae.cli.printing import one_line, show_json, show_notes, show_table, show_text
from ssae.cli.stats import audit_cells
from ssae.console import log
from ssae.errors import SSAEError

if TYPE_CHECKING:
    from ssae.analysis.compare import Comparison
    from ssae.analysis.differences import Difference, Matched

_EXAMPLE_LETTERS = 150


class CompareCommand(ThinkingCommand, WithMarks):
    """Find the moves and features that separate two sets of traces: two files, or one divided by a field."""

    example = "runs/mine --by correct"
    everyday = "data model by groups where top examples marks json"
    printing = ("json", "top", "examples")

    by: Annotated[str | None, tyro.conf.arg(metavar="FIELD")] = None
    """Divide the traces by this field: correct, cut_off, or any that the data has."""
    groups: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="A [B]")] = None
    """The field's two values to compare, if it has more; or one, to set against the rest."""
    fdr: float = 0.05
    """The share of discoveries that may be false."""
    top: int = 20
    """How many discoveries to print, of each group of features. --json has every feature."""
    examples: int = 3
    """For how many discoveries of each table to print example steps from both sets."""
    thinking_only: Switch = False
    """Leave out the steps of the write-up."""
    explanation: Path | None = None
    """The folder with the labels, if `ssae explain` was given one."""


def _share_format(found: "Difference") -> str:
    """A concept is strong in about one step of a thousand."""
    return ".2%" if found.group == "concept" else ".1%"


def _matched(matched: "Matched | None", share: str) -> str | None:
    return f"{matched.difference:+{share}} {'holds' if matched.survives else 'unclear'}" if matched else None


def _row(found: "Difference") -> dict[str, object]:
    named = (
        {"move or mark": f"{found.label} *" if found.uncorrected else found.label}
        if found.feature is None
        else {"feature": found.feature, "label": found.shown_label}
    )
    share = _share_format(found)
    return named | {
        "in A": f"{found.rate_a:{share}}",
        "in B": f"{found.rate_b:{share}}",
        "A - B, 95%": found.interval and " to ".join(f"{end:+{share}}" for end in found.interval),
        "effect": found.effect_size,
        "q": f"{found.q:.1g}",
        "same question": _matched(found.paired, share),
        "same length": _matched(found.length_matched, share),
    }


def _show(title: str, discoveries: Sequence["Difference"], examples: int, top: int | None = None) -> None:
    """Concepts that repeat an earlier one are named in its row."""
    alike = defaultdict(list)
    for found in discoveries:
        if found.same_as is not None:
            alike[found.same_as].append(str(found.feature))
    discoveries = [found for found in discoveries if found.same_as is None][:top]
    rows = [
        _row(found) | {"same steps": ", ".join(alike[found.feature or -1]) or None} for found in discoveries
    ]
    show_table(
        [{key: row[key] for key in row if any(other[key] is not None for other in rows)} for row in rows],
        title,
    )
    for found in discoveries[:examples]:
        name = " ".join(str(part) for part in (found.feature, found.label) if part is not None)
        show_text(f"\n  {name}, more often in {'A' if found.difference > 0 else 'B'}:")
        for letter, steps in (("A", found.examples_a), ("B", found.examples_b)):
            for step in steps:
                text = " ".join(step.text.split())
                text = text if len(text) <= _EXAMPLE_LETTERS else f"{text[:_EXAMPLE_LETTERS]}..."
                show_text(f"    {letter}  {text}  [{step.trace_id}, step {step.step}]")


def _show_corrected(result: "Comparison") -> None:
    """The user asked about these, so they are shown whether they differ or not."""
    rows = [
        {name: cell for name, cell in _row(found).items() if not name.startswith("same")}
        | {"uncorrected": "{:.1%} and {:.1%}".format(*found.uncorrected)}
        for found in result.moves
        if found.uncorrected
    ]
    show_table(rows, "Corrected by an audit (*)")
    show_table(list(map(audit_cells, result.audits)), "The audits")


def main(command: CompareCommand, settings: Settings) -> None:
    for name in ("top", "examples"):
        if getattr(command, name) < 0:
            raise SSAEError(f"--{name} is {getattr(command, name)}. It must be 0 or more.")
    if command.json and command.top != CompareCommand.top:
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
        cut_off = f"; {side.cut_off} cut off" if side.cut_off else ""
        unfamiliar = f"; {side.unfamiliar} more steps are unfamiliar" if side.unfamiliar else ""
        show_text(f"{letter}: {one_line(side.name)} ({sizes}{cut_off}{unfamiliar})")
    show_text(
        f"Questions in both sets: {result.shared_questions}. "
        f"Traces with one of like length in the other set: {result.matched_traces}."
    )
    moves = [row for row in result.moves if row.significant]
    of_moves = f"{len(moves)} of {len(result.moves)} moves and marks, and " if result.moves else ""
    show_text(
        f"{of_moves}{result.discoveries} of {len(result.differences)} features differ, "
        f"at a false discovery rate of {result.fdr:g}."
    )
    show_notes(result.notes)
    _show_corrected(result)
    _show("Moves and marks that differ, as shares of steps", moves, command.examples)
    for group, features in groupby(result.differences[: result.discoveries], lambda row: row.group):
        title = f"{group.capitalize()} features" if group else "Features"
        _show(title, list(features), command.examples, command.top)
