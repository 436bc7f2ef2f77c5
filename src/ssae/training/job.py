"""`train`: from data and settings to a finished folder, starting afresh or where it stopped."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from ssae._version import __version__
from ssae.console import log, progress
from ssae.device import choose_device, release_memory
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.model.batch import Batch
from ssae.model.bottleneck import bandwidth_bits
from ssae.model.checkpoint import SavedModel, locate
from ssae.model.frozen import FrozenNetwork
from ssae.model.layout import Window
from ssae.model.paper import PaperNetwork
from ssae.parallel import Group
from ssae.runs import read_metrics
from ssae.store.corpus import Corpus, Data, open_traces
from ssae.store.states import StateSource
from ssae.training.batches import Batches, share_out
from ssae.training.config import FREE_ON_RESUME, TrainConfig
from ssae.training.controller import Controller
from ssae.training.folder import TrainerState, TrainingFolder
from ssae.training.loop import Trainer
from ssae.training.optimization import require_trackers
from ssae.training.plan import fill_cache, make_plan, shuffled
from ssae.training.presets import PAPER_ON_CPU
from ssae.training.settings import Settings, defaults, given_settings, resolve


@dataclass(frozen=True)
class TrainSummary:
    recipe: str
    backbone: str
    features: int
    parameters: int
    training_steps: int
    validation_steps: int
    updates: int
    epochs: float
    minutes: float
    """Spent on updates, without the caching before them."""
    sparsity_weight: float
    bandwidth_bits: float | None
    validation: dict[str, float] | None
    """Figures on a sample of the validation steps."""


def train(
    data: Data,
    out: PathLike,
    *,
    init: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> SSAE:
    """Train a model into the folder `out`, or resume there, and return it.

    `settings` are the flags of `ssae train`, with underscores; `config` is a TOML file of the same. `init` is
    a model to start from. The summary is `model.provenance["summary"]`.
    """
    started = time.monotonic()
    given = given_settings(preset, config, settings)
    initial = locate(init) if init else None
    folder = TrainingFolder(Path(out))
    chosen = resolve(given, initial.config if initial else None, folder.unrecorded())
    require_trackers(chosen.training.trackers)
    traces = open_traces(data, chosen.reading, answers=False)
    group = Group(device := choose_device(chosen.runtime.device))
    if chosen.model.recipe == "paper" and device.type == "cpu":
        chosen = resolve(PAPER_ON_CPU | given, initial.config if initial else None, folder.unrecorded())

    # The caller's random state is left as it was.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(chosen.training.seed)
        model = SSAE.create(chosen.model, chosen.runtime.device, chosen.runtime.dtype)
        if initial:
            model.load_saved(initial)
        corpus = Corpus(traces, model.layout)
        inputs = _inputs(model, chosen, corpus, initial)
        with group.writing(folder.path):
            group.on_main(lambda: folder.begin(inputs, defaults(chosen.model.recipe)))
            group.require_shared(folder.path)
            if group.on_main(lambda: folder.finished):
                log.info("Training in %s has finished already.", folder.path)
                model.load_saved(SavedModel.read(folder.path))
            else:
                model = _fit(model, chosen, corpus, folder, group, inputs, started)
    return model.eval()


def _inputs(model: SSAE, chosen: Settings, corpus: Corpus, initial: SavedModel | None) -> dict[str, Any]:
    """Everything that decides the trained weights."""
    inputs = asdict(model.config) | asdict(chosen.training)
    inputs |= {"backbone": model.backbone.fingerprint, "data": corpus.text_digest}
    inputs |= {"init": initial and initial.weights_sha256[:16]}
    return {name: value for name, value in inputs.items() if name not in (*FREE_ON_RESUME, "revision")}


def _set_up(model: SSAE, corpus: Corpus, batches: Batches, states: StateSource, tokens: int) -> None:
    """Fit what a new model takes from the data without gradients."""

    def read(windows: list[Window], title: str) -> Iterator[Batch]:
        with progress(title, len(windows)) as advance:
            for work in share_out(windows, tokens, 0, 1):
                yield Batch(work.windows, model.device, states.read_for_training(work.windows))
                advance(len(work.windows))

    model.calibrate(list(read(batches.calibration, "Calibrating")), torch.from_numpy(batches.token_counts))
    if isinstance(model, FrozenNetwork):
        model.fit_roles(read(list(corpus.take(batches.role_sample)), "Fitting role features"))


def _warn_if_not_sparse(metrics: list[dict[str, Any]], config: TrainConfig) -> None:
    """A short run can end before the controller has got anywhere, whatever its target."""
    if config.controller_rate and metrics and (l1 := metrics[-1]["l1"]) > 1.1 * config.l1_target:
        log.warning(
            "L1 ended at %.2f, above its target of %g. Train for longer, or raise --sparsity-weight and "
            "--max-sparsity-weight.",
            l1,
            config.l1_target,
        )


def _fit(
    model: SSAE,
    chosen: Settings,
    corpus: Corpus,
    folder: TrainingFolder,
    group: Group,
    inputs: dict[str, Any],
    started: float,
) -> SSAE:
    config, states = chosen.training, StateSource(model, chosen.runtime)
    log.info("Training on %s, with the backbone in %s.", model.device, model.backbone.precision)
    resumed = folder.resume()
    if resumed:
        state = resumed.state
        log.info("Resuming after update %d.", state.update)
        model.load_weights(resumed.weights)
        order = shuffled(corpus)[: state.plan.windows]
        states.reserve(corpus.take(order))
        fill_cache(model, corpus, order, states, group)
    else:
        plan = make_plan(model, corpus, states, config, group, started)
        state = TrainerState(plan, Controller(config.sparsity_weight), [0] * model.features)
    batches = Batches(corpus, state.plan, config, model.backbone.vocabulary)
    if config.validation_share and not batches.validation:
        log.warning("There are too few questions to hold any out, so nothing is validated.")
    if (steps := batches.steps_per_update) > 2 * config.batch_steps:
        log.warning(
            "The traces are long, so an update has about %.0f steps, not %d.", steps, config.batch_steps
        )
    if not resumed and not inputs["init"]:
        _set_up(model, corpus, batches, states, config.micro_batch_tokens)
        group.broadcast(model)
    if isinstance(model, PaperNetwork):
        model.backbone.unload()  # Only its two copies train.
        if config.gradient_checkpointing or model.device.type == "cpu":
            model.enable_gradient_checkpointing(keep_products=not config.gradient_checkpointing)
        release_memory()

    parameters = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    bound = corpus.validation_bound(config.validation_share)
    model.folder = folder.path
    model.provenance = {"ssae_version": __version__, "inputs": inputs, "validation_bound": bound}
    trainer = Trainer(model, config, state, batches, states, folder, group)
    optimization = trainer.optimization
    if resumed:
        optimization.load_moments(resumed.optimizer)
    log_size, resumed = resumed.metrics_bytes if resumed else 0, None  # Frees a copy of every tensor.
    group.on_main(lambda: folder.rewind_log(log_size))
    optimization.accelerator.init_trackers("ssae", {name: str(value) for name, value in inputs.items()})
    try:
        validation = trainer.fit()
    finally:
        for tracker in optimization.accelerator.trackers:
            tracker.finish()

    if group.is_main:
        _warn_if_not_sparse(read_metrics(folder.path), config)
    summary = TrainSummary(
        recipe=model.config.recipe,
        backbone=model.config.backbone,
        features=model.features,
        parameters=parameters,
        training_steps=batches.training_parts,
        validation_steps=batches.validation_parts,
        updates=state.update,
        epochs=state.update / batches.updates_per_epoch,
        minutes=state.seconds / 60,
        sparsity_weight=state.controller.weight,
        bandwidth_bits=bandwidth_bits(config.l1_target, model.config.noise, model.features),
        validation=validation,
    )
    model.provenance["summary"] = asdict(summary)
    weights = optimization.weights()
    group.on_main(lambda: folder.finish(model, weights))
    if optimization.sharded:
        return SSAE.from_pretrained(folder.path, device=chosen.runtime.device, dtype=chosen.runtime.dtype)
    return model
