"""Labelling steps in the terminal, with one key for each."""

import click
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ssae.cli.printing import one_line
from ssae.moves.teaching.session import Labelling
from ssae.moves.teaching.steps import Ask

_ANSWERS = {"y": True, "n": False, "s": None}
_KEYS = "y yes   n no   s skip   u undo   m more context   q finish"
_BRIEF_STEPS, _BRIEF_LETTERS = 2, 240


def _show(ask: Ask, heading: str, question: str, is_whole: bool, console: Console) -> None:
    def context(text: str) -> Text:
        line = one_line(text)
        return Text(line if is_whole or len(line) <= _BRIEF_LETTERS else f"{line[:_BRIEF_LETTERS]}...", "dim")

    console.print()
    console.rule(Text(heading), align="left")
    console.print(context(f"{ask.trace_id}, step {ask.step}. Question: {ask.question}"), end="\n\n")
    for text in ask.before if is_whole else ask.before[-_BRIEF_STEPS:]:
        console.print(Padding.indent(context(text), 2))
    console.print(Text(f"> {one_line(ask.text)}", "bold"))
    for text in ask.after:
        console.print(Padding.indent(context(text), 2))
    console.print(Text(f"\n{one_line(question)}\n{_KEYS}", "cyan"))


def _key() -> str:
    """The next key that means something. Ctrl-D finishes, as q does."""
    try:
        while (key := click.getchar().lower()) not in (*_ANSWERS, "u", "m", "q"):
            pass
    except EOFError:
        return "q"
    return key


def ask_in_terminal(labelling: Labelling, title: str, question: str, total: int | None) -> None:
    """Ask `question` of one step after another, until none is left or the user finishes."""
    console, ask, is_whole = Console(highlight=False), labelling.next_step(), False
    while ask is not None:
        counts = labelling.counts
        place = f"{sum(counts) + 1} of {total}" if total else f"{counts.yes} yes, {counts.no} no"
        _show(ask, f"{title} ({place})", question, is_whole, console)
        key = _key()
        is_whole = key == "m"
        if key == "q":
            return
        if key == "u":
            undone = labelling.undo()
            console.print("Taken back." if undone else "There is no answer to take back.")
            ask = undone or ask
        elif key in _ANSWERS:
            labelling.answer(ask, _ANSWERS[key])
            ask = labelling.next_step()
