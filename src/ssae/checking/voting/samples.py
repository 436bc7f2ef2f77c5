"""The data's samples, kept in a temporary file so that memory does not grow with their texts."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ssae.checking.voting.vote_config import VoteConfig
from ssae.console import progress
from ssae.errors import SSAEError, flag
from ssae.files import digest
from ssae.store.corpus import Spool
from ssae.traces import Trace, question_hash, question_key


class Voter(NamedTuple):
    """A trace without its fields, and what a vote needs of those fields."""

    place: int
    trace: Trace
    rank: str
    """Puts the samples of a pool in an order that owes nothing to the file's."""
    author: str
    reward: float
    """NaN unless the field holds a number."""


def _reward(value: Any) -> float:
    """Of a list of rewards, one for each step, the last counts."""
    try:
        return float(value[-1] if isinstance(value, list) else value)
    except (TypeError, ValueError, IndexError, OverflowError):
        return np.nan


def _sample(place: int, trace: Trace, config: VoteConfig) -> Voter:
    fields = trace.metadata
    # The fields tell copies of one text apart. `sample` is left out, because it is a place in the file.
    origin = repr(sorted((name, repr(value)) for name, value in fields.items() if name != "sample"))
    texts = [step.text for step in trace.steps]
    steps = tuple(replace(step, metadata={}) if step.metadata else step for step in trace.steps)
    return Voter(
        place,
        replace(trace, steps=steps, metadata={}),
        rank=digest([question_hash(trace.question), texts, repr(trace.answer), origin]),
        author=repr([fields.get(name) for name in config.author]),
        reward=_reward(fields.get(config.reward or "")),
    )


def _require_fields(config: VoteConfig, known: set[str]) -> None:
    wanted = [("author", name) for name in config.author] + [("reward", config.reward)]
    for setting, name in wanted:
        if name is not None and name not in known:
            listed = ", ".join(sorted(known)) or "none"
            raise SSAEError(
                f"{flag(setting)} is {name!r}, but no sample has that field. Their fields: {listed}."
            )


class Samples:
    """Reads numbered traces once, and then fetches their samples by place."""

    def __init__(self, numbered: Iterable[tuple[int, Trace]], config: VoteConfig) -> None:
        self._spool, self._keys, numbers = Spool(), array("Q"), array("q")
        fields, self.cut_off = set[str](), 0
        with progress("Reading samples", None) as advance:
            for place, (number, trace) in enumerate(numbered):
                self._spool.append(_sample(place, trace, config))
                self._keys.append(question_key(trace.question))
                numbers.append(number)
                self.cut_off += trace.cut_off
                fields.update(name for name, value in trace.metadata.items() if value is not None)
                advance(1)
        _require_fields(config, fields)
        self.numbers = np.asarray(numbers)
        """Each sample's number in the inputs."""

    def traces(self, places: np.ndarray) -> Iterator[Trace]:
        return (self._spool[place].trace for place in places)

    def pools(self) -> Iterator[list[Voter]]:
        """Yield each question's samples, in the order of first mention. They need not be neighbours."""
        _, firsts, sizes = np.unique(self._keys, return_index=True, return_counts=True)
        by_question, ends = np.argsort(self._keys, kind="stable"), np.cumsum(sizes)
        for pool in np.argsort(firsts):
            yield [self._spool[place] for place in by_question[ends[pool] - sizes[pool] : ends[pool]]]
