"""HTML for objects that display themselves in a notebook. Plain strings are escaped."""

from collections.abc import Collection, Sequence

from markupsafe import Markup, escape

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
