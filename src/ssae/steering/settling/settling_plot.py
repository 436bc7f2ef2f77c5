"""The figure of accuracy against the tokens of thinking."""

from dataclasses import astuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ssae.steering.settling.settling import Settling

_CURVES = {"accuracy": "right", "agreement": "the same as after all the thinking"}


def settling_figure(settling: Settling) -> Figure:
    figure = Figure((7, 4.2), layout="constrained")
    axes, tokens = figure.subplots(), [budget.tokens for budget in settling.budgets]
    for name, label in _CURVES.items():
        if getattr(settling.budgets[0], name):
            value, low, high = np.array([astuple(getattr(budget, name)) for budget in settling.budgets]).T
            (line,) = axes.plot(tokens, value, ".-", label=label, clip_on=False)
            axes.fill_between(tokens, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(
        title=f"The answers of {settling.llm} if its thinking is cut short",
        xlabel="mean tokens of thinking, with the same limit for every trace",
        ylabel=f"answers of {len(settling.traces):,} traces, with 95% intervals",
        xlim=(0, None),
        ylim=(0, 1),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return figure
