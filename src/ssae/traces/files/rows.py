"""What every container yields: rows, each knowing where it came from."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ssae.errors import SSAEError

MAX_ROW_SIZE = 32_000_000
"""Characters per row: room for a pool of 200 traces of 32K tokens."""
MAX_TEXT_SIZE = 2_000_000
"""Characters per question or solution. A 32K-token trace has about 110,000."""
MAX_DEPTH = 200
"""Lists and objects inside each other. Python's own tools run out of stack at a few hundred."""
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
ROW_TOO_LARGE = f"The row has more than {MAX_ROW_SIZE:,} characters. Spread its samples over several rows."

Record = dict[str, Any]
Notice = Callable[[str], None]
"""Counts one occurrence of something that the user should hear of, such as text that was left out."""


class Row(NamedTuple):
    """One record of a file, or the reason why it could not be parsed."""

    place: str
    """For messages: "line 3" or "row 3", counted from 1."""
    record: Record
    fault: str | None = None
    tool: str | None = None


def storable(value: Any, notice: Notice) -> Any:
    """`value` with U+FFFD for each lone surrogate, which no tokenizer or file takes. Its depth is checked."""
    level, is_whole = [value], True
    for _ in range(MAX_DEPTH):
        inside: list[Any] = []
        for item in level:
            if isinstance(item, str):
                is_whole = is_whole and (item.isascii() or not _HALF_CHARACTER.search(item))
            elif isinstance(item, dict):
                inside += (*item, *item.values())
            elif isinstance(item, list):
                inside += item
        if not (level := inside):
            break
    else:
        raise SSAEError(f"The row is nested too deeply, over {MAX_DEPTH} levels. Flatten it.")
    if is_whole:
        return value
    notice("rows with half of a Unicode character, which became U+FFFD")
    return _mended(value)


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {_mended(key): _mended(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mended, value))
    return _HALF_CHARACTER.sub("\ufffd", value) if isinstance(value, str) else value
