"""Results on standard output."""

import json
from collections.abc import Iterator, Mapping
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


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print once, also under a launcher."""
    if is_main_process():
        print(json.dumps(result) if as_json else printable("\n".join(_lines(result))))
