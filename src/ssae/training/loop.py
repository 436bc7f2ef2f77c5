"""The training loop of every architecture that has a decoder."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean

import torch
from torch import Tensor

from ssae.backbone.batch import Batch
from ssae.backbone.layout import Window
from ssae.console import progress
from ssae.device import release_memory
from ssae.errors import SSAEError, flag, is_out_of_memory
from ssae.parallel import Group
from ssae.sae.checkpoint import checkpoints
from ssae.sae.model import SSAE
from ssae.sae.network import Output
from ssae.store.states import StateSource
from ssae.training.batches import Batches, Pass, share_out
from ssae.training.folder import TrainerState, TrainingFolder
from ssae.training.losses import overflow_losses, revival_losses, step_losses
from ssae.training.optimization import Optimization
from ssae.training.training_config import TrainConfig

_UPDATES_PER_LOG_LINE = 10
_SECONDS_BETWEEN_RELEASES = 10
_VALIDATIONS = 10
_TRAINED_PER_VALIDATED = 8  # Steps trained for each one validated, so that validating stays cheap.


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set the event, so that the update under way can end. A second one is not held."""
    requested = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def handle(number: int, frame: object) -> None:
        requested.set()
        signal.signal(number, before[number])

    before = {int(number): signal.getsignal(number) or signal.SIG_DFL for number in numbers}
    try:
        for number in numbers:
            signal.signal(number, handle)
        yield requested
    finally:
        for number in numbers:
            signal.signal(number, before[number])


