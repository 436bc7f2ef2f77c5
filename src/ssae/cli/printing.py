"""Results on standard output."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ssae.console import is_main_process, printable


def _lines(result: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    width = max(map(len, result))
    for name, value in result.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}"
            yield from _lines(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{name:<{width}}  {format(value, '.4g') if isinstance(value, float) else value}"


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    return printable(" ".join(text.split()))


def show_table(rows: Sequence[Mapping[str, Any]], title: str | None = None) -> None:
    """Columns named after the keys, after an empty line. Nothing if there are no rows."""
    if not rows:
        return
    lines = [[name.replace("_", " ") for name in rows[0]], *(list(map(_cell, row.values())) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{printable(title)}" if title else "")
    for line in lines:
        print("  " + "  ".join(map(str.ljust, line, widths)).rstrip())


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print once, also under a launcher."""
    if is_main_process():
        print(json.dumps(result) if as_json else printable("\n".join(_lines(result))))
