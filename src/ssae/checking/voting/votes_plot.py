"""The figure of the votes."""

from typing import Any

from matplotlib.figure import Figure

from ssae.checking.voting.votes import Accuracy


def voting_figure(accuracy: Accuracy) -> Figure:
    """Accuracy against the number of samples."""
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    for method in accuracy.methods:
        is_bound, is_main = (
            method.name in ("average", "any correct"),
            method.name in ("majority", "probe-guided"),
        )
        style: dict[str, Any] = (
            {"color": "grey", "linestyle": ":" if method.name == "average" else "--"} if is_bound else {}
        )
        axes.plot(
            accuracy.ks, method.by_k, marker=".", linewidth=2.4 if is_main else 1, label=method.name, **style
        )
    axes.set(xlabel="samples for each question", ylabel="accuracy, %")
    axes.locator_params("x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, fontsize=8, loc="outside right center")
    return figure
