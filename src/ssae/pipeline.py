"""`run`: the stages in order. A finished stage is skipped; one whose inputs changed is done again."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ssae._version import __version__
from ssae.codes import evaluation as evaluations
from ssae.codes.evaluation import Evaluation, measure
from ssae.device import choose_device
from ssae.errors import OutdatedError, SSAEError
from ssae.explaining.config import RUN_MINUTES, ExplainConfig
from ssae.explaining.job import carry_over, explain_into
from ssae.explaining.results import FOLDER, RECORD, Explanation, Summary, explanation_of
from ssae.explorer.config import ReportConfig
from ssae.explorer.report import REPORT, write_report
from ssae.explorer.results import Results, Run
from ssae.files import PathLike, atomic, digest, file_digest, require_free, set_aside
from ssae.model.base import SSAE
from ssae.model.checkpoint import CONFIG, SavedModel
from ssae.parallel import Group
from ssae.probing import checker as checkers
from ssae.probing import results as probings
from ssae.probing.checker import find_checker
from ssae.probing.config import RUN_STEPS, ProbeConfig
from ssae.probing.job import probe_into
from ssae.runs import METRICS, RUN, RUN_FORMAT
from ssae.settings import Use
from ssae.store.corpus import Data, open_traces
from ssae.store.inputs import Inputs
from ssae.store.parts import StoreInfo
from ssae.training.folder import INPUTS
from ssae.training.job import train
from ssae.training.settings import given_settings
from ssae.validation import checked, flag, setting_names, typed
from ssae.voting import results as votings
from ssae.voting.config import VoteConfig
from ssae.voting.job import keep_votes
from ssae.voting.scores import Scorer
from ssae.voting.solutions import vote_on

T = TypeVar("T")

_LEAST_QUESTIONS_TO_PROBE = 50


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
    probe_steps: int = RUN_STEPS,
    **settings: Any,
) -> RunSummary | None:
    """Train (unless given a `model`), encode, evaluate, explain, probe, vote, and write `out`/report.html.

    `explain_minutes` is the time budget of the search for patterns, and `probe_steps` the size of the sample
    that is probed. The other arguments are those of `train`. Under a launcher, all but the main process
    return None.
    """
    folder, given = Path(out), given_settings(preset, config, settings)
    if model is not None and init:
        raise SSAEError("--model uses a model as it is, and --init trains it further. Give one of them.")
    if init and Path(init).resolve().is_relative_to(folder.resolve()):
        raise SSAEError(
            f"--init {init} lies in the output folder, whose model would be replaced. Give a new -o."
        )
    of_training = [name for name in given if name not in setting_names(Use)]
    if model is not None and of_training:
        raise SSAEError(
            f"{flag(of_training[0])} applies to training, and a trained model was given. Leave it out."
        )
    (use,) = typed({name: given[name] for name in given if name not in of_training}, Use)
    explaining = checked(ExplainConfig, {"minutes": explain_minutes}, "--explain-minutes")
    if probe_steps < 0:
        raise SSAEError(f"--probe-steps is {probe_steps}. It must be 0 or more.")
    require_free(folder, RUN, "the output of `ssae run`")
    traces = open_traces(data, use.reading)
    group = Group(choose_device(use.runtime.device))

    with group.writing(folder), _opened(folder, group) as done:
        if model is None:
            group.on_main(lambda: _drop_copy(folder / "model"))
            model = _redone(folder / "model", group, lambda to: train(traces, to, init=init, **given))
        inputs = Inputs.open(traces, model, use)
        group.on_main(lambda: _keep_copy(inputs.model, folder / "model"))
        store = _redone(folder / "codes", group, inputs.write_store)
        if not group.is_main:
            return None

        bound, evaluated_on = _held_out(inputs)
        key = digest([store.info.model, inputs.corpus.text_digest, store.info.dtype])
        evaluation = _evaluation(inputs, inputs.corpus.ranks < bound, folder / evaluations.RECORD, key)
        explanation = _explanation(inputs, folder / FOLDER, explaining)
        stages = _Stages(folder, done | {"evaluated_on": evaluated_on}, inputs)
        probes = stages.probe(probe_steps)
        votes = stages.vote(probes)
        stages.report(
            Results(inputs, explanation, Run(folder, evaluation, evaluated_on)),
            [asdict(store.info), asdict(evaluation), file_digest(folder / FOLDER / RECORD), probes, votes],
        )
    training = inputs.model.provenance.get("summary")
    return RunSummary(
        str(folder / REPORT), training, evaluated_on, evaluation, store.info, explanation.summary
    )


@contextmanager
def _opened(folder: Path, group: Group) -> Iterator[dict[str, Any]]:
    """The run's record. If bad input ends the run before any stage has written, no folder is left behind."""
    new = not folder.exists()

    def read() -> dict[str, Any]:
        if not (folder / RUN).exists():
            folder.mkdir(parents=True, exist_ok=True)
            RUN_FORMAT.write(folder / RUN, {})
        return RUN_FORMAT.read(folder / RUN)

    try:
        yield group.on_main(read)
    except SSAEError:
        if new and group.is_main and list(folder.iterdir()) == [folder / RUN]:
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
    if path.exists() and (saved := evaluations.read_evaluation(path))[1] == key:
        return saved[0]
    evaluation = measure(inputs, chosen)
    if path.exists():
        set_aside(path)
    evaluations.FORMAT.write(path, {"inputs": key} | asdict(evaluation))
    return evaluation


