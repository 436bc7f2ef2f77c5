"""`train`: from data and settings to a finished folder, starting afresh or where it stopped."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import torch

from ssae import keywords
from ssae._version import __version__
from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.backbone.pretrained import Loaded
from ssae.backbone.runtime import Runtime
from ssae.console import log, progress
from ssae.device import choose_device, release_memory
from ssae.errors import flag
from ssae.files import PathLike, digest
from ssae.parallel import Group
from ssae.runs import read_metrics
from ssae.sae.checkpoint import SavedModel, locate
from ssae.sae.error_features import ERROR_QUESTIONS, ErrorFeatures
from ssae.sae.features_only import FeaturesNetwork
from ssae.sae.model import SSAE
from ssae.sae.paper import PaperNetwork
from ssae.signatures import takes
from ssae.store.corpus import Corpus, Data, open_traces
from ssae.store.states import StateSource
from ssae.traces import ReadOptions
from ssae.training import labelled_errors
from ssae.training.batches import Batches, share_out
from ssae.training.controller import Controller
from ssae.training.folder import TrainerState, TrainingFolder
from ssae.training.loop import Trainer
from ssae.training.optimization import require_trackers
from ssae.training.plan import Plan, fill_cache, make_plan, shuffled
from ssae.training.presets import PAPER_ON_CPU
from ssae.training.settings import Settings, given_settings, resolve
from ssae.training.step_features import AXES_STEPS, fit_step_features
from ssae.training.training_config import FREE_ON_RESUME, ModelSettings, TrainConfig

_L1_TOLERANCE = 1.1  # A miss of less than a tenth is not worth a warning.


@dataclass(frozen=True)
class TrainSummary:
    """What a finished training reports. It is saved in the model's provenance."""

    architecture: str
    backbone: str
    features: int
    parameters: int
    training_steps: int
    validation_steps: int = 0
    updates: int = 0
    epochs: float = 0.0
    minutes: float = 0.0
    """Spent on updates, without the caching before them."""
    sparsity_weight: float = 0.0
    bandwidth_bits: float | None = None
    validation: dict[str, float] | None = None
    """Figures on a sample of the validation steps."""


@takes(ModelSettings, TrainConfig, ReadOptions, Runtime)
def train(
    data: Data,
    out: PathLike,
    *,
    init: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    **settings: "Unpack[keywords.TrainKeywords]",
) -> SSAE:
    """Train a model, or resume its training, and return it. Its summary is `model.provenance["summary"]`.

    Args:
        data: Files, a Hub data set, traces, or a store or a run whose traces are used.
        out: The model's folder.
        init: A model to start from.
        preset: The name of the settings of one of the paper's runs.
        config: A TOML file of settings.
        settings: The other flags of `ssae train`, with underscores. They outrank `config` and `preset`.
            `backbone` may also be a loaded transformers model, or a pair of one and its tokenizer.
    """
    started = time.monotonic()
    if loaded := Loaded.of(settings.get("backbone")):
        settings["backbone"] = loaded.name
    given = given_settings(preset, config, settings)
    initial = locate(init) if init else None
    folder = TrainingFolder(Path(out))
    chosen = resolve(given, initial.config if initial else None, folder.earlier_defaults())
    require_trackers(chosen.training.trackers)
    traces = open_traces(data, chosen.reading, answers=False)
    group = Group(device := choose_device(chosen.runtime.device))
    if chosen.model.architecture == "paper" and device.type == "cpu":
        chosen = resolve(PAPER_ON_CPU | given, initial.config if initial else None, folder.earlier_defaults())

    with torch.random.fork_rng(devices=[]):  # The caller's random state is left as it was.
        torch.manual_seed(chosen.training.seed)
        runtime = chosen.runtime
        model = SSAE.create(
            chosen.model, runtime.device, runtime.dtype, device_map=runtime.device_map, loaded=loaded
        )
        if initial:
            model.load_saved(initial)
        job = _TrainingJob(model, initial, chosen, Corpus(traces, model.layout), folder, group)
        return job.run(started).eval()


