"""What a run trains on and for how long. It is settled once, and saved with each checkpoint."""

import time
from dataclasses import dataclass

import numpy as np

from ssae.console import log, progress
from ssae.errors import flag
from ssae.parallel import Group
from ssae.sae.encoding import chunks
from ssae.sae.paper import PaperNetwork
from ssae.store.corpus import Corpus
from ssae.store.states import StateSource
from ssae.training.training_config import TrainConfig

_CACHED_PARTS_PER_DRAW = 12  # Most short solutions stay whole, and an update mixes several long ones.


@dataclass(frozen=True)
class Plan:
    windows: int
    """How many windows of `shuffled` are used. Fewer than all if the time budget cut the caching short."""
    parts_per_draw: int | None
    """Long windows are drawn in pieces of this many parts; None draws them whole."""
    seconds: float | None
    """What is left of the time budget for updates."""


def shuffled(corpus: Corpus) -> np.ndarray:
    """One fixed order of the windows, so that any first so many of them are a fair sample."""
    return np.random.default_rng(0).permutation(len(corpus))


def fill_cache(
    corpus: Corpus, order: np.ndarray, states: StateSource, group: Group, deadline: float | None = None
) -> int:
    """Cache the windows of `order`, a chunk per rank in turn. Returns how many are done by the deadline."""
    if not any(group.on_each(lambda: states.keeping)):
        return len(order)
    planned = list(chunks(order.tolist(), lambda index: corpus.tokens[index], states.model))

    def is_missing(chunk: list[int]) -> bool:
        return states.keeping and not all(map(states.has, corpus.take(chunk)))

    def work() -> int:
        dealt = [n for n in range(group.rank, len(planned), group.size) if is_missing(planned[n])]
        with progress("Caching states", sum(corpus.tokens[planned[n]].sum() for n in dealt)) as advance:
            for number in dealt:
                if number and deadline and time.monotonic() > deadline:
                    return sum(map(len, planned[:number]))
                if states.keeping:
                    states.read(list(corpus.take(planned[number])))
                advance(corpus.tokens[planned[number]].sum())
        return len(order)

    done = min(group.on_each(work))
    if states.cache:
        states.cache.refresh()
    one_of_each_rank = [chunk[0] for chunk in planned[: group.size]]
    if done == len(order) and any(group.on_each(lambda: is_missing(one_of_each_rank))):
        log.warning(
            f"The machines do not share one cache, so training will be slow. Set {flag('cache_dir')}."
        )
    return done


def make_plan(corpus: Corpus, states: StateSource, config: TrainConfig, group: Group, started: float) -> Plan:
    """Fill the cache, within half of any time budget, and plan the rest."""
    model, budget = states.model, config.minutes and config.minutes * 60
    group.on_each(lambda: states.reserve(corpus.take(range(len(corpus))), required=True))
    windows = fill_cache(corpus, shuffled(corpus), states, group, budget and started + budget / 2)
    if windows < len(corpus):
        log.warning(
            "Half of the time budget went on caching, so training uses a random %.0f%% of the data. "
            "The cache is kept, and the next run gets further.",
            100 * windows / len(corpus),
        )
    # From the cache, a piece of a long trace is cheap and mixes the batches better. Live, it is read whole.
    parts = _CACHED_PARTS_PER_DRAW if states.keeping else None
    if isinstance(model, PaperNetwork) and not model.shares_context:
        parts = 1
    # However long the loading took, updates get a quarter of the budget.
    left = budget and max(started + budget - time.monotonic(), budget / 4)
    return group.on_main(lambda: Plan(windows, parts, left))
