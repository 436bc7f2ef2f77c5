"""The figure of a sweep."""

from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ssae.steering.sweeps.sweep_results import Arm, Sweep

_PANELS = {
    "steps": "steps with the move",
    "solutions": "solutions with the move",
    "steps_by_rules": "steps, by the rules",
    "accuracy": "accuracy",
    "cut_off": "cut off, and so wrong",
    "tokens": "tokens",
    "garbled": "garbled solutions",
}
_STYLES = {
    "vector": {"color": "C0", "fmt": "o-"},
    "random": {"color": "grey", "fmt": ".--"},
    "prompt": {"color": "C1", "fmt": "s"},
    "choice": {"color": "C2", "fmt": "^"},
    "unsteered": {"color": "black", "fmt": "o"},
}
_SHIFTS = {"random": 0.04, "prompt": -0.06, "choice": 0.08}
"""Arms of one strength stand a little apart, so that their intervals do not hide each other."""


def _draw(axes: Any, arms: Sequence[Arm], measure: str) -> None:
    for method, style in _STYLES.items():
        if not any(arm.method == method for arm in arms):
            continue
        drawn = (method, "unsteered") if method in ("vector", "random") else (method,)
        points = sorted(
            (arm.strength + _SHIFTS.get(arm.method, 0), found.value, found.low, found.high)
            for arm in arms
            if arm.method in drawn and (found := getattr(arm.measures, measure))
        )
        if not points:
            continue
        errors = [[max(p[1] - p[2], 0) for p in points], [max(p[3] - p[1], 0) for p in points]]
        axes.errorbar(
            [p[0] for p in points], [p[1] for p in points], errors, label=method, lw=1, clip_on=False, **style
        )
    highest = max([found.high for arm in arms if (found := getattr(arm.measures, measure))], default=0)
    axes.set_ylim(0, 1.08 * max(highest, 0.05))
    if measure != "tokens":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)


def sweep_figure(sweep: Sweep) -> Figure:
    """A row for each move: each measure against the strength, with its 95% interval."""
    with rc_context({"text.parse_math": False}):  # A dollar sign in a user's name is text.
        figure = Figure((16, 0.7 + 2.3 * len(sweep.moves)), layout="constrained")
        grid = figure.subplots(len(sweep.moves), len(_PANELS), squeeze=False, sharex=True)
        legend: dict[str, Any] = {}
        for row, move in zip(grid, sweep.moves, strict=True):
            for axes, measure in zip(row, _PANELS, strict=True):
                _draw(axes, [arm for arm in sweep if arm.move == move], measure)
            row[0].set_ylabel(move, fontweight="bold")
            legend |= {
                label: handle for handle, label in zip(*row[-1].get_legend_handles_labels(), strict=True)
            }
        for top, bottom, title in zip(grid[0], grid[-1], _PANELS.values(), strict=True):
            top.set_title(title, fontsize=10)
            bottom.set_xlabel("strength")
        figure.legend(
            list(legend.values()), list(legend), frameon=False, ncols=len(legend), loc="outside lower center"
        )
    return figure
