"""The data's samples, kept in a temporary file so that memory does not grow with their texts."""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import numpy as np

from ssae.console import progress
from ssae.errors import SSAEError
from ssae.files import digest
from ssae.traces import Trace, question_hash, question_key
from ssae.voting.config import VoteConfig


class Sample(NamedTuple):
    """A trace without its fields, and what a vote needs of those fields."""

    number: int
    """The trace's place in the data."""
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


def _sample(number: int, trace: Trace, config: VoteConfig) -> Sample:
    fields = trace.metadata
    # The fields tell copies of one text apart. `sample` is left out, because it is a place in the file.
    origin = repr(sorted((name, repr(value)) for name, value in fields.items() if name != "sample"))
    texts = [step.text for step in trace.steps]
    steps = tuple(replace(step, metadata={}) if step.metadata else step for step in trace.steps)
    return Sample(
        number,
        replace(trace, steps=steps, metadata={}),
        rank=digest([question_hash(trace.question), texts, repr(trace.answer), origin]),
        author=repr([fields.get(name) for name in config.author]),
        reward=_reward(fields.get(config.reward or "")),
    )


def _require_fields(config: VoteConfig, known: set[str]) -> None:
    wanted = [("--author", name) for name in config.author] + [("--reward", config.reward)]
    for flag, name in wanted:
        if name is not None and name not in known:
            listed = ", ".join(sorted(known)) or "none"
            raise SSAEError(f"{flag} is {name!r}, but no sample has that field. Their fields: {listed}.")


class Samples:
    """Reads `traces` once into `file`, from which samples are fetched by number."""

    def __init__(self, traces: Iterable[Trace], config: VoteConfig, file: IO[bytes]) -> None:
        self._file, self._offsets, self._keys = file, array("q"), array("Q")
        fields = set[str]()
        with progress("Reading samples", None) as advance:
            for number, trace in enumerate(traces):
                self._offsets.append(file.tell())
                self._keys.append(question_key(trace.question))
                pickle.dump(_sample(number, trace, config), file)
                fields.update(name for name, value in trace.metadata.items() if value is not None)
                advance(1)
        _require_fields(config, fields)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, number: int) -> Sample:
        self._file.seek(self._offsets[number])
        return pickle.load(self._file)

    def pools(self) -> Iterator[list[Sample]]:
        """Yield each question's samples, in the order of first mention. They need not be neighbours."""
        _, firsts, sizes = np.unique(self._keys, return_index=True, return_counts=True)
        by_question, ends = np.argsort(self._keys, kind="stable"), np.cumsum(sizes)
        for pool in np.argsort(firsts):
            yield [self[number] for number in by_question[ends[pool] - sizes[pool] : ends[pool]].tolist()]


@dataclass(frozen=True)
class Selection:
    """The traces of some of the samples. They can be read more than once."""

    samples: Samples
    numbers: np.ndarray

    def __iter__(self) -> Iterator[Trace]:
        return (self.samples[number].trace for number in self.numbers)