@dataclass
class _TrainingJob:
    """Everything around the loop of updates: starting or resuming, setting a new model up, and finishing."""

    model: SSAE
    initial: SavedModel | None
    settings: Settings
    corpus: Corpus
    folder: TrainingFolder
    group: Group

    def __post_init__(self) -> None:
        self.config = self.settings.training

    @cached_property
    def states(self) -> StateSource:
        """Error features read the data a second time, so its states are then kept."""
        return StateSource(self.model, self.settings.runtime, shallow=self._errors is not None)

    @property
    def _errors(self) -> ErrorFeatures | None:
        return self.model.errors if isinstance(self.model, FeaturesNetwork) else None

    @cached_property
    def _labels(self) -> list[list[bool | None]]:
        return labelled_errors.step_labels(self.corpus, self.config.validation_share)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """Everything that decides the trained weights."""
        inputs = self.model.config.as_record() | asdict(self.config)
        inputs |= {"backbone": self.model.backbone.fingerprint, "data": self.corpus.text_digest}
        if self.model.config.layout == "native":
            inputs["text"] = self.corpus.whole_text_digest
        if self._errors:
            inputs["labels"] = digest(self._labels)
        inputs |= {"init": self.initial and self.initial.weights_sha256[:16]}
        return {name: value for name, value in inputs.items() if name not in (*FREE_ON_RESUME, "revision")}

    def run(self, started: float) -> SSAE:
        """`started` is the reading of the monotonic clock that the time budget counts from."""
        model, folder, group, runtime = self.model, self.folder, self.group, self.settings.runtime
        if self._errors:
            labelled_errors.require_wrong_steps(self._labels, len(self._errors.centres))
        with group.writing(folder.path):
            group.on_main(lambda: folder.begin(self.inputs))
            group.require_shared(folder.path)
            if group.on_main(lambda: folder.finished):
                log.info("Training in %s has finished already.", folder.path)
                model.load_saved(SavedModel.read(folder.path))
                return model

            log.info("Training on %s, with the backbone in %s.", model.device, model.backbone.precision)
            bound = self.corpus.validation_bound(self.config.validation_share)
            model.provenance = {"ssae_version": __version__, "inputs": self.inputs, "validation_bound": bound}
            model.folder = folder.path
            if not model.decodes:
                return self._fit_features_alone(started)
            trainer = self._resume() or self._start(started)
            with trainer.optimization.tracking(self.inputs):
                validation = trainer.fit()
            self._finish(trainer, validation)
        if trainer.optimization.sharded:
            return SSAE.from_pretrained(folder.path, device=runtime.device, dtype=runtime.dtype)
        return model

    def _fit_features_alone(self, started: float) -> SSAE:
        model, minutes = self.model, self.config.minutes
        plan = Plan(len(self.corpus), None, None)
        batches = Batches(self.corpus, plan, self.config, model.backbone.vocabulary)
        if self._errors:
            self.states.reserve(self.corpus.take(range(len(self.corpus))))
            model.provenance[ERROR_QUESTIONS] = labelled_errors.fit_error_features(
                self._errors, self.corpus, self._labels, self.states, self.config.seed
            )
        steps = self._fit_step_features(batches, minutes and started + 60 * minutes)
        self.group.broadcast(model)
        summary = TrainSummary(
            architecture=model.config.architecture,
            backbone=model.config.backbone,
            features=model.features,
            parameters=sum(weight.numel() for weight in model.weights().values()),
            training_steps=steps,
            minutes=(time.monotonic() - started) / 60,
        )
        model.provenance["summary"] = asdict(summary)
        self.group.on_main(lambda: self.folder.finish(model, model.weights()))
        return model

    def _start(self, started: float) -> Trainer:
        plan = make_plan(self.corpus, self.states, self.config, self.group, started)
        batches = self._batches(plan)
        if not self.initial:
            self._set_up(batches)
            self.group.broadcast(self.model)
        state = TrainerState(
            plan, Controller(self.config.sparsity_weight), idle=[0] * self.model.bottleneck.features
        )
        return self._trainer(state, batches, metrics_bytes=0)

    def _resume(self) -> Trainer | None:
        if not (resumed := self.folder.resume()):
            return None
        log.info("Resuming after update %d.", resumed.state.update)
        self.model.load_weights(resumed.weights)
        order = shuffled(self.corpus)[: resumed.state.plan.windows]
        self.states.reserve(self.corpus.take(order))
        fill_cache(self.corpus, order, self.states, self.group)
        trainer = self._trainer(resumed.state, self._batches(resumed.state.plan), resumed.metrics_bytes)
        trainer.optimization.load_moments(resumed.optimizer)
        return trainer

    def _batches(self, plan: Plan) -> Batches:
        batches = Batches(self.corpus, plan, self.config, self.model.backbone.vocabulary)
        if self.config.validation_share and not batches.validation:
            log.warning("There are too few questions to hold any out, so nothing is validated.")
        if (steps := batches.steps_per_update) > 2 * (asked := self.config.batch_steps):
            log.warning("The traces are long, so an update has about %.0f steps, not %d.", steps, asked)
        return batches

    def _read(self, windows: list[Window], title: str) -> Iterator[Batch]:
        """`windows` with their states, in batches that fit the device."""
        with progress(title, len(windows)) as advance:
            for work in share_out(windows, self.config.micro_batch_tokens, rank=0, ranks=1):
                yield Batch(work.windows, self.model.device, self.states.read_for_training(work.windows))
                advance(len(work.windows))

    def _set_up(self, batches: Batches) -> None:
        """Fit what a new model takes from the data without gradients."""
        model = self.model
        sample = list(self._read(batches.calibration, "Calibrating"))
        model.calibrate(sample, torch.from_numpy(batches.token_counts))
        self._fit_step_features(batches)

    def _fit_step_features(self, batches: Batches, deadline: float | None = None) -> int:
        most = self.config.feature_steps if self.model.concepts else AXES_STEPS
        sample, read = partial(batches.feature_sample, most), partial(self.states.read, codes_only=True)
        return fit_step_features(self.model, sample, read, self.config.seed, deadline)

    def _trainer(self, state: TrainerState, batches: Batches, metrics_bytes: int) -> Trainer:
        model, config = self.model, self.config
        if isinstance(model, PaperNetwork):
            model.backbone.unload()  # Only its two copies train.
            if config.gradient_checkpointing or model.device.type == "cpu":
                model.enable_gradient_checkpointing(keep_products=not config.gradient_checkpointing)
            release_memory()
        self.group.on_main(lambda: self.folder.rewind_log(metrics_bytes))
        return Trainer(model, config, state, batches, self.states, self.folder, self.group)

    def _finish(self, trainer: Trainer, validation: dict[str, float] | None) -> None:
        model, state, batches = self.model, trainer.state, trainer.batches
        if self.group.is_main:
            self._warn_if_not_sparse()
        summary = TrainSummary(
            architecture=model.config.architecture,
            backbone=model.config.backbone,
            features=model.features,
            parameters=trainer.optimization.parameters,
            training_steps=batches.training_parts,
            validation_steps=batches.validation_parts,
            updates=state.update,
            epochs=state.update / batches.updates_per_epoch,
            minutes=state.seconds / 60,
            sparsity_weight=state.controller.weight,
            bandwidth_bits=model.bottleneck.bandwidth_bits(self.config.l1_target),
            validation=validation,
        )
        model.provenance["summary"] = asdict(summary)
        weights = trainer.optimization.weights()
        self.group.on_main(lambda: self.folder.finish(model, weights))

    def _warn_if_not_sparse(self) -> None:
        """A short run can end before the controller has got anywhere, whatever its target."""
        metrics, target = read_metrics(self.folder.path), self.config.l1_target
        if self.config.controller_rate and metrics and (l1 := metrics[-1]["l1"]) > _L1_TOLERANCE * target:
            log.warning(
                f"L1 ended at {l1:.2f}, above its target of {target:g}. Train for longer, or raise "
                f"{flag('sparsity_weight')} and {flag('max_sparsity_weight')}."
            )
