"""The figure of the probes."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ssae.checking.probes.probing import LOWER_IS_BETTER, ProbeTable
from ssae.figures import make_logarithmic


def probe_figure(tables: Sequence[ProbeTable]) -> Figure:
    """Figure 1: a panel for each target, with each input's figure and its interval."""
    columns = max(min(len(tables), 2), 1)
    figure = Figure((5.2 * columns, 3.3 * max(-(-len(tables) // columns), 1)), layout="constrained")
    for number, table in enumerate(tables, 1):
        axes = figure.add_subplot(-(-len(tables) // columns), columns, number)
        inputs = list(dict.fromkeys(row.input for row in table.rows))
        for kind, shift, colour in (("none", 0, "grey"), ("linear", -0.17, "C0"), ("mlp", 0.17, "C1")):
            if rows := [row for row in table.rows if row.probe == kind]:
                places = [inputs.index(row.input) + shift for row in rows]
                found = [row.metrics[table.headline] for row in rows]
                axes.hlines(places, [score.low for score in found], [score.high for score in found], colour)
                label = None if kind == "none" else kind
                axes.plot(
                    [score.value for score in found], places, "o", color=colour, markersize=4, label=label
                )
        if "code" in inputs:
            axes.axhspan(inputs.index("code") - 0.5, inputs.index("code") + 0.5, color="0.93", zorder=0)
        axes.set_yticks(range(len(inputs)), [name.replace("_", " ") for name in inputs], fontsize=9)
        better = "lower" if table.headline in LOWER_IS_BETTER else "higher"
        axes.set(ylim=(len(inputs) - 0.5, -0.5))
        axes.set_xlabel(f"{table.headline.replace('_', ' ')} ({better} is better)", fontsize=9)
        axes.set_title(
            f"{table.target.replace('_', ' ')}\nfrom {table.labels}", fontsize=10, parse_math=False
        )
        axes.spines[["top", "right"]].set_visible(False)
        if table.headline == "perplexity":
            make_logarithmic(axes, "x")
        # Inside a panel, a legend's dots look like results.
        if number == 1 and any(row.probe != "none" for row in table.rows):
            figure.legend(frameon=False, fontsize=8, loc="outside upper right", ncols=2)
    return figure
