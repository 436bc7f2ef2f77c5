"""`report`: the explorer as a file that needs no network."""

from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError
from ssae.explorer.config import ReportConfig
from ssae.explorer.contents import contents
from ssae.explorer.html import page
from ssae.explorer.results import RunResults
from ssae.explorer.traces import sample, shown_traces
from ssae.figures import save_figure
from ssae.files import PathLike, write_text
from ssae.settings import Loading
from ssae.validation import typed

REPORT = "report.html"
MOST_BYTES = 15_000_000


def _fitted(data: dict[str, Any]) -> str:
    """The page, with fewer traces and fewer examples of each feature until it is small enough to mail."""
    while len((html := page(data)).encode()) > MOST_BYTES:
        most = max(len(own["examples"]) for own in data["features"])
        if len(data["traces"]) == 1 and most <= 1:
            log.warning("The report has %.0f MB, though it shows only one trace.", len(html) / 1e6)
            break
        data["traces"] = data["traces"][: max(2 * len(data["traces"]) // 3, 1)]
        data["most_examples"] = max(2 * most // 3, 1)
        for own in data["features"]:
            del own["examples"][data["most_examples"] :]
    return html


def write_report(results: RunResults, path: Path, config: ReportConfig | None = None) -> None:
    config = config or ReportConfig()
    log.info("Writing the report.")
    data, chosen = contents(results, config.by, config.groups), sample(results, config.max_steps)
    shown = shown_traces(results, list(chosen.values()), config.reconstructions)
    data["traces"] = [own | {"number": number} for number, own in zip(chosen, shown, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, _fitted(data))
    for name, figure in results.figures.items() if config.figures else ():
        (folder := results.folder / "figures").mkdir(exist_ok=True)
        save_figure(figure, folder / f"{name}.{config.figures}")


def report(folder: PathLike, out: PathLike | None = None, **settings: Any) -> Path:
    """Write the explorer of a run to the file `out`, by default its report.html, and return the path.

    `settings` are the flags of `ssae report`, with underscores.
    """
    config, loading = typed(settings, ReportConfig, Loading)
    path = Path(folder) / REPORT if out is None else Path(out)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SSAEError(f"-o is {path}. Give the name of a file that ends in .html.")
    write_report(RunResults.open(folder, loading), path, config)
    return path
