"""`report`: the explorer as a file that needs no network."""

from pathlib import Path
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError
from ssae.explorer.config import ReportConfig
from ssae.explorer.contents import contents
from ssae.explorer.html import page
from ssae.explorer.results import Results
from ssae.explorer.text import rich
from ssae.explorer.traces import encoded, reconstructions, sample, shown_trace
from ssae.figures import save_figure
from ssae.files import PathLike, write_text
from ssae.settings import Loading
from ssae.validation import typed

REPORT = "report.html"
MOST_BYTES = 15_000_000


def _fitted(data: dict[str, Any]) -> str:
    """The page, with fewer traces and fewer examples of each feature until it is small enough to mail."""
    while len((html := page(data)).encode()) > MOST_BYTES:
        most = max(len(feature["examples"]) for feature in data["features"])
        if len(data["traces"]) == 1 and most <= 1:
            log.warning("The report has %.0f MB, though it shows only one trace.", len(html) / 1e6)
            break
        data["traces"] = data["traces"][: max(2 * len(data["traces"]) // 3, 1)]
        data["most_examples"] = max(2 * most // 3, 1)
        for feature in data["features"]:
            del feature["examples"][data["most_examples"] :]
    return html


def write_report(results: Results, path: Path, config: ReportConfig) -> None:
    log.info("Writing the report.")
    data, numbers = contents(results, config), sample(results, config.max_steps)
    by_number = {stored.number: stored for stored in encoded(results, results.inputs, numbers)}
    traces = [by_number[number] for number in numbers]
    data["traces"] = [shown_trace(results, stored) | {"number": stored.number} for stored in traces]
    steps = (step for trace in data["traces"] for step in trace["steps"])
    for step, text in zip(
        steps, reconstructions(results.inputs, traces, config.reconstructions), strict=False
    ):
        step["reconstruction"] = rich(text)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, _fitted(data))
    if config.figures:
        (folder := results.output_path("figures")).mkdir(exist_ok=True)
        for name, figure in results.figures.items():
            save_figure(figure, folder / f"{name}.{config.figures}")


def report(folder: PathLike, out: PathLike | None = None, **settings: Any) -> Path:
    """Write the explorer as one HTML file, and return its path.

    Args:
        folder: A run's folder, or a store of codes.
        out: The file. By default it is report.html in a run's folder, and STORE-report.html beside a store.
        settings: The flags of `ssae report`, with underscores.
    """
    config, loading = typed(settings, ReportConfig, Loading)
    if out is not None and (Path(out).suffix.lower() not in (".html", ".htm") or Path(out).is_dir()):
        raise SSAEError(f"-o is {out}. Give the name of a file that ends in .html.")
    results = Results.open(folder, loading)
    path = results.output_path(REPORT) if out is None else Path(out)
    write_report(results, path, config)
    return path
