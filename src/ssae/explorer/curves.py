"""The figures of a model's training."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from ssae.figures import make_logarithmic

_CURVES = {
    "nll": "NLL (nats per token)",
    "l0": "Active features per step",
    "l1": "L1 of the code",
    "sparsity_weight": "Sparsity weight",
}


def training_curves(metrics: Sequence[Mapping[str, Any]], l1_target: float | None) -> dict[str, Figure]:
    """A figure for each curve of the metrics log, by its key there."""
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
        axes.set(xlabel="update", ylabel=title)
        if name in ("nll", "sparsity_weight"):
            make_logarithmic(axes, "y")
        axes.set_title(f"Training: {title}", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8)
        drawn[name] = figure
    return drawn
