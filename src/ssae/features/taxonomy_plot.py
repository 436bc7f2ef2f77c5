"""The figure of an explanation."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from ssae.store.explanations.record import CategoryShare


def taxonomy_figure(taxonomies: Mapping[str, Sequence[CategoryShare]]) -> Figure:
    """Figure 3: a panel for each named taxonomy, with each category's share."""
    columns = min(len(taxonomies), 2)
    rows = math.ceil(len(taxonomies) / columns)
    panel_inches = 0.9 + 0.36 * max(map(len, taxonomies.values()))
    figure = Figure((5.2 * columns, panel_inches * rows), layout="constrained")
    for number, (title, shares) in enumerate(taxonomies.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        for shift, label, percents in (
            (-0.2, "of live features", [100 * share.feature_share for share in shares]),
            (0.2, "of all activation", [100 * share.activation_share for share in shares]),
        ):
            bars = axes.barh([place + shift for place in range(len(shares))], percents, 0.38, label=label)
            axes.bar_label(bars, fmt="%.0f%%", fontsize=7, padding=2)
        categories = [share.category for share in shares]
        axes.set_yticks(range(len(shares)), categories, fontsize=9, parse_math=False)
        axes.set(xticks=[], xlim=(0, 100))
        axes.invert_yaxis()
        axes.set_title(title, fontsize=11, parse_math=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8, loc="upper right")
    return figure
