"""`ssae steer`."""

from dataclasses import asdict, field
from pathlib import Path
from typing import Annotated

import tyro
from rich.console import Console
from rich.text import Text

import ssae
from ssae.cli.command import MODEL, ModelCommand, Settings, Switch
from ssae.cli.printing import show_json
from ssae.console import printable
from ssae.errors import SSAEError

Amounts = Annotated[tyro.conf.UseAppendAction[list[str]], tyro.conf.arg(metavar="FEATURE=VALUE")]
Features = Annotated[tyro.conf.UseAppendAction[list[str]], tyro.conf.arg(metavar="FEATURE")]

_MARKS = {"kept": ("", "", ""), "removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}


class SteerCommand(ModelCommand):
    """Edit the code of one step of each trace, and decode it. A FEATURE is a number or a name."""

    example = "traces.jsonl -m math-small --limit 1 --step 1 --on 7"
    everyday = "data model step move behaviours_of on off set continue_steps limit json"
    repeatable = ("set", "scale", "on", "off")

    model: Annotated[str, MODEL]
    """A model's or a run's folder, a Hub id, or math-small."""
    step: int
    """The step to edit, from 0; -1 is the last."""
    move: Annotated[str | None, tyro.conf.arg(metavar="MOVE")] = None
    """Give the step the behaviours of a move, such as verify, and keep its content."""
    behaviours_of: Annotated[str | None, tyro.conf.arg(metavar="TEXT")] = None
    """Give the step the behaviours of this text, and keep its content."""
    set: Amounts = field(default_factory=list)
    """Give a feature this value in the code, where a strong one has about 0.3. The activations that other
    commands show are such values times the step's norm."""
    scale: Amounts = field(default_factory=list)
    """Multiply a feature by this."""
    on: Features = field(default_factory=list)
    """Raise a feature by 0.4, which makes it one of the step's strongest."""
    off: Features = field(default_factory=list)
    """Set a feature to 0."""
    other: Annotated[str | None, tyro.conf.arg(metavar="TEXT")] = None
    """A second step for the same context. The features that the two share are listed."""
    other_trace: Annotated[str | None, tyro.conf.arg(metavar="ID")] = None
    """Take the second step from this trace of the data."""
    modulate: float | None = None
    """Multiply the features that the two steps share by this."""
    exchange: Switch = False
    """Put the second step's unique features in place of the first's."""
    interpolate: float | None = None
    """Go this share of the way to the second step's code."""
    continue_steps: int = 0
    """Let the backbone write so many more steps after the edited one."""
    guided: bool = True
    """frozen: let the encoder hold the decoder to the edit. Without it, edits often fail."""
    max_tokens: int | None = None
    """End a decoded step here."""
    explanation: Path | None = None
    """The folder with the labels, if `ssae explain` was given one."""


def _amounts(flag: str, given: list[str]) -> dict[str, float]:
    amounts = {}
    for item in given:
        name, _, value = item.rpartition("=")
        try:
            if not name or name in amounts:
                raise ValueError
            amounts[name] = float(value)
        except ValueError:
            raise SSAEError(
                f"{flag} {item}: give FEATURE=NUMBER, such as 7=0.5, once for a feature."
            ) from None
    return amounts


def _show(result: "ssae.Steered") -> None:
    if result.step is None:
        return
    diff = Text()
    for kind, text in result.diff():
        opening, closing, colour = _MARKS[kind]
        diff.append(opening + printable(text) + closing, colour)
    lines: list[tuple[str, str | Text | None]] = [("original", result.original)]
    lines += [("  does", "; ".join(result.behaviours or ()) or None), ("other", result.other)]
    for name, numbers in asdict(result.overlap).items() if result.overlap else ():
        lines.append((name.replace("_", " "), " ".join(map(str, numbers)) or "none"))
    lines += [("reconstruction", result.reconstruction), ("steered", result.steered)]
    lines += [("  does", "; ".join(result.steered_behaviours or ()) or None)]
    lines += [("change", diff if result.steered != result.reconstruction else "none")]
    lines += [("then", step) for step in result.continuation or ()]
    console = Console(soft_wrap=True)
    console.print(Text(printable(f"Trace {result.id}, step {result.step}"), "bold"))
    for name, value in lines:
        if value is not None:
            shown = printable(value) if isinstance(value, str) else value
            console.print(Text.assemble((f"  {name:<16}", "dim"), shown))


def main(command: SteerCommand, settings: Settings) -> None:
    settings |= {"set": _amounts("--set", command.set), "scale": _amounts("--scale", command.scale)}
    for result in ssae.steer(**settings):
        if command.json:
            show_json({name: value for name, value in asdict(result).items() if name != "fields"})
        else:
            _show(result)
