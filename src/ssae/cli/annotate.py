"""`ssae annotate`."""

from collections import Counter
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from ssae.cli.command import MODEL, OUT_FOLDER, AnalysisCommand, Settings, WithMarks
from ssae.cli.printing import show_json, show_table, show_text
from ssae.console import is_main_process, printable

if TYPE_CHECKING:
    from ssae.moves.annotate import AnnotatedTrace, Names

_CONTEXT_SHOWN = 100
_COLOURS = ("blue", "cyan", "magenta", "green", "yellow", "red", "bright_black", "bold green")
"""For the moves in the head's order. They are the terminal's own colours, which suit its background."""


class AnnotateCommand(AnalysisCommand, WithMarks):
    """Give each step its move, its marks, its strongest features, and those behind its move."""

    example = "traces.jsonl --limit 3"
    everyday = "data model out limit marks json"

    model: Annotated[str | None, MODEL] = None
    """A model that has a head for moves. For files it is think-small, which comes with ssae."""
    out: Annotated[Path | None, OUT_FOLDER] = None
    """Write a store here, and show counts in place of the traces. Run the same command again to resume."""


def _as_json(found: "AnnotatedTrace", names: "Names") -> dict[str, Any]:
    return {
        "id": found.trace.id,
        "moves": found.moves,
        **{mark: [mark in marks for marks in found.marks] for mark in names.marks},
        "behaviours": found.behaviours,
        "behaviour_values": found.behaviour_values,
        "move_probabilities": found.move_probabilities,
        "mark_probabilities": found.mark_probabilities,
        "concepts": found.concepts,
        "concept_values": found.concept_values,
        "drivers": found.drivers,
        "unfamiliar": found.unfamiliar,
    }


def _show_trace(found: "AnnotatedTrace", names: "Names") -> None:
    colours = dict(zip(names.moves, cycle(_COLOURS)))
    table = Table(box=None, show_header=False)
    table.add_column(justify="right", style="dim", no_wrap=True)
    table.add_column(no_wrap=True, min_width=max(map(len, names.moves)))
    table.add_column(overflow="fold")
    steps = zip(found.trace.steps, found.moves, found.marks, strict=True)
    for number, (step, move, marks) in enumerate(steps):
        for role, said in step.context:
            table.add_row("", Text(role, "dim"), Text(printable(shorten(said, _CONTEXT_SHOWN)), "dim"))
        kind = Text(printable(move), colours[move]) if move else Text("call" if step.kind == "call" else "")
        if found.unfamiliar[number]:
            kind = Text("unfamiliar", "dim")
        kind.append(printable("".join(f" +{mark}" for mark in marks)), "bold")
        text = Text(printable(step.text))
        if does := found.description(number):
            text.append(printable(f"  [{does}]"), "dim italic")
        if drivers := "; ".join(found.driver_names(number)):
            text.append(printable(f"\n  {move} from: {drivers}"), "dim")
        table.add_row(str(number), kind, text)
    title = Text(printable(f"Trace {found.trace.id}" + ("" if found.moves else ": no steps")), "bold")
    if is_main_process():
        Console().print(Group(title, Text(printable(found.trace.question), "dim"), table, ""))


def _show_counts(traces: Iterable["AnnotatedTrace"], names: "Names", out: Path) -> None:
    counts, unfamiliar = Counter[str | None](), 0
    for found in traces:
        counts.update(found.moves)
        unfamiliar += sum(found.unfamiliar)
        counts.update(mark for marks in found.marks for mark in marks)
    steps = sum(counts[move] for move in names.moves)
    show_text(f"{out} holds the moves of {steps:,} steps. `ssae annotate {out}` shows them.")
    if unfamiliar:
        show_text(f"{unfamiliar:,} more have no move, since they are unlike all that the head learned from.")
    for kind, listed in (("move", names.moves), ("mark", names.marks)):
        show_table(
            [{kind: name, "steps": counts[name], "share": counts[name] / max(steps, 1)} for name in listed]
        )


def main(command: AnnotateCommand, settings: Settings) -> None:
    from ssae.moves.annotate import annotate_each

    names, traces = annotate_each(**settings)
    if command.out and not command.json:
        return _show_counts(traces, names, command.out)
    for found in traces:
        if command.json:
            show_json(_as_json(found, names))
        else:
            _show_trace(found, names)
