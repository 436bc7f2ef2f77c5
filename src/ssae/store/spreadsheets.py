"""Tables as CSV that is safe to open in a spreadsheet."""

from typing import TYPE_CHECKING, Any

from ssae.store.sets import number_of

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _inert(cell: Any) -> Any:
    """A spreadsheet would run a text such as "=1+1" or "-x", unless an apostrophe stands before it."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula and number_of(cell) is None else cell


def as_csv(frame: "pd.DataFrame", line_end: str = "\r\n") -> str:
    """The table as CSV, in which no text is a formula."""
    inert = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        inert[name] = frame[name].map(_inert)
    return inert.rename(columns=_inert).to_csv(index=False, lineterminator=line_end)
