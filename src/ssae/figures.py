"""What all figures share. Each analysis draws its figure in its `figure` module."""

import io
from pathlib import Path
from typing import Any, Literal

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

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


def rendered(figure: Figure, kind: str = "svg") -> bytes:
    """The bytes of the figure as a file of the `kind` svg, pdf or png."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=_METADATA[kind])
    return file.getvalue()


def require_figure_file(path: Path) -> None:
    """Refuse a place for a figure that holds a file which ssae did not draw, or that cannot be written."""
    require_replaceable(path, "a figure", _MARK.encode())


def save_figure(figure: Figure, path: Path) -> None:
    with output_file(path) as draft:
        draft.write_bytes(rendered(figure, path.suffix[1:].lower()))
