"""`run`: the stages in order. A finished stage is skipped; one whose inputs changed is done again."""

import heapq
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ssae._version import __version__
from ssae.analyses import explain_into
from ssae.codes.evaluation import Evaluation, measure
from ssae.codes.examples import reconstruct
from ssae.codes.inputs import Inputs
from ssae.codes.store import CodeStore, StoreInfo
from ssae.codes.writing import write_store
from ssae.console import log
from ssae.device import choose_device
from ssae.errors import OutdatedError, SSAEError
from ssae.explaining.config import RUN_MINUTES, ExplainConfig
from ssae.explaining.results import FOLDER, RECORD, Explanation, Summary
from ssae.explorer.report import Report
from ssae.files import Format, PathLike, atomic, digest, file_digest, require_free, set_aside, write_text
from ssae.model.base import SSAE
from ssae.model.checkpoint import CONFIG, SavedModel
from ssae.traces import ReadOptions
from ssae.training.corpus import Data, open_traces, question_rank
from ssae.training.folder import INPUTS, METRICS, read_metrics
from ssae.training.job import train
from ssae.training.parallel import Group
from ssae.training.settings import given_settings, resolve_use
from ssae.validation import checked

T = TypeVar("T")

RUN_FORMAT = Format("ssae-run", 1)
EVALUATION_FORMAT = Format("ssae-evaluation", 1)
_RUN = "run.json"
_RECONSTRUCTIONS = 12


@dataclass(frozen=True)
class RunSummary:
    report: str
    training: dict[str, Any] | None
    """The summary of the model's training."""
    evaluated_on: str
    evaluation: Evaluation
    codes: StoreInfo
    explanation: Summary


def run(
    data: Data,
    out: PathLike,
    *,
    model: SSAE | PathLike | None = None,
    init: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    explain_minutes: float = RUN_MINUTES,
    **settings: Any,
) -> RunSummary | None:
    """Train (unless `model` is given), encode, evaluate, explain, and write `out`/report.html.

    `explain_minutes` is the time budget of the search for patterns. The other arguments are those of `train`.
    Under a launcher, all but the main process return None.
    """
    folder, given = Path(out), given_settings(preset, config, settings)
    if model is not None and init:
        raise SSAEError("--model uses a model as it is, and --init trains it further. Give one of them.")
    if init and Path(init).resolve().is_relative_to(folder.resolve()):
        raise SSAEError(
            f"--init {init} lies in the output folder, whose model would be replaced. Give a new -o."
        )
    reading, runtime = resolve_use(given, training=model is None)
    explaining = checked(ExplainConfig, {"minutes": explain_minutes}, "--explain-minutes")
    require_free(folder, _RUN, "the output of `ssae run`")
    traces = open_traces(data, reading)
    group = Group(choose_device(runtime.device))

    with group.writing(folder), _opened(folder, group) as done:
        if model is None:
            group.on_main(lambda: _drop_copy(folder / "model"))
            model = _redone(folder / "model", group, lambda to: train(traces, to, init=init, **given))
        inputs = Inputs.open(traces, model, asdict(runtime) | {"backbone": given.get("backbone")})
        group.on_main(lambda: _keep_copy(inputs.model, folder / "model"))
        store = _redone(folder / "codes", group, lambda to: write_store(inputs, to))
        if not group.is_main:
            return None

        bound, evaluated_on = _held_out(inputs)
        key = digest([store.info.model, inputs.corpus.text_digest, store.info.dtype])
        evaluation = _evaluation(inputs, inputs.corpus.ranks < bound, folder / "evaluation.json", key)
        explanation = _explanation(inputs, folder / FOLDER, explaining)
        key = digest(
            [asdict(store.info), asdict(evaluation), file_digest(folder / FOLDER / RECORD), __version__]
        )
        report = folder / "report.html"
        if done.get("report") != key or not report.exists():
            log.info("Writing the report.")
            write_text(report, _report(inputs, store, evaluation, explanation, bound, evaluated_on).html())
            RUN_FORMAT.write(folder / _RUN, done | {"report": key})
    training = inputs.model.provenance.get("summary")
    return RunSummary(str(report), training, evaluated_on, evaluation, store.info, explanation.summary)


