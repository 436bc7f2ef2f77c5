"""Traces as token windows in a temporary file, so that memory does not grow with the data."""

import hashlib
import json
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ssae.console import progress
from ssae.errors import SSAEError
from ssae.model.encoding import Cuts
from ssae.model.layout import Layout, Window
from ssae.traces import ReadOptions, Source, Trace, TraceReader, question_hash

Data = Source | Iterable[Trace]
"""Files, a Hub data set, or traces."""


def open_traces(data: Data, options: ReadOptions, answers: bool = True) -> Iterable[Trace]:
    """`data` as traces that can be read more than once. Faults at its start show before a model loads."""
    if isinstance(data, Trace):
        data = [data]
    if isinstance(data, TraceReader):
        return TraceReader(data, data.options, answers=answers).checked()
    source: Any = list(data) if isinstance(data, Iterable) and not isinstance(data, str) else data
    if isinstance(source, list) and source and all(isinstance(item, Trace) for item in source):
        return source[: options.limit]
    return TraceReader(source, options, answers=answers).checked()


def _stored(trace: Trace) -> list[Any]:
    """All of a trace that reaches a store of codes. A field added to `Trace` must not change it."""
    steps = [[step.text, step.thinking, step.label, step.metadata] for step in trace.steps]
    return [trace.id, trace.question, steps, trace.answer, trace.gold, trace.correct, trace.metadata]


def question_rank(question: str) -> float:
    """A question's fixed place between 0 and 1. Those at the bottom are for validation."""
    return (question_hash(question) >> 11) / 2**53


class Corpus:
    """A sequence of windows, in the order of the data."""

    def __init__(self, traces: Iterable[Trace], layout: Layout) -> None:
        cuts, text, everything = Cuts(layout), hashlib.sha256(), hashlib.sha256()
        tokens, parts, ranks, per_trace = array("q"), array("q"), array("d"), array("q")
        self.steps = 0
        with tempfile.TemporaryFile() as file, progress("Reading traces", None) as advance:
            for trace in traces:
                windows = cuts.windows(trace)
                for window in windows:
                    file.write(window.ids.tobytes() + window.parts.tobytes())
                    tokens.append(len(window.ids))
                    parts.append(len(window.parts))
                ranks.extend([question_rank(trace.question)] * len(windows))
                per_trace.append(len(windows))
                self.steps += len(trace.steps)
                text.update(json.dumps([trace.question, [step.text for step in trace.steps]]).encode())
                everything.update(json.dumps(_stored(trace), default=str).encode())
                advance(1)
            if not self.steps:
                raise SSAEError("The data has no steps. Give questions with worked solutions.")
            file.flush()
            self._numbers = np.memmap(file, np.int32, "r")
        cuts.warn()
        self.tokens, self.parts, self.ranks = np.array(tokens), np.array(parts), np.array(ranks)
        """Per window: its length, its parts, and the `question_rank` of its question."""
        self.windows_per_trace = np.array(per_trace)
        self.text_digest = text.hexdigest()[:16]
        """Changes with what the model reads."""
        self.digest = everything.hexdigest()[:16]
        """Also changes with ids, labels and metadata."""
        self._starts = np.concatenate([[0], np.cumsum(self.tokens + 4 * self.parts)])

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> Window:
        numbers = np.array(self._numbers[self._starts[index] : self._starts[index + 1]])
        return Window(numbers[: self.tokens[index]], numbers[self.tokens[index] :].reshape(-1, 4))

    def take(self, indices: Iterable[int]) -> Iterator[Window]:
        return (self[index] for index in indices)

    def by_trace(self) -> list[range]:
        """The indices of each trace's windows. A question with no solution has none."""
        return [range(*ends) for ends in pairwise([0, *np.cumsum(self.windows_per_trace).tolist()])]

    def validation_bound(self, share: float) -> float:
        """Questions that rank below this are held out: about `share`, and if possible some but not all."""
        ranks = np.unique(self.ranks)
        if share == 0 or len(ranks) == 1:
            return 0.0
        return float(np.clip(share, np.nextafter(ranks[0], 1), ranks[-1]))
