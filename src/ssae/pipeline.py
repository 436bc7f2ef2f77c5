"""`run`: the stages in order.

A stage writes what its file or folder lacks, and its record last, so that only whole work counts as finished.
A result records its inputs, and `files.changes` says whether it is stale. A stage that finds a stale one
raises `OutdatedError`. That work is then set aside, and the stage is done again.

With a given model the run is about the data, so the stages that measure the model run only on request.
"""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ssae import bundled, keywords, notebook
from ssae._version import __version__
from ssae.analysis.discovery.discover import discover_stored
from ssae.analysis.discovery.record import stored_discoveries, usual_path
from ssae.backbone.pretrained import Loaded
from ssae.backbone.runtime import Runtime
from ssae.checking.checker import checker as checkers
from ssae.checking.checker.checker import find_checker
from ssae.checking.probe import probe_into
from ssae.checking.probes import probing as probings
from ssae.checking.probes.probe_config import RUN_STEPS, ProbeConfig
from ssae.checking.voting import votes as votings
from ssae.checking.voting.scores import Scorer
from ssae.checking.voting.solutions import vote_on
from ssae.checking.voting.vote import keep_votes
from ssae.checking.voting.vote_config import VoteConfig
from ssae.console import log
from ssae.device import choose_device
from ssae.errors import OutdatedError, SSAEError, flag
from ssae.explorer.explorer_config import ReportConfig
from ssae.explorer.report import REPORT, write_report
from ssae.explorer.results import Results, Run
from ssae.features.explain import carry_over, explain_into
from ssae.features.explain_config import RUN_MINUTES, ExplainConfig
from ssae.files import PathLike, atomic, changes, digest, file_digest, require_free, require_same, set_aside
from ssae.parallel import Group
from ssae.records import EVALUATION_FORMAT, RUN_FORMAT
from ssae.runs import CODES, DISCOVERIES, MODEL, RUN, noted_inputs
from ssae.sae import folders
from ssae.sae.checkpoint import SavedModel
from ssae.sae.model import SSAE
from ssae.sae.move_record import find_head
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data, StoredTraces, open_traces
from ssae.store.explanations import record as explanations
from ssae.store.explanations.record import Explanation, Summary, explanation_of
from ssae.store.inputs import Inputs
from ssae.store.parts import PARTS, StoreInfo, read_info
from ssae.store.selection import Selection
from ssae.traces import ReadOptions, Trace
from ssae.training import evaluation as evaluations
from ssae.training.evaluation import Evaluation, measure
from ssae.training.folder import INPUTS
from ssae.training.settings import given_settings
from ssae.training.train import train
from ssae.training.training_config import ModelSettings, TrainConfig
from ssae.validation import checked, setting_names, typed

_LEAST_QUESTIONS_TO_PROBE = 50  # With fewer, each of the folds would be too small to score on.
_TRACES_TO_TELL = 50  # So many are read to tell whether the data is thinking.
_RUN_INPUTS = "run"
"""Among the settings of probes and votes, a digest of what a run made them from. The user's own lack it."""
_Work = Callable[[], object]


@dataclass(frozen=True)
class RunSummary(notebook.Figures):
    """Where the report is, and the main results of the stages."""

    report: str
    training: dict[str, Any] | None
    """The summary of the model's training."""
    evaluated_on: str
    evaluation: Evaluation | None
    """None for a model without a decoder, and for a given model unless it was asked for."""
    codes: StoreInfo
    explanation: Summary


