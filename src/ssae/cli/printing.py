"""Results on standard output. Under a launcher, only the main process prints."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ssae.console import is_main_process, printable

_NOTE_WIDTH = 110


def show_text(text: str) -> None:
    if is_main_process():
        print(printable(text))


def show_json(result: Mapping[str, Any]) -> None:
    """Print one line of JSON, in ASCII. JSON has no NaN or infinity, so these become null."""
    finite = json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)
    show_text(json.dumps(finite))


def _lines(result: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    width = max(map(len, result), default=0)
    for name, value in result.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}"
            yield from _lines(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{name:<{width}}  {format(value, '.4g') if isinstance(value, float) else value}"


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a result as JSON, or with a line for each of its values."""
    if as_json:
        show_json(result)
    else:
        show_text("\n".join(_lines(result)))


def one_line(text: str) -> str:
    """A user's name for something, in a form that cannot break a line or drive the terminal."""
    return printable(" ".join(text.split()))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else one_line(str(value))


def show_notes(notes: Sequence[str]) -> None:
    """Print each as a paragraph."""
    for note in notes:
        show_text("\n" + textwrap.fill(one_line(note), _NOTE_WIDTH))


def show_table(rows: Sequence[Mapping[str, Any]], title: str | None = None) -> None:
    """Print an empty line, then columns that are named after the keys. No rows print nothing."""
    if not rows:
        return
    heads = [one_line(name).replace("_", " ") for name in rows[0]]
    lines = [heads, *(list(map(_cell, row.values())) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    show_text(f"\n{title}" if title else "")
    for line in lines:
        show_text("  " + "  ".join(map(str.ljust, line, widths)).rstrip())