def _explanation(inputs: Inputs, path: Path, config: ExplainConfig) -> Explanation:
    """One that `ssae explain` made here is kept, and so are the labels that a model comes with."""
    if (path / RECORD).exists():
        saved = Explanation.load(path)
        if (saved.model, saved.data) != (inputs.model.identity(), inputs.corpus.digest):
            set_aside(path)
        elif (
            saved.settings["minutes"] >= config.minutes
            or saved.summary.labeller
            or saved.settings["test"]
            or "made_from" in saved.settings
        ):
            return saved
        else:
            config = checked(
                ExplainConfig, {k: saved.settings[k] for k in asdict(config)} | {"minutes": config.minutes}
            )
    if not path.exists() and (known := explanation_of(inputs.model)):
        return carry_over(known, inputs, path)
    return explain_into(path, inputs, config)


@dataclass
class _Stages:
    """The stages whose results do not say what they were made from. The run's record says it for them."""

    folder: Path
    done: dict[str, Any]
    inputs: Inputs

    def _note(self, name: str, value: Any) -> None:
        self.done[name] = value
        RUN_FORMAT.write(self.folder / RUN, self.done)

    def _made(self, record: Path, model: str | None, key: Any, make: Callable[[], object]) -> str | None:
        """The digest of the stage's record, if it has one. `model` is that of the record that is there.

        One that the user made for this model is kept: it may have had more to go on.
        """
        name, identity = record.parent.name, self.inputs.model.identity()
        key = digest([identity, self.inputs.corpus.digest, key])
        if record.exists():
            old_key, old_record = self.done.get(name, (key, None))
            is_outdated = old_key != key and old_record == file_digest(record)
            if not is_outdated and model in (None, identity):
                return file_digest(record)
            set_aside(record.parent)
        make()
        if not record.exists():
            return None
        self._note(name, [key, file_digest(record)])
        return file_digest(record)

    def probe(self, steps: int) -> str | None:
        """A model that comes with a checker keeps it."""
        inputs, path = self.inputs, self.folder / probings.FOLDER
        given = inputs.model.beside(probings.FOLDER)

        def make() -> None:
            if given and given.resolve() != path.resolve() and find_checker(inputs):
                with atomic(path) as draft:
                    shutil.copytree(given, draft, ignore=shutil.ignore_patterns("replaced"))
                    tables = probings.Probing.load(draft)
                    replace(tables, scored_on="the data that the model came with").save(draft)
            elif steps and len(np.unique(inputs.corpus.ranks)) >= _LEAST_QUESTIONS_TO_PROBE:
                config = ProbeConfig(probes=("linear",), max_steps=steps)
                probe_into(path, inputs, config, device=str(inputs.model.device))

        model = probings.Probing.load(path).model if (path / probings.RECORD).exists() else None
        return self._made(path / probings.RECORD, model, steps, make)

    def vote(self, probes: str | None) -> str | None:
        """If there are at least two traces to a question, on average."""
        inputs, path = self.inputs, self.folder / votings.FOLDER

        def make() -> None:
            traces = np.count_nonzero(inputs.corpus.windows_per_trace)
            if (
                traces >= 2 * len(np.unique(inputs.corpus.ranks))
                and (self.folder / probings.FOLDER / checkers.RECORD).exists()
            ):
                scorer = Scorer(inputs, self.folder)
                keep_votes(path, vote_on(inputs.numbered(), VoteConfig(), scorer))

        model = votings.Voting.load(path).model if (path / votings.RECORD).exists() else None
        return self._made(path / votings.RECORD, model, probes, make)

    def report(self, results: Results, key: Any) -> None:
        key = digest([key, __version__])
        if self.done.get("report") != key or not (self.folder / REPORT).exists():
            write_report(results, self.folder / REPORT, ReportConfig())
            self._note("report", key)