@takes(ModelSettings, TrainConfig, ReadOptions, Runtime)
def run(
    data: Data,
    out: PathLike,
    *,
    model: SSAE | PathLike | None = None,
    init: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    evaluate: bool = False,
    explain_minutes: float | None = None,
    probe_steps: int | None = None,
    **settings: "Unpack[keywords.TrainKeywords]",
) -> RunSummary | None:
    """Train, encode, evaluate, explain, probe, vote, and write `out`/report.html.

    Finished stages are skipped, and of data that has grown only the new traces are encoded. A given `model`
    is evaluated, searched for patterns and probed only on request. Under a launcher, all but the main process
    return None.

    Args:
        data: Files, a Hub data set, traces, or a store or another run whose traces are used.
        out: The run's folder.
        model: A model to use as it is, instead of training one.
        init: A model to start training from.
        preset: The name of the settings of one of the paper's runs.
        config: A TOML file of settings.
        evaluate: Whether to measure and show how well a given model reconstructs the data.
        explain_minutes: The time budget of the search for the features' patterns: 3, or 0 for a given model.
        probe_steps: About how many steps are probed: 2,000, or 0 for a given model. 0 means no probes.
        settings: The other flags of `ssae run`, with underscores.
            `backbone` may also be a loaded transformers model, or a pair of one and its tokenizer.
    """
    if loaded := Loaded.of(settings.get("backbone")):
        settings["backbone"] = loaded.name
    folder, given = Path(out), given_settings(preset, config, settings)
    of_training = [name for name in given if name not in setting_names(Use)]
    if model is not None and init:
        raise SSAEError(
            f"{flag('model')} uses a model as it is, and {flag('init')} trains it further. Give one of them."
        )
    if model is not None and of_training:
        raise SSAEError(f"{flag(of_training[0])} applies to training, and a trained model was given.")
    if model is None:
        evaluate = True
        explain_minutes = RUN_MINUTES if explain_minutes is None else explain_minutes
        probe_steps = RUN_STEPS if probe_steps is None else probe_steps
    if probe_steps is not None and probe_steps < 0:
        raise SSAEError(f"{flag('probe_steps')} is {probe_steps}. It must be 0 or more.")
    (use,) = typed({name: value for name, value in given.items() if name not in of_training}, Use)
    explaining = checked(ExplainConfig, {"minutes": explain_minutes or 0}, flag("explain_minutes"))
    require_free(folder, RUN, "the output of `ssae run`")
    traces = open_traces(data, use.reading)
    for source in (init, traces.store.folder if isinstance(traces, StoredTraces) else None):
        if source and Path(source).resolve().is_relative_to(folder.resolve()):
            raise SSAEError(
                f"{source} lies in the output folder, where it would be replaced. Give a new {flag('out')}."
            )
    if loaded:
        given["backbone"] = loaded
    if loaded and model is not None and not isinstance(model, SSAE):
        runtime = use.runtime
        model = SSAE.from_pretrained(
            model, backbone=loaded, device=runtime.device, dtype=runtime.dtype, device_map=runtime.device_map
        )
    training = partial(train, traces, init=init, **given) if model is None else None
    group = Group(choose_device(use.runtime.device))
    stages = _Run(folder, traces, use, model, training, evaluate, explaining, probe_steps, group)
    return stages.through_stages()


