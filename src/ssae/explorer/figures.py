"""Results to figures."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from ssae.explaining.results import CategoryShare

_CURVES = {
    "nll": "NLL (nats per token)",
    "l0": "Active features per step",
    "l1": "L1 of the code",
    "sparsity_weight": "Sparsity weight",
}


def training_curves(metrics: Sequence[Mapping[str, Any]], l1_target: float | None) -> dict[str, bytes]:
    """An SVG for each curve of the metrics log, by its title."""
    drawn = {}
    for name, title in _CURVES.items():
        figure = Figure((3.6, 2.5), layout="constrained")
        axes = figure.subplots()
        for split, style in (("train", "-"), ("validation", "o-")):
            if lines := [line for line in metrics if line["split"] == split and name in line]:
                updates, values = [line["update"] for line in lines], [line[name] for line in lines]
                axes.plot(updates, values, style, linewidth=1, markersize=3, label=split)
        if name == "l1" and l1_target:
            axes.axhline(l1_target, color="grey", linestyle=":", label="target")
        axes.set(xlabel="update", yscale="log" if name in ("nll", "sparsity_weight") else "linear")
        axes.set_title(title, fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8)
        drawn[title] = _svg(figure)
    return drawn


def taxonomy_figure(taxonomies: Mapping[str, Sequence[CategoryShare]]) -> bytes:
    """Figure 3 as SVG: a panel for each named taxonomy, with each category's share."""
    rows = max(map(len, taxonomies.values()))
    columns = min(len(taxonomies), 2)
    figure = Figure(
        (5.2 * columns, (0.9 + 0.36 * rows) * -(-len(taxonomies) // columns)), layout="constrained"
    )
    for number, (title, shares) in enumerate(taxonomies.items(), 1):
        axes = figure.add_subplot(-(-len(taxonomies) // columns), columns, number)
        for shift, name in ((-0.2, "feature_share"), (0.2, "activation_share")):
            places = [place + shift for place in range(len(shares))]
            label = "of live features" if shift < 0 else "of all activation"
            bars = axes.barh(places, [100 * getattr(own, name) for own in shares], 0.38, label=label)
            axes.bar_label(bars, fmt="%.0f%%", fontsize=7, padding=2)
        axes.set_yticks(range(len(shares)), [own.category for own in shares], fontsize=9, parse_math=False)
        axes.set(xticks=[], xlim=(0, 100))
        axes.invert_yaxis()
        axes.set_title(title, fontsize=11, parse_math=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8, loc="upper right")
    return _svg(figure)


def _svg(figure: Figure) -> bytes:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()
