"""`ssae find`."""

from dataclasses import asdict, field
from typing import TYPE_CHECKING, Annotated, Literal

from rich.console import Console
from rich.text import Text
from tyro import conf

import ssae
from ssae.cli.command import Settings, Switch, ThinkingCommand, WithMarks
from ssae.cli.printing import show_json, show_text
from ssae.console import is_main_process, log, printable

if TYPE_CHECKING:
    from ssae.analysis.find import FoundStep

Names = Annotated[conf.UseAppendAction[list[str]], conf.arg(metavar="NAME")]


class FindCommand(ThinkingCommand, WithMarks):
    """Find steps by their move, marks or feature, or steps that do the same thing as given ones."""

    example = "runs/mine --move verify --where correct=false"
    everyday = "data model move mark feature like where top order marks json"
    repeatable = ("where", "move", "mark", "like")

    move: Names = field(default_factory=list)
    """A move, such as verify. If it is given several times, a step must have one of them."""
    mark: Names = field(default_factory=list)
    """A mark, such as doubt. If it is given several times, a step must have all of them."""
    feature: Annotated[str | None, conf.arg(metavar="FEATURE")] = None
    """The number or the label of a feature that must be active. A concept must be strong."""
    like: Annotated[conf.UseAppendAction[list[str]], conf.arg(metavar="TEXT")] = field(default_factory=list)
    """Rank steps by the features that they share with this one, or with several. It runs the model."""
    top: int | None = None
    """How many steps to print. By default it is 20, but --json without --like prints all."""
    order: Literal["strongest", "random", "data"] = "strongest"
    """The strongest are the clearest cases. For a fair sample, take random."""
    neighbours: int = 1
    """How many steps to show before and after each."""
    thinking_only: Switch = False
    """Leave out the steps of the write-up."""


def _show(found: "FoundStep", console: Console) -> None:
    about = [found.id, f"step {found.step} of {found.steps}", *filter(None, [found.move]), *found.marks]
    console.print(Text(printable(f"{', '.join(about)} ({found.score:.2f})"), "bold"))
    for place, text in enumerate((*found.before, found.text, *found.after), -len(found.before)):
        line = printable(" ".join(text.split()))
        console.print(Text(f"    {line}", "dim") if place else Text(f"  > {line}"))
    if found.drivers:
        console.print(Text(printable(f"    shares: {'; '.join(map(str, found.drivers))}"), "italic"))
    console.print()


def main(command: FindCommand, settings: Settings) -> None:
    from ssae.analysis.find import USUAL_TOP

    if command.top is None and not command.json:
        settings["top"] = USUAL_TOP
    found, console = ssae.find(**settings), Console(soft_wrap=True, quiet=not is_main_process())
    for step in found:
        if command.json:
            show_json(asdict(step))
        else:
            _show(step, console)
    if found.feature is not None and not command.json:
        strong = f" It is strong from an activation of {found.level:.2f}." if found.level else ""
        show_text(f"Feature {found.feature}: {found.label or 'no name that holds here'}.{strong}")
    outcome = "were ranked" if command.like else "match"
    (log.info if command.json else show_text)(
        f"{found.matches:,} of {found.searched:,} steps {outcome}, and {len(found):,} are shown."
    )