@dataclass
class _Run:
    """The stages of one run, and what they share."""

    folder: Path
    traces: Iterable[Trace]
    use: Use
    model: SSAE | PathLike | None
    training: Callable[[Path], SSAE] | None
    """Trains a model into a folder. None if a model was given."""
    evaluates: bool
    explaining: ExplainConfig
    probe_steps: int | None
    """None leaves the probes that are there, however many steps they had."""
    group: Group
    evaluation: Evaluation | None = None
    explanation: Explanation = field(init=False)
    notes: dict[str, Any] = field(default_factory=dict)
    """The run's record: whether it has finished, and the inputs of the report, which has none."""

    def through_stages(self) -> RunSummary | None:
        shared = [(MODEL, self._provide_model), (CODES, self._encode)]
        on_main_alone = [
            (evaluations.RECORD, self._evaluate),
            (explanations.FOLDER, self._explain),
            (DISCOVERIES, self._discover),
            (probings.FOLDER, self._probe),
            (votings.FOLDER, self._vote),
            (REPORT, self._report),
        ]
        group = self.group
        with group.writing(self.folder):
            group.on_main(self._begin)
            try:
                for name, stage in shared:
                    self._do(stage, self.folder / name, group.on_main)
                if not group.is_main:
                    return None
                for name, stage in on_main_alone:
                    self._do(stage, self.folder / name, lambda work: work())
            except SSAEError:
                if group.is_main and list(self.folder.glob("[!.]*")) == [self.folder / RUN]:
                    (self.folder / RUN).unlink()  # Bad input leaves no folder behind.
                raise
        return RunSummary(
            report=str(self.folder / REPORT),
            training=self.inputs.model.provenance.get("summary"),
            evaluated_on=self.notes["evaluated_on"],
            evaluation=self.evaluation,
            codes=self.inputs.store.info,
            explanation=self.explanation.summary,
        )

    def _begin(self) -> None:
        if (self.folder / RUN).exists():
            self.notes = RUN_FORMAT.read(self.folder / RUN)
        else:
            RUN_FORMAT.write(self.folder / RUN, {})

    def _note(self, **notes: Any) -> None:
        if (updated := self.notes | notes) != self.notes:
            self.notes = updated
            RUN_FORMAT.write(self.folder / RUN, updated)

    def _mark_unfinished(self) -> None:
        """Until the report is written again, the results may not belong together."""
        self._note(evaluated_on=None)

    def _do(self, stage: Callable[[Path], None], path: Path, on_main: Callable[[_Work], object]) -> None:
        try:
            return stage(path)
        except OutdatedError:
            on_main(self._mark_unfinished)
            on_main(lambda: set_aside(path))
        stage(path)

    @cached_property
    def inputs(self) -> Inputs:
        use = replace(self.use, backbone=None) if self.training else self.use  # Training has loaded it.
        return Inputs.open(self.traces, self.model, use)

    def _provide_model(self, path: Path) -> None:
        """A given model is copied in, so that a run's folder always holds the model of its codes."""
        if self.training:
            if self.group.on_main(lambda: (path / folders.CONFIG).exists() and not (path / INPUTS).exists()):
                raise OutdatedError(f"{path} holds a copy of a given model.")
            self.model = self.training(path)
        else:
            _suggest_a_model(self.inputs)
            model = self.inputs.model
            self.group.on_main(lambda: _copy_model(model, path))

    @cached_property
    def _given_checker(self) -> Path | None:
        """The record of the checker that a given model comes with."""
        home = None if self.training else self.inputs.model_folder
        return home and folders.find_record(home, probings.FOLDER, checkers.RECORD)

    def _encode(self, path: Path) -> None:
        """Without log-probabilities, the backbone stops at the layer that the encoder reads."""
        first = min(path.glob(PARTS), default=None)
        if first and read_info(first, verify=False).data != self.inputs.corpus.digest and self.group.is_main:
            self._mark_unfinished()
        checker = self._given_checker and checkers.Checker.read(self._given_checker)
        logprobs = bool(self.evaluates or (checker.reads_logprobs if checker else self.probe_steps))
        self.inputs.write_store(path, logprobs=logprobs)

    @cached_property
    def _held_out(self) -> tuple[float, str]:
        """The `question_rank` below which questions are evaluated, and what to call those questions."""
        provenance = self.inputs.model.provenance
        if provenance.get("inputs", {}).get("data") != self.inputs.corpus.text_digest:
            return 1.0, "the given data"
        bound = provenance["validation_bound"]
        return (bound, "the validation questions") if bound else (1.0, "the training questions")

    def _evaluate(self, path: Path) -> None:
        inputs, corpus = self.inputs, self.inputs.corpus
        if not inputs.model.decodes:
            if path.exists():
                raise OutdatedError(f"{path} holds the evaluation of another model.")
            return
        between_steps = [corpus.whole_text_digest] if inputs.model.config.layout == "native" else []
        key = digest([inputs.identity, corpus.text_digest, inputs.store.info.dtype, *between_steps])
        if path.exists():
            evaluation, made_from = evaluations.read_evaluation(path)
            require_same(path, "another evaluation", {"inputs": made_from}, {"inputs": key})
            self.evaluation = evaluation
            return
        if not self.evaluates:
            return
        trace_of_window = np.arange(len(corpus.windows_per_trace)).repeat(corpus.windows_per_trace)
        self.evaluation = measure(inputs, np.unique(trace_of_window[corpus.ranks < self._held_out[0]]))
        EVALUATION_FORMAT.write(path, {"inputs": key} | asdict(self.evaluation))

    def _explain(self, path: Path) -> None:
        """One that `ssae explain` made here is kept, and so are the labels that a model comes with."""
        inputs, config = self.inputs, self.explaining
        if not (path / explanations.RECORD).exists():
            known = explanation_of(inputs.model)
            self.explanation = (
                carry_over(known, inputs, path) if known else explain_into(path, inputs, config)
            )
            return
        self.explanation = saved = Explanation.load(path)
        now = {"model": inputs.identity, "data": inputs.digest}
        require_same(path, "another explanation", {"model": saved.model, "data": saved.data}, now)
        had_more_to_go_on = saved.summary.labeller or saved.settings["test"] or "made_from" in saved.settings
        if saved.settings["minutes"] < config.minutes and not had_more_to_go_on:
            earlier = {name: value for name, value in saved.settings.items() if name in asdict(config)}
            further = checked(ExplainConfig, earlier | {"minutes": config.minutes})
            self.explanation = explain_into(path, inputs, further)

    def _discover(self, path: Path) -> None:
        """Without a target. Those that the user made with one stay, and show while they fit the codes."""
        store = self.inputs.store
        is_done = any(found.target is None for found in stored_discoveries(store))
        if is_done or explanations.CONCEPT not in self.inputs.groups:
            return
        if (file := path / usual_path(store, None).name).exists():
            set_aside(file)
        discover_stored(Selection.of(store), self.explanation).save(file)

    def _require_fresh(self, saved: probings.Probing | votings.Voting, path: Path, key: str) -> None:
        """What the user made here records no inputs of a run, and so is kept until the model changes."""
        made_from = saved.settings.get(_RUN_INPUTS) or noted_inputs(self.notes, path / saved.FILE)
        recorded = {"model": saved.model, _RUN_INPUTS: made_from}
        before = {name: value for name, value in recorded.items() if value}
        require_same(path, "other results", before, {"model": self.inputs.identity, _RUN_INPUTS: key})

    def _probe(self, path: Path) -> None:
        """A model that comes with a checker keeps it."""
        inputs, given = self.inputs, self._given_checker
        saved = probings.Probing.load(path) if (path / probings.RECORD).exists() else None
        if saved and saved.checker_labels and not (path / checkers.RECORD).exists():
            raise OutdatedError(f"{path} lacks its checker.")
        if given:
            if given.parent.resolve() == path.resolve():
                return
            key = digest([inputs.identity, file_digest(given)])
            if saved:
                return self._require_fresh(saved, path, key)
            return _copy_probes(inputs, given.parent, path, key)
        steps = saved.settings["max_steps"] if saved and self.probe_steps is None else self.probe_steps
        key = digest([inputs.identity, inputs.digest, steps])
        if saved:
            self._require_fresh(saved, path, key)
        elif steps and self._questions >= _LEAST_QUESTIONS_TO_PROBE:
            config = ProbeConfig(probes=("linear",), max_steps=steps)
            probe_into(path, inputs, config, device=str(inputs.model.device), recorded={_RUN_INPUTS: key})

    @property
    def _questions(self) -> int:
        return len(np.unique(self.inputs.corpus.ranks))

    def _vote(self, path: Path) -> None:
        """If there is a checker, and at least two traces to a question on average."""
        inputs, probes = self.inputs, self.folder / probings.FOLDER
        key = digest([inputs.identity, inputs.digest, _digest_of(probes / probings.RECORD)])
        has_pools = np.count_nonzero(inputs.corpus.windows_per_trace) >= 2 * self._questions
        if (path / votings.RECORD).exists():
            self._require_fresh(votings.Voting.load(path), path, key)
        elif has_pools and (probes / checkers.RECORD).exists():
            voting = vote_on(inputs.numbered(), VoteConfig(), Scorer(inputs, self.folder))
            keep_votes(path, replace(voting, settings=voting.settings | {_RUN_INPUTS: key}))

    def _report(self, path: Path) -> None:
        """It is made from the other results alone, so an outdated one is overwritten."""
        analyses = (explanations, probings, votings)
        records = [_digest_of(self.folder / analysis.FOLDER / analysis.RECORD) for analysis in analyses]
        records += map(file_digest, sorted((self.folder / DISCOVERIES).glob("*.json")))
        evaluation = self.evaluation and asdict(self.evaluation)
        key = digest([asdict(self.inputs.store.info), evaluation, records, __version__])
        evaluated_on = self._held_out[1]
        self._note(evaluated_on=evaluated_on)
        if changes({"report": self.notes.get("report")}, {"report": key}) or not path.exists():
            results = Results(self.inputs, self.explanation, Run(self.folder, self.evaluation, evaluated_on))
            config = ReportConfig() if self.evaluation else ReportConfig(reconstructions=0)
            write_report(results, path, config)
            self._note(report=key)


