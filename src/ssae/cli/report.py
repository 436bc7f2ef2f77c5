"""`ssae report`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

import ssae
from ssae.cli.options import RunCommand
from ssae.cli.parsing import parse
from ssae.explorer.config import ReportConfig


@dataclass(frozen=True, kw_only=True)
class Report(RunCommand):
    """Write a run's explorer as one HTML file, and print its path."""

    out: Annotated[Path | None, tyro.conf.arg(aliases=["-o"], metavar="FILE")] = None
    """By default report.html in the run's folder."""
    showing: ReportConfig = field(default_factory=ReportConfig)


def main(args: list[str]) -> None:
    command = parse(Report, "report", args)
    print(ssae.report(command.folder, command.out, **command.settings(), **asdict(command.showing)))