@contextmanager
def _opened(folder: Path, group: Group) -> Iterator[dict[str, Any]]:
    """The run's record. If bad input ends the run before any stage has written, no folder is left behind."""
    new = not folder.exists()

    def read() -> dict[str, Any]:
        if not (folder / _RUN).exists():
            folder.mkdir(parents=True, exist_ok=True)
            RUN_FORMAT.write(folder / _RUN, {})
        return RUN_FORMAT.read(folder / _RUN)

    try:
        yield group.on_main(read)
    except SSAEError:
        if new and group.is_main and list(folder.iterdir()) == [folder / _RUN]:
            shutil.rmtree(folder)
        raise


def _keep_copy(model: SSAE, path: Path) -> None:
    """A given model is copied in, so that a run's folder always holds the model of its codes."""
    if model.folder and model.folder.resolve().is_relative_to(path.resolve()):
        return
    if (path / CONFIG).exists() and model.equals_saved(SavedModel.read(path)):
        return
    if path.exists():
        set_aside(path)
    with atomic(path) as draft:
        model.save_pretrained(draft)
        if model.folder and (model.folder / METRICS).exists():
            shutil.copyfile(model.folder / METRICS, draft / METRICS)


def _drop_copy(path: Path) -> None:
    """Make room for training where a given model was copied in."""
    if (path / CONFIG).exists() and not (path / INPUTS).exists():
        set_aside(path)


def _redone(path: Path, group: Group, stage: Callable[[Path], T]) -> T:
    try:
        return stage(path)
    except OutdatedError:
        group.on_main(lambda: set_aside(path))
    return stage(path)


def _held_out(inputs: Inputs) -> tuple[float, str]:
    """The rank below which questions are evaluated, and what to call those questions."""
    provenance = inputs.model.provenance
    if provenance.get("inputs", {}).get("data") != inputs.corpus.text_digest:
        return 1.0, "the given data"
    bound = provenance["validation_bound"]
    return (bound, "the validation questions") if bound else (1.0, "the training questions")


def _evaluation(inputs: Inputs, chosen: np.ndarray, path: Path, key: str) -> Evaluation:
    if path.exists() and (saved := EVALUATION_FORMAT.read(path)).pop("inputs", None) == key:
        return checked(Evaluation, saved, str(path))
    evaluation = measure(inputs, chosen)
    if path.exists():
        set_aside(path)
    EVALUATION_FORMAT.write(path, {"inputs": key} | asdict(evaluation))
    return evaluation


def _explanation(inputs: Inputs, path: Path, config: ExplainConfig) -> Explanation:
    """One that `ssae explain` made here for this model and data is kept: it may have had more to go on."""
    if (path / RECORD).exists():
        saved = Explanation.load(path)
        if (saved.model, saved.data) != (inputs.model.identity(), inputs.corpus.digest):
            set_aside(path)
        elif saved.settings["minutes"] >= config.minutes or saved.summary.labeller or saved.settings["test"]:
            return saved
        else:
            config = checked(
                ExplainConfig, {k: saved.settings[k] for k in asdict(config)} | {"minutes": config.minutes}
            )
    return explain_into(path, inputs, config)


def _report(
    inputs: Inputs,
    store: CodeStore,
    evaluation: Evaluation,
    explanation: Explanation,
    bound: float,
    evaluated_on: str,
) -> Report:
    model = inputs.model
    eligible = (
        trace
        for trace in open_traces(inputs.traces, ReadOptions(), answers=False)
        if trace.steps and question_rank(trace.question) < bound
    )
    drawn = heapq.nsmallest(_RECONSTRUCTIONS, eligible, key=lambda trace: digest(trace.id))
    metrics = read_metrics(model.folder) if model.folder else []
    examples = reconstruct(model, drawn), explanation
    return Report(model.config, model.provenance, metrics, store.info, evaluation, evaluated_on, *examples)
