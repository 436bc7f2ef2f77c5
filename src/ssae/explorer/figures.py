"""Results to figures."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from ssae.explaining.results import CategoryShare
from ssae.files import atomic
from ssae.probing.results import LOWER_IS_BETTER, Table
from ssae.voting.results import Accuracy

_CURVES = {
    "nll": "NLL (nats per token)",
    "l0": "Active features per step",
    "l1": "L1 of the code",
    "sparsity_weight": "Sparsity weight",
}


def _make_logarithmic(axes: Any, which: str) -> None:
    """With plain numbers at 1, 2 and 5."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axis.set_major_formatter("{x:g}")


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
        axes.set(xlabel="update")
        if name in ("nll", "sparsity_weight"):
            _make_logarithmic(axes, "y")
        axes.set_title(title, fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8)
        drawn[name] = figure
    return drawn


def taxonomy_figure(taxonomies: Mapping[str, Sequence[CategoryShare]]) -> Figure:
    """Figure 3: a panel for each named taxonomy, with each category's share."""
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
    return figure


def probe_figure(tables: Sequence[Table]) -> Figure:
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
                axes.hlines(places, [own.low for own in found], [own.high for own in found], colour)
                label = None if kind == "none" else kind
                axes.plot([own.value for own in found], places, "o", color=colour, markersize=4, label=label)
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
            _make_logarithmic(axes, "x")
        # Inside a panel, a legend's dots look like results.
        if number == 1 and any(row.probe != "none" for row in table.rows):
            figure.legend(frameon=False, fontsize=8, loc="outside upper right", ncols=2)
    return figure


def voting_figure(accuracy: Accuracy) -> Figure:
    """Accuracy against the number of samples."""
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    for own in accuracy.methods:
        is_bound, is_main = own.name in ("average", "any correct"), own.name in ("majority", "probe-guided")
        style: dict[str, Any] = (
            {"color": "grey", "linestyle": ":" if own.name == "average" else "--"} if is_bound else {}
        )
        axes.plot(accuracy.ks, own.by_k, marker=".", linewidth=2.4 if is_main else 1, label=own.name, **style)
    axes.set(xlabel="samples for each question", ylabel="accuracy, %")
    axes.locator_params("x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, fontsize=8, loc="outside right center")
    return figure


def rendered(figure: Figure, kind: str = "svg") -> bytes:
    """`kind` is svg or pdf."""
    figure.savefig(file := io.BytesIO(), format=kind, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as draft:
        draft.write_bytes(rendered(figure, path.suffix[1:]))
