"""`report`: the explorer as a file that needs no network."""

from pathlib import Path
from typing import Any, Unpack

from matplotlib.figure import Figure

from ssae import keywords
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.explorer.contents import contents, quotes
from ssae.explorer.explorer_config import ReportConfig
from ssae.explorer.html import page
from ssae.explorer.results import Results
from ssae.explorer.text import rich
from ssae.explorer.traces import encoded, listed, reconstructions, sample, shown_trace
from ssae.figures import require_figure_file, save_figure
from ssae.files import PathLike, output_file, require_replaceable
from ssae.settings import Loading
from ssae.signatures import takes
from ssae.store.marks import Marks
from ssae.validation import typed

REPORT = "report.html"
MOST_BYTES = 15_000_000
_MARK = b'<a class="brand" href="#/">ssae</a>'
"""Every report since the first release has it."""


def _shrink(data: dict[str, Any]) -> bool:
    """Leave out a third of the features' typical and random steps and of the traces' steps, or once those are
    few, of the ribbons. Return whether there was anything to leave out."""
    traces = data["traces"]
    lists = [feature[kind] for feature in data["features"] for kind in ("typical_steps", "random")]
    has_examples = any(lists)
    for examples in lists:
        del examples[2 * len(examples) // 3 :]
    with_steps = [trace for trace in traces if "steps" in trace]
    for trace in with_steps[max(2 * len(with_steps) // 3, 1) :]:
        trace.pop("whole", None)
        trace.pop("first_error", None)
        del trace["steps"]
    kept = [trace for trace in traces if "steps" in trace or "ribbon" in trace]
    has_few_steps = len(with_steps) <= max(len(traces) // 20, 1)
    data["traces"] = kept[: max(2 * len(kept) // 3, 1)] if has_few_steps else kept
    return has_examples or len(traces) > 1


def _fitted(results: Results, data: dict[str, Any]) -> str:
    """The page, with less in it until it is small enough to mail."""
    while len((html := page(data | {"quotes": quotes(results, data)})).encode()) > MOST_BYTES:
        if not _shrink(data):
            log.warning("The report has %.0f MB, though it shows only one trace.", len(html) / 1e6)
            break
    return html


def _figure_files(results: Results, config: ReportConfig) -> dict[Path, Figure]:
    """The figures that are asked for as files, each by its path."""
    if not config.figures:
        return {}
    folder = results.output_path("figures")
    return {folder / f"{name}.{config.figures}": figure for name, figure in results.figures.items()}


def write_report(results: Results, path: Path, config: ReportConfig) -> None:
    require_replaceable(path, "a report", _MARK)
    figures = _figure_files(results, config)
    for file in figures:
        require_figure_file(file)

    log.info("Writing the report.")
    data, numbers = contents(results, config), sample(results, config.max_steps)
    by_number = {stored.number: stored for stored in encoded(results, results.inputs, numbers)}
    traces = [by_number[number] for number in numbers]
    whole = {stored.number: shown_trace(results, stored) for stored in traces}
    steps = (step for trace in whole.values() for step in trace["steps"])
    decoded = reconstructions(results.inputs, traces, config.reconstructions if results.decodes else 0)
    for step, text in zip(steps, decoded, strict=False):
        step["reconstruction"] = rich(text)
    data["traces"] = listed(results, whole)
    with output_file(path) as draft:
        draft.write_bytes(_fitted(results, data).encode())
    for file, figure in figures.items():
        save_figure(figure, file)


@takes(ReportConfig, Loading)
def report(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    marks: Marks = (),
    **settings: "Unpack[keywords.ReportKeywords]",
) -> Path:
    """Write the explorer as one HTML file, and return its path.

    Args:
        folder: A run's folder, or a store of codes.
        out: The file. By default it is report.html in a run's folder, and STORE-report.html beside a store.
            It may replace an earlier report, and nothing else.
        marks: Taught marks to show, or their files. Those of a run are always shown.
        settings: The flags of `ssae report`, with underscores.
    """
    config, loading = typed(settings, ReportConfig, Loading)
    if out is not None and (Path(out).suffix.lower() not in (".html", ".htm") or Path(out).is_dir()):
        raise SSAEError(f"{flag('out')} is {out}. Give the name of a file that ends in .html.")
    results = Results.open(folder, loading, marks)
    path = results.output_path(REPORT) if out is None else Path(out).expanduser()
    write_report(results, path, config)
    return path