class Trainer:
    """Makes the updates, validates, logs and writes checkpoints."""

    def __init__(
        self,
        model: SSAE,
        config: TrainConfig,
        state: TrainerState,
        batches: Batches,
        states: StateSource,
        folder: TrainingFolder,
        group: Group,
    ) -> None:
        self.model, self.config, self.state = model, config, state
        self.batches, self.states, self.folder, self.group = batches, states, folder, group
        self.optimization = Optimization(model, config, group, folder.path)

    @property
    def done(self) -> float:
        """How far the schedule is, from 0 to 1: by updates or by the time budget, whichever is further."""
        budget = self.state.plan.seconds
        return min(
            1, max(self.state.update / self.batches.updates, self.state.seconds / budget if budget else 0)
        )

    def fit(self) -> dict[str, float] | None:
        """Train to the end of the schedule, and return the last validation figures."""
        try:
            return self._fit()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        # Passes are not halved on the spot, since the other ranks would wait for this one's gradients.
        checkpointing = (
            f"{flag('gradient_checkpointing', True)}, or "
            if self.model.config.architecture == "paper"
            else ""
        )
        raise SSAEError(
            f"Training ran out of memory on {self.model.device}. Lower {flag('micro_batch_tokens')}, which "
            f"is {self.config.micro_batch_tokens}, and run it again to resume. A pass holds at least one "
            f"window, so long traces may need {checkpointing}a lower {flag('context_tokens')} in a new "
            "folder."
        )

    def _fit(self) -> dict[str, float] | None:
        state = self.state
        saved: float | None = state.seconds
        origin, released = time.monotonic() - state.seconds, state.seconds
        with _stop_requests() as requested, progress("Training", 1, self.done) as advance:
            while self.done < 1:
                before = self.done
                figures = self._update()
                self._record(figures)
                if self._validation_is_due():
                    state.validations, state.validated_at = int(self.done * _VALIDATIONS), state.update
                    self._validate()
                # One clock for all ranks, or they would disagree on when to save and when to end.
                clock = [(time.monotonic() - origin) * self.group.is_main, float(requested.is_set())]
                state.seconds, stop = self.group.sum(torch.tensor(clock, device=self.model.device)).tolist()
                advance(self.done - before, "NLL {nll:.3f}  L0 {l0:.0f}  L1 {l1:.2f}".format(**figures))
                if state.seconds - released > _SECONDS_BETWEEN_RELEASES:
                    release_memory()
                    released = state.seconds
                saved = state.seconds if saved is None else saved
                if stop or state.seconds - saved >= self.config.checkpoint_seconds:
                    self._save()
                    saved = None  # Counted from the next reading, or a slow disk would save on every update.
                if stop:
                    raise KeyboardInterrupt
        self._flush()
        return self._validate()

    def _validation_is_due(self) -> bool:
        """At each tenth of the schedule, unless validating would then take a large share of a short run."""
        state, sample = self.state, sum(len(window.parts) for window in self.batches.validation)
        trained = (state.update - state.validated_at) * self.batches.steps_per_update
        new_tenth = state.validations < int(self.done * _VALIDATIONS) < _VALIDATIONS
        return new_tenth and trained >= _TRAINED_PER_VALIDATED * sample

    def _passes(self, windows: Sequence[Window]) -> list[Pass]:
        return share_out(windows, self.config.micro_batch_tokens, self.group.rank, self.group.size)

    def _batch(self, work: Pass) -> Batch:
        return Batch(work.windows, self.model.device, self.states.read_for_training(work.windows))

    def _update(self) -> dict[str, float]:
        model, state, optimization = self.model, self.state, self.optimization
        windows = self.batches.windows(state.update)
        parts = sum(len(window.parts) for window in windows)
        noise = self.batches.noise(state.update, parts, model.bottleneck.features).to(model.device)
        candidates = self.batches.candidates(state.update, windows, model.device)
        swapped = self.batches.swaps(state.update, windows).to(model.device)
        torch.manual_seed(hash((self.config.seed, state.update, self.group.rank)) % 2**32)  # For dropout.
        optimization.network.train()

        idle = torch.tensor(state.idle, device=model.device)
        totals = torch.zeros(
            2 + model.bottleneck.features, device=model.device
        )  # NLL, L1, and each feature's firings.
        passes = self._passes(windows)
        for number, work in enumerate(passes, 1):
            batch = self._batch(work)
            with optimization.accumulating(last=number == len(passes)):
                output = optimization.network(batch, noise[work.parts], candidates, swapped[work.parts])
                nll, l1 = (losses.sum() for losses in step_losses(batch, output))
                loss = (nll + state.controller.weight * l1 + self._side_loss(output, idle)) / parts  # Eq. 6
                # Ranks' gradients are averaged, and this loss is already a share of the whole batch's.
                optimization.accelerator.backward(loss * work.weight * self.group.size)
            totals += work.weight * torch.cat([torch.stack([nll, l1]).detach(), (output.codes > 0).sum(0)])
        nll, l1, rates = (self.group.sum(totals) / parts).split([1, 1, model.bottleneck.features])
        figures = {"nll": nll.item(), "l1": l1.item(), "l0": rates.sum().item()}
        figures |= {"gradient_norm": optimization.clip(), "sparsity_weight": state.controller.weight}
        self._require_finite(figures)

        figures["learning_rate"] = self._learning_rate()
        optimization.step(figures["learning_rate"])
        state.idle = (idle + parts).masked_fill(rates > 0, 0).tolist()
        state.controller.observe(figures["l1"], self.config)
        state.update += 1
        return figures

    def _learning_rate(self) -> float:
        """A linear warm-up, times a cosine decay over the whole schedule."""
        warmup = min(1, (self.state.update + 1) / max(self.config.warmup_updates, 1))
        return self.config.learning_rate * (warmup * (1 + math.cos(math.pi * self.done)) / 2)

    def _side_loss(self, output: Output, idle: Tensor) -> Tensor:
        """What `frozen` adds to Eq. 6. Both terms are zero in `paper`, by its defaults."""
        config, bar = self.config, self.model.bottleneck.threshold(output.activations)
        trained = torch.arange(len(idle), device=idle.device) < len(self.model.learned_features)
        revival = revival_losses(output.activations, bar, trained & (idle >= config.idle_steps)).sum()
        overflow = overflow_losses(output.activations, bar).sum()
        return config.revival_weight * revival + config.overflow_weight * overflow

    def _require_finite(self, figures: dict[str, float]) -> None:
        if not all(map(math.isfinite, figures.values())):
            saved = checkpoints(self.folder.path)
            mend = f", in a new folder with {flag('init', saved[-1])}, the last checkpoint" if saved else ""
            raise SSAEError(
                f"The loss or its gradient turned NaN or infinite at update {self.state.update + 1}, so "
                f"training stopped. Try a lower {flag('learning_rate')} or {flag('dtype', 'float32')}{mend}."
            )

    @torch.no_grad()
    def _validate(self) -> dict[str, float] | None:
        if not self.batches.validation:
            return None
        self.optimization.network.eval()
        totals = torch.zeros(6, device=self.model.device)
        for work in self._passes(self.batches.validation):
            nll, hit, codes, _ = self.optimization.network(self._batch(work))
            sums = torch.stack([nll.sum(), hit.sum(), (codes > 0).sum(), codes.sum()])
            totals += work.weight * torch.cat([sums, sums.new_tensor([len(nll), len(codes)])])
        nll, hits, l0, l1, rows, parts = self.group.sum(totals).tolist()
        figures = {"nll": nll / rows, "token_accuracy": hits / rows, "l0": l0 / parts, "l1": l1 / parts}
        self._require_finite(figures)
        self._log("validation", figures)
        return figures

    def _record(self, figures: dict[str, float]) -> None:
        self.state.unlogged.append(figures)
        if self.state.update % _UPDATES_PER_LOG_LINE == 0:
            self._flush()

    def _flush(self) -> None:
        if unlogged := self.state.unlogged:
            self._log("train", {name: fmean(figures[name] for figures in unlogged) for name in unlogged[0]})
            unlogged.clear()

    def _log(self, split: str, figures: dict[str, float]) -> None:
        update, seconds = self.state.update, self.state.seconds
        when = {"update": update, "epoch": update / self.batches.updates_per_epoch, "seconds": seconds}
        if self.group.is_main:
            self.folder.log({"split": split, **when, **figures})
        tracked = {f"{split}/{name}": value for name, value in figures.items()}
        self.optimization.accelerator.log(tracked, step=update)

    def _save(self) -> None:
        weights, moments = self.optimization.weights(), self.optimization.moments()
        self.group.on_main(lambda: self.folder.save(self.model, weights, moments, self.state))
