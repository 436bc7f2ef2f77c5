"""The figure of `stats` by a numeric field."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ssae.analysis.stats_tables import CurvePoint, Statistics

_COLUMNS = 4
_LINE_POINTS = 10
_MOST_TOLD = 3
"""With more series than this, a panel's title has no room to say how each changes."""
_UNITS = {
    "move": "of thinking steps",
    "mark": "of thinking steps",
    "outcome": "of traces",
    "length": "per trace",
}


def _is_geometric(places: np.ndarray) -> bool:
    """Whether the sorted values lie much more evenly on a logarithmic axis, as learning rates do."""
    if places[0] <= 0 or places[-1] < 30 * places[0]:
        return False
    plain, logarithmic = (np.diff(values).max() / np.ptp(values) for values in (places, np.log(places)))
    return logarithmic < plain


def _draw_curve(axes: Any, points: list[CurvePoint], colour: Any, changes: bool) -> None:
    places, found = [point.at for point in points], [point.estimate for point in points]
    axes.fill_between(
        places, [at.low for at in found], [at.high for at in found], color=colour, alpha=0.15, lw=0
    )
    style = "-" if changes else ":"
    axes.plot(places, [at.value for at in found], linestyle=style, marker="o", markersize=3, color=colour)


def trends_figure(statistics: Statistics) -> Figure:
    """A panel for each measure, with a curve and its 95% intervals for each series."""
    panels: dict[tuple[str, str], dict[str, list[CurvePoint]]] = defaultdict(lambda: defaultdict(list))
    for point in statistics.curves:
        panels[point.kind, point.name][point.series].append(point)
    occurring = {(point.kind, point.name) for point in statistics.curves if point.estimate.value}
    shown = [key for key in panels if key in occurring or key[0] not in ("outcome", "mark")]
    changes = {(trend.kind, trend.name, trend.series): trend.change for trend in statistics.trends}
    series = list(dict.fromkeys(point.series for point in statistics.curves))
    palette = colormaps["tab10" if len(series) <= 10 else "tab20"]
    colours = {name: palette(place % palette.N) for place, name in enumerate(series)}
    is_geometric = _is_geometric(np.unique([point.at for point in statistics.curves]))

    rows = -(-len(shown) // _COLUMNS)
    figure = Figure((13, 2.8 * rows + 0.5), layout="constrained")
    for place, (kind, name) in enumerate(shown, 1):
        axes, told = figure.add_subplot(rows, _COLUMNS, place), []
        for of_series, points in panels[kind, name].items():
            change = changes.get((kind, name, of_series))
            _draw_curve(axes, points, colours[of_series], change is not None)
            if change and len(series) <= _MOST_TOLD:
                told.append(change if len(series) == 1 else f"{of_series} {change}")
        axes.set_title(name, loc="left", fontweight="bold", fontsize=10, pad=6 + _LINE_POINTS * len(told))
        axes.text(0, 1.01, "\n".join(told), transform=axes.transAxes, va="bottom", fontsize=8)
        axes.set(xlabel=statistics.along, ylabel=_UNITS[kind], ylim=(0, None))
        if is_geometric:
            axes.set_xscale("log")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if kind != "length":
            axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes.spines[["top", "right"]].set_visible(False)

    key = [Line2D([], [], color=colours[name], label=name) for name in series if len(series) > 1]
    key.append(Line2D([], [], color="grey", label="changes"))
    key.append(Line2D([], [], color="grey", linestyle=":", label="not shown to change"))
    figure.legend(handles=key, loc="outside upper center", ncols=6, frameon=False)
    figure.supxlabel("Shares of moves and marks are not corrected for the classifier's mistakes.", fontsize=9)
    return figure
