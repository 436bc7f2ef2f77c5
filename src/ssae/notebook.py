"""Results as DataFrames, and as HTML for a notebook. Plain strings are escaped."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_CHARACTERS = 20, 300
_CELL = Markup('<{0} style="text-align: left; white-space: pre-wrap">{1}</{0}>')


def marked(pieces: Sequence[str], places: Collection[int]) -> Markup:
    return Markup().join(
        Markup("<mark>{}</mark>").format(piece) if place in places and piece else escape(piece)
        for place, piece in enumerate(pieces)
    )


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], above: str = "") -> str:
    lines = Markup().join(
        Markup("<tr>{}</tr>").format(Markup().join(_CELL.format(tag, cell) for cell in row))
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    )
    # Or MathJax would read what lies between two prices as maths.
    return str(
        Markup('<div class="tex2jax_ignore mathjax_ignore"><p>{}</p>{}<table>{}</table></div>').format(
            title, above, lines
        )
    )


def with_fields(rows: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> "pd.DataFrame":
    """A DataFrame from pairs of a result's row and its trace's own fields, which come last.

    A field that has the name of one of the result's columns gets "field_" before it.
    """
    import pandas as pd

    pairs = list(rows)
    frame = pd.DataFrame([dict(row) for row, _ in pairs])
    own = pd.DataFrame([dict(fields) for _, fields in pairs], index=frame.index)
    taken = {*frame.columns, *own.columns}
    for name in own.columns.intersection(frame.columns):
        renamed = f"field_{name}"
        while renamed in taken:
            renamed = f"field_{renamed}"
        taken.add(renamed)
        own = own.rename(columns={name: renamed})
    return frame.join(own)


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and value != value):
        return ""
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


class Tabular(ABC):
    """A result that is a table. A notebook shows its first rows."""

    @abstractmethod
    def to_pandas(self) -> "pd.DataFrame": ...

    def _title(self) -> str:
        return type(self).__name__

    def _repr_html_(self) -> str:
        frame = self.to_pandas()
        title = self._title()
        if len(frame) > _MOST_ROWS:
            title += f" (the first {_MOST_ROWS} of {len(frame):,} rows; to_pandas() has all)"
        rows = [list(map(_cell, row)) for row in frame.head(_MOST_ROWS).itertuples(index=False)]
        return table(title, list(map(str, frame.columns)), rows)
