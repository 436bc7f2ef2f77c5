"""`run`: the stages in order.

A stage writes what its file or folder lacks, and its record last, so that only whole work counts as finished.
If what is there was made from other inputs, it raises `OutdatedError`. That work is then set aside, and the
stage is done again.
"""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ssae import bundled
from ssae._version import __version__
from ssae.backbone.pretrained import Loaded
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
from ssae.errors import OutdatedError, SSAEError
from ssae.explorer.explorer_config import ReportConfig
from ssae.explorer.report import REPORT, write_report
from ssae.explorer.results import Results, Run
from ssae.features.explain import carry_over, explain_into
from ssae.features.explain_config import RUN_MINUTES, ExplainConfig
from ssae.files import PathLike, atomic, digest, file_digest, require_free, require_same, set_aside
from ssae.parallel import Group
from ssae.runs import CODES, MODEL, RUN, RUN_FORMAT
from ssae.sae import folders
from ssae.sae.checkpoint import SavedModel
from ssae.sae.model import SSAE
from ssae.sae.move_record import find_head
from ssae.settings import Use
from ssae.store.corpus import Data, StoredTraces, open_traces
from ssae.store.explanations import record as explanations
from ssae.store.explanations.record import Explanation, Summary, explanation_of
from ssae.store.inputs import Inputs
from ssae.store.parts import PARTS, StoreInfo, read_info
from ssae.traces import Trace
from ssae.training import evaluation as evaluations
from ssae.training.evaluation import Evaluation, measure
from ssae.training.folder import INPUTS
from ssae.training.settings import given_settings
from ssae.training.train import train
from ssae.validation import checked, flag, setting_names, typed

_LEAST_QUESTIONS_TO_PROBE = 50  # With fewer, each of the folds would be too small to score on.
_TRACES_TO_TELL = 50  # So many are read to tell whether the data is thinking.
_UNDER_WAY = "under way"
_Work = Callable[[], object]


@dataclass(frozen=True)
class RunSummary:
    """Where the report is, and the main results of the stages."""

    report: str
    training: dict[str, Any] | None
    """The summary of the model's training."""
    evaluated_on: str
    evaluation: Evaluation | None
    """None for a model without a decoder."""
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
    """Train, encode, evaluate, explain, probe, vote, and write `out`/report.html.

    Finished stages are skipped. Under a launcher, all but the main process return None.

    Args:
        data: Files, a Hub data set, traces, or a store or another run whose traces are used.
        out: The run's folder.
        model: A model to use as it is, instead of training one.
        init: A model to start training from.
        preset: The name of the settings of one of the paper's runs.
        config: A TOML file of settings.
        explain_minutes: The time budget of the search for the features' patterns.
        probe_steps: About how many steps are probed; 0 for no probes.
        settings: The other flags of `ssae run`, with underscores.
            `backbone` may also be a loaded transformers model, or a pair of one and its tokenizer.
    """
    if loaded := Loaded.of(settings.get("backbone")):
        settings["backbone"] = loaded.name
    folder, given = Path(out), given_settings(preset, config, settings)
    of_training = [name for name in given if name not in setting_names(Use)]
    if model is not None and init:
        raise SSAEError("--model uses a model as it is, and --init trains it further. Give one of them.")
    if model is not None and of_training:
        raise SSAEError(f"{flag(of_training[0])} applies to training, and a trained model was given.")
    if probe_steps < 0:
        raise SSAEError(f"--probe-steps is {probe_steps}. It must be 0 or more.")
    (use,) = typed({name: value for name, value in given.items() if name not in of_training}, Use)
    explaining = checked(ExplainConfig, {"minutes": explain_minutes}, "--explain-minutes")
    require_free(folder, RUN, "the output of `ssae run`")
    traces = open_traces(data, use.reading)
    for source in (init, traces.store.folder if isinstance(traces, StoredTraces) else None):
        if source and Path(source).resolve().is_relative_to(folder.resolve()):
            raise SSAEError(f"{source} lies in the output folder, where it would be replaced. Give a new -o.")
    if loaded:
        given["backbone"] = loaded
    if loaded and model is not None and not isinstance(model, SSAE):
        runtime = use.runtime
        model = SSAE.from_pretrained(
            model, backbone=loaded, device=runtime.device, dtype=runtime.dtype, device_map=runtime.device_map
        )
    training = partial(train, traces, init=init, **given) if model is None else None
    group = Group(choose_device(use.runtime.device))
    return _Run(folder, traces, use, model, training, explaining, probe_steps, group).through_stages()


