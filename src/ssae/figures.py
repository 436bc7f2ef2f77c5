"""What all figures share. Each analysis draws its figure in a `_plot` module."""

import io
from pathlib import Path
from typing import Any, Literal

from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, Formatter, FuncFormatter, LogLocator, NullLocator

from ssae.files import output_file, require_replaceable

_MARK = "Drawn by ssae"
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Creator": _MARK, "Date": None},
    "pdf": {"Creator": _MARK},
    "png": {"Software": _MARK},
}


def make_logarithmic(axes: Any, which: Literal["x", "y"]) -> None:
    """Give one axis a logarithmic scale, with plain numbers at 1, 2 and 5."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axis.set_major_formatter("{x:g}")


def _drawable(text: str) -> str:
    """`text` with what cannot be printed spelled out. It breaks an SVG, and fonts warn by printing it."""
    spaced = (" " if letter.isspace() and letter != "\n" else letter for letter in text)
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in spaced)


def _with_drawable_labels(formatter: Formatter) -> FuncFormatter:
    return FuncFormatter(lambda at, place: _drawable(str(formatter(at, place))))


def _keep_text_as_text(figure: Figure) -> None:
    """Any text in a figure may be a user's, so none is read as mathematics, and none holds control codes."""
    axes_of_numbers = []
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        # Ticks get their labels anew in each drawing, so it is the source of the labels that must change.
        formatter = axis.get_major_formatter()
        if isinstance(formatter, FixedFormatter | FuncFormatter | StrCategoryFormatter):
            axis.set_major_formatter(_with_drawable_labels(formatter))
        else:
            axes_of_numbers.append(axis)
    numbers = {
        tick.label1 for axis in axes_of_numbers for tick in (*axis.get_major_ticks(), *axis.get_minor_ticks())
    }
    for text in set(figure.findobj(Text)) - numbers:
        text.set(text=_drawable(text.get_text()), parse_math=False)


def rendered(figure: Figure, kind: str = "svg") -> bytes:
    """The bytes of the figure as a file of the `kind` svg, pdf or png."""
    _keep_text_as_text(figure)
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=_METADATA[kind])
    return file.getvalue()


def require_figure_file(path: Path) -> None:
    """Refuse a place for a figure that holds a file which ssae did not draw, or that cannot be written."""
    require_replaceable(path, "a figure", _MARK.encode())


def save_figure(figure: Figure, path: Path) -> None:
    with output_file(path) as draft:
        draft.write_bytes(rendered(figure, path.suffix[1:].lower()))
