"""What every container yields: rows, each knowing where it came from."""

from collections.abc import Callable
from typing import Any, NamedTuple

MAX_ROW_SIZE = 32_000_000
"""Characters per row: room for a pool of 200 traces of 32K tokens."""
MAX_TEXT_SIZE = 2_000_000
"""Characters per question or solution. A 32K-token trace has about 110,000."""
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