def _digest_of(path: Path) -> str | None:
    return file_digest(path) if path.exists() else None


def _copy_model(model: SSAE, path: Path) -> None:
    if model.folder and model.folder.resolve().is_relative_to(path.resolve()):
        return
    if not path.exists():
        with atomic(path) as draft:
            model.save_pretrained(draft)
    elif not ((path / folders.CONFIG).exists() and model.equals_saved(SavedModel.read(path))):
        raise OutdatedError(f"{path} holds another model.")
    elif model.folder and (found := find_head(model.folder, model.identity())):
        folders.copy_part(found[0], path)  # It may have been fitted again since the model was copied.


def _suggest_a_model(inputs: Inputs) -> None:
    if inputs.model_folder != bundled.MODEL:
        return
    thinks = [any(step.thinking for step in trace.steps) for trace in islice(inputs.traces, _TRACES_TO_TELL)]
    if 2 * sum(thinks) > len(thinks):
        log.warning(
            "These traces are a model's thinking, and math-small learned from school solutions. "
            f"think-small fits them better, and names each step's move: give {flag('model', 'think-small')}."
        )


def _copy_probes(inputs: Inputs, source: Path, path: Path, key: str) -> None:
    find_checker(inputs, source)  # One of another model is refused.
    if path.exists():
        set_aside(path)
    with atomic(path) as draft:
        draft.mkdir()
        for file in filter(Path.is_file, source.glob("[!.]*")):
            shutil.copyfile(file, draft / file.name)
        probing = probings.Probing.load(draft)
        settings = probing.settings | {_RUN_INPUTS: key}
        replace(probing, scored_on="the data that the model came with", settings=settings).save(draft)
