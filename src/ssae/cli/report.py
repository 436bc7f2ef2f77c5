"""`ssae report`."""

from pathlib import Path
from typing import Annotated

import ssae
from ssae.cli.command import OUT_FILE, ExplorerCommand, Settings, WithMarks
from ssae.cli.printing import show_text
from ssae.explorer.explorer_config import ReportConfig


class ReportCommand(ExplorerCommand, WithMarks):
    """Write the explorer of a run or a store as one HTML file, and print its path."""

    example = "runs/mine --by correct"
    everyday = "folder out by marks figures"

    out: Annotated[Path | None, OUT_FILE] = None
    """The file to write. By default it is report.html in a run's folder, or STORE-report.html."""
    showing: ReportConfig = ReportConfig()


def main(command: ReportCommand, settings: Settings) -> None:
    show_text(str(ssae.report(**settings)))
