"""The figure of `stats`."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ssae.analysis.stats_tables import Statistics

_RARE = 0.1
"""A mark that takes no more of the steps in any group would vanish beside the moves."""
_INCHES_PER_BAR = 0.17


def _draw_shares(axes: Any, statistics: Statistics, group: str, colours: dict[str, Any]) -> None:
    """A bar for each of the names in `colours`."""
    rows = [row for row in statistics.shares if row.group == group]
    part = rows[0].part if rows else "thinking"  # It is another part only if no trace is finished.
    rows = [row for row in rows if row.part == part and row.name in colours]
    names = [f"{row.name} (audited)" if row.uncorrected else row.name for row in rows]
    axes.barh(names, [row.steps.value for row in rows], color=[colours[row.name] for row in rows])
    axes.hlines(names, [row.steps.low for row in rows], [row.steps.high for row in rows], "black", lw=1)
    axes.set(xlabel=f"share of steps: {part}", ylim=(len(colours) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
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


def statistics_figure(statistics: Statistics) -> Figure:
    """A row for each group: the shares of moves and common marks, timing, transitions, and the rare marks."""
    palette = colormaps["tab10" if len(statistics.moves) <= 10 else "tab20"]
    colours = {move: palette(place % palette.N) for place, move in enumerate(statistics.moves)}
    frequent = {row.name for row in statistics.shares if row.part == "thinking" and row.steps.value > _RARE}
    common = colours | {mark: "silver" for mark in statistics.marks if mark in frequent}
    rare = {mark: "silver" for mark in statistics.marks if mark not in frequent}
    columns, height = 4 if rare else 3, max(3.2, 1.1 + _INCHES_PER_BAR * max(len(common), len(rare)))
    figure = Figure((3.8 * columns, height * len(statistics.traces) + 0.3), layout="constrained")
    grid = figure.subplots(len(statistics.traces), columns, squeeze=False, sharex="col")
    for row, counts in zip(grid, statistics.traces, strict=True):
        row[0].set_title(counts.group, loc="left", fontweight="bold")
        _draw_shares(row[0], statistics, counts.group, common)
        _draw_timing(row[1], statistics, counts.group, colours)
        _draw_transitions(row[2], statistics, counts.group)
        if rare:
            row[3].set_title("rare marks, on a finer scale", fontsize=9)
            _draw_shares(row[3], statistics, counts.group, rare)
    for axes in grid.flat:
        axes.tick_params(labelbottom=True)
    rest = "Only audited shares are" if statistics.audits else "The shares are not"
    figure.supxlabel(f"Lines are 95% intervals. {rest} corrected for the classifier's mistakes.", fontsize=9)
    return figure