@dataclass
class _Run:
    """The stages of one run, and what they share."""

    folder: Path
    traces: Iterable[Trace]
    use: Use
    model: SSAE | PathLike | None
    training: Callable[[Path], SSAE] | None
    """Trains a model into a folder. None if a model was given."""
    explaining: ExplainConfig
    probe_steps: int
    group: Group
    evaluation: Evaluation | None = None
    explanation: Explanation = field(init=False)
    notes: dict[str, Any] = field(default_factory=dict)
    """The run's record. It says what those results were made from that do not say so themselves."""

    def through_stages(self) -> RunSummary | None:
        shared = [(MODEL, self._provide_model), (CODES, self._encode)]
        on_main_alone = [
            (evaluations.RECORD, self._evaluate),
            (explanations.FOLDER, self._explain),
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

    def _do(self, stage: Callable[[Path], None], path: Path, on_main: Callable[[_Work], object]) -> None:
        try:
            return stage(path)
        except OutdatedError:
            on_main(lambda: self._note(evaluated_on=None))  # It marks a run whose results belong together.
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

    def _encode(self, path: Path) -> None:
        try:
            self.inputs.write_store(path)
        except OutdatedError:
            if self.group.is_main:
                _mention_cut_off(path, self.inputs)
            raise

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
            self.evaluation, made_from = evaluations.read_evaluation(path)
            return require_same(path, "another evaluation", {"inputs": made_from}, {"inputs": key})
        trace_of_window = np.arange(len(corpus.windows_per_trace)).repeat(corpus.windows_per_trace)
        self.evaluation = measure(inputs, np.unique(trace_of_window[corpus.ranks < self._held_out[0]]))
        evaluations.FORMAT.write(path, {"inputs": key} | asdict(self.evaluation))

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

    def _keep_or_make(self, record: Path, model: str | None, setting: Any, make: _Work | None) -> None:
        """For a stage whose `record`, if it is there, names its `model` but not what else it was made from.

        The run notes that, with the record's digest. A record with another digest is one that the user made.
        It may have had more to go on, so it is kept until the model changes. `make` is None if the data
        does not allow the stage.
        """
        name, identity = record.parent.name, self.inputs.identity
        key = digest([identity, self.inputs.digest, setting])
        if record.exists():
            noted_key, noted_digest = self.notes.get(name, (None, None))
            is_ours = noted_digest in (_UNDER_WAY, file_digest(record))
            before = {"model": model or identity, "inputs": noted_key if is_ours else key}
            require_same(record.parent, "other results", before, {"model": identity, "inputs": key})
            if not is_ours:
                return
        elif make:
            self._note(**{name: [key, _UNDER_WAY]})
            make()
        else:
            return
        self._note(**{name: [key, _digest_of(record)]})

    def _probe(self, path: Path) -> None:
        """A model that comes with a checker keeps it."""
        saved = probings.Probing.load(path) if (path / probings.RECORD).exists() else None
        if saved and saved.checker_labels and not (path / checkers.RECORD).exists():
            raise OutdatedError(f"{path} lacks its checker.")
        inputs, home = self.inputs, self.inputs.model_folder
        given = folders.find_record(home, probings.FOLDER, checkers.RECORD) if home else None
        make: _Work | None = None
        if given and given.parent.resolve() != path.resolve():
            make = partial(_copy_probes, inputs, given.parent, path)
        elif self.probe_steps and self._questions >= _LEAST_QUESTIONS_TO_PROBE:
            config = ProbeConfig(probes=("linear",), max_steps=self.probe_steps)
            make = partial(probe_into, path, inputs, config, device=str(inputs.model.device))
        self._keep_or_make(path / probings.RECORD, saved.model if saved else None, self.probe_steps, make)

    @property
    def _questions(self) -> int:
        return len(np.unique(self.inputs.corpus.ranks))

    def _vote(self, path: Path) -> None:
        """If there is a checker, and at least two traces to a question on average."""
        inputs, probes = self.inputs, self.folder / probings.FOLDER

        def vote() -> None:
            keep_votes(path, vote_on(inputs.numbered(), VoteConfig(), Scorer(inputs, self.folder)))

        has_pools = np.count_nonzero(inputs.corpus.windows_per_trace) >= 2 * self._questions
        make = vote if has_pools and (probes / checkers.RECORD).exists() else None
        model = votings.Voting.load(path).model if (path / votings.RECORD).exists() else None
        self._keep_or_make(path / votings.RECORD, model, _digest_of(probes / probings.RECORD), make)

    def _report(self, path: Path) -> None:
        """It is made from the other results alone, so an outdated one is overwritten."""
        analyses = (explanations, probings, votings)
        records = [_digest_of(self.folder / analysis.FOLDER / analysis.RECORD) for analysis in analyses]
        evaluation = self.evaluation and asdict(self.evaluation)
        key = digest([asdict(self.inputs.store.info), evaluation, records, __version__])
        evaluated_on = self._held_out[1]
        self._note(evaluated_on=evaluated_on)
        if self.notes.get("report") != key or not path.exists():
            results = Results(self.inputs, self.explanation, Run(self.folder, self.evaluation, evaluated_on))
            write_report(results, path, ReportConfig())
            self._note(report=key)


def _digest_of(path: Path) -> str | None:
    return file_digest(path) if path.exists() else None


def _mention_cut_off(store: Path, inputs: Inputs) -> None:
    """A store of version 1 can be outdated although neither the user's file nor the model has changed."""
    first, cut_off = min(store.glob(PARTS)), int(inputs.corpus.cut_off.sum())
    before = read_info(first, verify=False)
    if cut_off and before.version == 1 and before.data != inputs.corpus.digest:
        log.warning(
            "The data has traces that were cut off (%d), to which an earlier ssae gave an answer or a "
            "verdict and this one gives neither, so the codes and what was made from them are made again, "
            "and the old ones are kept in %s.",
            cut_off,
            store.parent / "replaced",
        )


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
            "think-small fits them better, and names each step's move: give -m think-small."
        )


def _copy_probes(inputs: Inputs, source: Path, path: Path) -> None:
    find_checker(inputs, source)  # One of another model is refused.
    if path.exists():
        set_aside(path)
    with atomic(path) as draft:
        draft.mkdir()
        for file in filter(Path.is_file, source.glob("[!.]*")):
            shutil.copyfile(file, draft / file.name)
        replace(probings.Probing.load(draft), scored_on="the data that the model came with").save(draft)
