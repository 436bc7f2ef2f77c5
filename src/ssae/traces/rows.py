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


def storable(value: Any, notice: Notice, depth: int = 0) -> Any:
    """`value` with U+FFFD for each lone surrogate, which no tokenizer or file takes. Its depth is checked."""
    if isinstance(value, str):
        if value.isascii() or not _HALF_CHARACTER.search(value):
            return value
        notice("texts with half of a Unicode character, which became U+FFFD")
        return _HALF_CHARACTER.sub("\ufffd", value)
    if not isinstance(value, list | dict):
        return value
    if depth > MAX_DEPTH:
        raise SSAEError(f"The row is nested too deeply, over {MAX_DEPTH} levels. Flatten it.")
    if isinstance(value, list):
        return [storable(item, notice, depth + 1) for item in value]
    return {storable(str(key), notice): storable(item, notice, depth + 1) for key, item in value.items()}
