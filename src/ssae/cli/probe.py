"""`ssae probe`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

import ssae
from ssae.cli.options import ModelCommand, MoreData
from ssae.cli.parsing import parse
from ssae.cli.printing import show, show_table
from ssae.llm.config import LLMConfig
from ssae.probing.config import ProbeConfig

if TYPE_CHECKING:
    from ssae.probing.results import Table


@dataclass(frozen=True, kw_only=True)
class Probe(ModelCommand):
    """Probe the codes beside their baselines, and train the probe that `check` and `vote` use."""

    out: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="DIR")] = None
    """The output folder. By default beside the model, where `check` and `vote` look."""
    test: MoreData = None
    """Score on these traces, and train on none of their questions. Without it, on each fold in turn."""
    also_train: MoreData = None
    """Train on these traces too, without scoring them."""
    probing: ProbeConfig = field(default_factory=ProbeConfig)
    judging: LLMConfig = field(default_factory=LLMConfig)


def _show_table(table: "Table") -> None:
    rows = [
        {"input": row.input, "probe": row.probe}
        | {name: f"{own:.3f}" if name == table.headline else own.value for name, own in row.metrics.items()}
        for row in table.rows
    ]
    show_table(
        rows, f"{table.target}, from {table.labels}: {table.steps} steps of {table.questions} questions"
    )
    if better := table.better_than_code():
        print(f"  Better than the code: {', '.join(f'{row.input} ({row.probe})' for row in better)}.")


def main(args: list[str]) -> None:
    command = parse(Probe, "probe", args)
    more = {"test": command.test, "also_train": command.also_train}
    probing = ssae.probe(command.data, command.model, command.out, **more, **command.settings(args))
    if command.json:
        return show(asdict(probing), as_json=True)
    print(f"Scored on {probing.scored_on}, with 95% intervals from resampling questions.")
    for table in probing.tables:
        _show_table(table)
    rows = [
        {"input": own.input, "auroc": f"{own.auroc:.3f}", "brier": own.brier}
        | {"calibration error": own.calibration_error}
        | ({"first error F1": f"{own.first_errors.f1:.1f}"} if own.first_errors else {})
        for own in probing.checkers
    ]
    show_table(rows, f"The checker (last row) and its baselines, from {probing.checker_labels}")
    show_table(
        [asdict(probing.agreement)] if probing.agreement else [], "The judge against the data's labels"
    )
