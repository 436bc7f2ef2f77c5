"""The figure of `stats`."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ssae.analysis.stats_tables import Statistics

_RARE = 0.08
"""A mark that takes no more of the steps in any group is rare."""
_INCHES_PER_BAR = 0.19


def _draw_shares(axes: Any, statistics: Statistics, group: str, colours: dict[str, Any]) -> None:
    """A bar for each of the names in `colours`."""
    rows = [row for row in statistics.shares if row.group == group]
    part = rows[0].part if rows else "thinking"  # It is another part only if no trace is finished.
    rows = [row for row in rows if row.part == part and row.name in colours]
    names = [f"{row.name} (audited)" if row.uncorrected else row.name for row in rows]
    axes.barh(names, [row.steps.value for row in rows], color=[colours[row.name] for row in rows])
    axes.hlines(names, [row.steps.low for row in rows], [row.steps.high for row in rows], "black", lw=1)
    axes.set(xlabel=f"share of steps: {part}", ylim=(len(colours) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1, None))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_timing(axes: Any, statistics: Statistics, group: str, colours: dict[str, Any]) -> None:
    shares = {(row.name, row.tenth): row.steps.value for row in statistics.timing if row.group == group}
    if tenths := sorted({tenth for _, tenth in shares}):
        layers = [[shares[move, tenth] for tenth in tenths] for move in statistics.moves]
        axes.stackplot((np.array(tenths) + 0.5) / 10, layers, colors=list(colours.values()))
    for answer in statistics.answers:
        if answer.group == group:
            found = f"found in {answer.found} of {answer.traces}"
            axes.set_title(f"{answer.share_after.value:.0%} follows the first answer ({found})", fontsize=9)
    axes.set(xlabel="place in the thinking", xlim=(0.05, 0.95), ylim=(1, 0), yticks=[])
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


def _draw_transitions(axes: Any, statistics: Statistics, group: str) -> None:
    moves = statistics.moves
    shares = np.zeros((len(moves), len(moves)))
    for row in statistics.transitions:
        if row.group == group:
            y, x, share = moves.index(row.move), moves.index(row.next), row.share.value
            shares[y, x] = share
            colour = "white" if share > 0.5 else "black"
            axes.text(x, y, f"{100 * share:.0f}", ha="center", va="center", size=7, color=colour)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(moves)), moves, rotation=45, ha="right")
    axes.set_yticks(range(len(moves)), moves)
    axes.set_xlabel("the next move, %")


def _mark_panels(statistics: Statistics) -> list[list[str]]:
    """The common marks and the rare ones, which would vanish on the same axis."""
    common = {row.name for row in statistics.shares if row.part == "thinking" and row.steps.value > _RARE}
    panels = ([mark for mark in statistics.marks if (mark in common) == wanted] for wanted in (True, False))
    return list(filter(None, panels))


def statistics_figure(statistics: Statistics) -> Figure:
    """A row for each group: the shares of moves, their timing, their transitions, and the shares of marks."""
    palette = colormaps["tab10" if len(statistics.moves) <= 10 else "tab20"]
    colours = {move: palette(place % palette.N) for place, move in enumerate(statistics.moves)}
    panels = _mark_panels(statistics)
    height = max(3.2, 0.7 + _INCHES_PER_BAR * max(map(len, [statistics.moves, *panels])))
    figure = Figure((10.5 + 3 * len(panels), height * len(statistics.traces) + 0.3), layout="constrained")
    grid = figure.subplots(len(statistics.traces), 3 + len(panels), squeeze=False, sharex="col")
    for (shares, timing, transitions, *of_marks), counts in zip(grid, statistics.traces, strict=True):
        shares.set_title(counts.group, loc="left", fontweight="bold")
        _draw_shares(shares, statistics, counts.group, colours)
        _draw_timing(timing, statistics, counts.group, colours)
        _draw_transitions(transitions, statistics, counts.group)
        for axes, marks in zip(of_marks, panels, strict=True):
            _draw_shares(axes, statistics, counts.group, dict.fromkeys(marks, "silver"))
    for axes in grid.flat:
        axes.tick_params(labelbottom=True)
    rest = "Only audited shares are" if statistics.audits else "The shares are not"
    figure.supxlabel(f"Lines are 95% intervals. {rest} corrected for the classifier's mistakes.", fontsize=9)
    return figure
