"""The data of each update. It depends on the seed and the update's number alone, not on what came before."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from ssae.backbone.head import Candidates
from ssae.backbone.layout import Window
from ssae.store.corpus import Corpus
from ssae.training.plan import Plan, shuffled
from ssae.training.training_config import TrainConfig

# Samples are bounded, so that the set-up and a validation take the same time on any amount of data.
_SAMPLE_STEPS = 512
_COUNTED_WINDOWS = 20_000
_UNSEEN_COUNT = 0.02  # Tokens that the data lacks are drawn too, or nothing would hold their logits down.
_CANDIDATE_MULTIPLE = 256  # Few distinct sizes let the allocator and the kernels reuse their work.
_ORDER, _NOISE, _CANDIDATES, _SWAPS = range(4)  # The independent streams of random numbers.


@dataclass(frozen=True)
class Pass:
    """What one device reads at once."""

    windows: list[Window]
    parts: np.ndarray
    """The numbers of their parts within the whole batch."""
    weight: float
    """0 for a filler, which keeps a rank in step with the others when there is no work for it."""


def share_out(windows: Sequence[Window], tokens: int, rank: int, ranks: int) -> list[Pass]:
    """This rank's passes over a batch. All ranks get as many, of windows of similar length."""
    lengths = np.array([len(window.ids) for window in windows])
    order = lengths.argsort(kind="stable")
    count = ranks * math.ceil(lengths.sum() / (ranks * tokens))
    middles = np.cumsum(lengths[order]) - lengths[order] / 2
    groups = [order[middles * count // lengths.sum() == number] for number in range(count)]
    groups = [group for group in groups if len(group)]
    firsts = np.cumsum([0, *(len(window.parts) for window in windows)])

    def as_pass(chosen: np.ndarray, weight: float) -> Pass:
        parts = np.concatenate([np.arange(firsts[index], firsts[index + 1]) for index in chosen])
        return Pass([windows[index] for index in chosen], parts, weight)

    passes = [as_pass(group, 1) for group in groups[rank::ranks]]
    return passes + [as_pass(order[:1], 0)] * (math.ceil(len(groups) / ranks) - len(passes))


class Batches:
    """Splits a corpus into training and validation, and deals the training windows out in draws."""

    def __init__(self, corpus: Corpus, plan: Plan, config: TrainConfig, vocabulary: int) -> None:
        self._corpus, self._config = corpus, config
        order = shuffled(corpus)
        held_out = corpus.ranks[order] < corpus.validation_bound(config.validation_share)
        used = max(plan.windows, int(held_out.argmin()) + 1)  # However short the budget, something trains.
        order, held_out = order[:used], held_out[:used]
        training = order[~held_out]
        self.training_parts = int(corpus.parts[training].sum())
        self.validation_parts = int(corpus.parts[order[held_out]].sum())

        self._parts_per_draw = plan.parts_per_draw or int(corpus.parts.max())
        self._draws = self._pieces(training)
        draws_per_update = round(config.batch_steps * len(self._draws) / self.training_parts)
        self._draws_per_update = min(max(1, draws_per_update), len(self._draws))
        self.updates_per_epoch = len(self._draws) / self._draws_per_update
        self.steps_per_update = self.training_parts / self.updates_per_epoch
        self.updates = max(math.ceil(config.epochs * self.updates_per_epoch), config.min_updates)
        self.calibration = list(self._sample(self._draws))
        self.validation = list(self._sample(self._pieces(order[held_out])))
        self._epoch = lru_cache(2)(
            lambda n: np.random.default_rng([config.seed, _ORDER, n]).permutation(len(self._draws))
        )

        self.token_counts = np.zeros(vocabulary, np.float32)
        for window in corpus.take(training[:_COUNTED_WINDOWS]):
            ids = window.ids[window.parts.start[0] :]
            np.add.at(self.token_counts, ids[ids >= 0], 1)
        self._counts = self.token_counts + _UNSEEN_COUNT

    def _pieces(self, windows: np.ndarray) -> np.ndarray:
        """[draws, 2]: a window, and the first of the parts that are drawn together."""
        counts = -(-self._corpus.parts[windows] // self._parts_per_draw)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return np.stack([np.repeat(windows, counts), within * self._parts_per_draw], 1)

    def _window(self, draw: np.ndarray) -> Window:
        return self._corpus[draw[0]].select(draw[1], draw[1] + self._parts_per_draw)

    def _sample(self, draws: np.ndarray, steps: int = _SAMPLE_STEPS) -> Iterator[Window]:
        for index in np.random.default_rng(0).permutation(len(draws)):
            yield (window := self._window(draws[index]))
            steps -= len(window.parts)
            if steps <= 0:
                return

    def feature_sample(self, steps: int) -> Iterator[Window]:
        """What behaviour and concept features are fitted to, in a random order."""
        return self._sample(self._draws, steps)

    def windows(self, update: int) -> list[Window]:
        """What an update trains on. One that spans the end of an epoch goes on in the next."""
        places = range(update * self._draws_per_update, (update + 1) * self._draws_per_update)
        epochs = (divmod(place, len(self._draws)) for place in places)
        return [self._window(self._draws[self._epoch(epoch)[at]]) for epoch, at in epochs]

    def noise(self, update: int, parts: int, features: int) -> torch.Tensor:
        """[parts, features], standard normal."""
        random = np.random.default_rng([self._config.seed, _NOISE, update])
        return torch.from_numpy(random.standard_normal((parts, features), np.float32))

    def swaps(self, update: int, windows: Sequence[Window]) -> torch.Tensor:
        """[parts]: those that get the next part's content. A window's last part has no next."""
        ends = np.cumsum([len(window.parts) for window in windows])
        swapped = np.random.default_rng([self._config.seed, _SWAPS, update]).random(ends[-1])
        swapped[ends - 1] = 1
        return torch.from_numpy(swapped < self._config.swap_share)

    def candidates(self, update: int, windows: Sequence[Window], device: torch.device) -> Candidates | None:
        """Every token of the batch, and a weighted sample of the others."""
        present = np.unique(np.concatenate([window.ids for window in windows]).clip(0))
        least = _CANDIDATE_MULTIPLE * (len(present) // _CANDIDATE_MULTIPLE + 2)
        size = max(self._config.candidates, least)
        if not self._config.candidates or size >= len(self._counts):
            return None
        # Each token arrives at an exponential time, and the first ones are taken.
        random = np.random.default_rng([self._config.seed, _CANDIDATES, update])
        arrivals = random.exponential(1 / self._counts)
        arrivals[present] = 0
        order = np.argpartition(arrivals, size)
        ids = np.sort(order[:size])
        drawn = -np.expm1(-self._counts[ids] * arrivals[order[size]])  # The probability of arriving in time.
        log_weights = -np.log(np.where(arrivals[ids] == 0, 1, drawn))
        return Candidates(torch.from_numpy(ids).to(device), torch.from_numpy(log_weights).float().to(device))
