"""Lists that were saved as text: as JSON by most tools, and as Python source by pandas."""

import ast
import json
import re
import warnings
from typing import Any

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.rows import Row

_LISTS = {
    names.plain(name) for name in names.CHAT + names.STEPS + names.SAMPLES + names.LABELS + names.OPTIONS
}
_NO_COMMA = re.compile(r"['\"]\s+['\"]")


def parsed(name: str, text: str) -> Any:
    """The list or object that `text` spells; otherwise `text`."""
    with warnings.catch_warnings(action="ignore"):  # LaTeX is full of invalid escapes.
        for parse in (json.loads, ast.literal_eval):
            try:
                value = parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            # Python joins the items of NumPy's ['a' 'b'] into one string.
            is_single = isinstance(value, list) and len(value) == 1 and isinstance(value[0], str)
            if parse is ast.literal_eval and is_single and _NO_COMMA.search(text):
                raise SSAEError(f"{name!r} holds a printed NumPy array. Save it as a list instead.")
            if isinstance(value, list) or (
                isinstance(value, dict) and all(isinstance(key, str) for key in value)
            ):
                return value
    return text


def with_lists_parsed(row: Row) -> Row:
    """`row` with real lists in the fields whose names promise one."""
    try:
        lists = {
            name: parsed(name, value)
            for name, value in row.record.items()
            if isinstance(value, str) and value.startswith("[") and names.plain(name) in _LISTS
        }
    except SSAEError as error:
        return row._replace(fault=str(error))
    return row._replace(record=row.record | lists) if lists else row
