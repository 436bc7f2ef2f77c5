"""Results as DataFrames, and as HTML for a notebook. Plain strings are escaped."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from markupsafe import Markup, escape

if TYPE_CHECKING:
    import pandas as pd

TraceRow = tuple[Mapping[str, Any], Mapping[str, Any]]
"""A row of a result, and its trace's own fields."""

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


def with_fields(rows: Iterable[TraceRow]) -> "pd.DataFrame":
    """A DataFrame in which the traces' own fields come last.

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


def preview(title: str, frame: "pd.DataFrame", rows: int | None = None) -> str:
    """The first rows of a table. `rows` is how many it has, if `frame` is only its start."""
    rows = len(frame) if rows is None else rows
    if rows > _MOST_ROWS:
        title += f" (the first {_MOST_ROWS} of {rows:,} rows; to_pandas() has all)"
    cells = [list(map(_cell, row)) for row in frame.head(_MOST_ROWS).itertuples(index=False)]
    return table(title, list(map(str, frame.columns)), cells)


class Tabular(ABC):
    """A result that is a table. A notebook shows its first rows."""

    @abstractmethod
    def to_pandas(self) -> "pd.DataFrame": ...

    def _title(self) -> str:
        return type(self).__name__

    def _repr_html_(self) -> str:
        return preview(self._title(), self.to_pandas())


class Figures(Tabular):
    """A dataclass whose table is one row."""

    def to_pandas(self) -> "pd.DataFrame":
        """One row. Nested values become columns with a dot in their names."""
        import pandas as pd

        return pd.json_normalize(asdict(self))  # type: ignore[call-overload]

    def _repr_html_(self) -> str:
        figures = self.to_pandas().iloc[0].items()
        return table(self._title(), ["name", "value"], [[name, _cell(value)] for name, value in figures])


class OfTraces(Tabular):
    """A result whose rows belong to traces."""

    @abstractmethod
    def _rows(self) -> Iterator[TraceRow]: ...

    def to_pandas(self) -> "pd.DataFrame":
        """A DataFrame, whose last columns are the traces' own fields."""
        return with_fields(self._rows())


_Result = TypeVar("_Result", bound=OfTraces)


class ResultList(list[_Result], OfTraces):
    """A list with a result for each trace. Its table has the rows of them all."""

    def _title(self) -> str:
        return f"{len(self):,} traces"

    def _rows(self) -> Iterator[TraceRow]:
        return (row for result in self for row in result._rows())

    def _repr_html_(self) -> str:
        first = with_fields(islice(self._rows(), _MOST_ROWS))
        return preview(self._title(), first, sum(1 for _ in self._rows()))
