"""The data as traces, and traces as token windows in a temporary file, so that memory stays flat."""

import hashlib
import json
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ssae.backbone.layout import TokenLayout, Window
from ssae.console import progress
from ssae.errors import SSAEError
from ssae.store.keys import trace_key
from ssae.store.schema import Fields
from ssae.store.tables import CodeStore, find_store
from ssae.traces import ReadOptions, Source, Trace, TraceReader, question_hash
from ssae.validation import field_names, flag

Data = Source | CodeStore
"""Files, a Hub data set, a DataFrame, a `datasets.Dataset`, dicts, traces, a store or a run."""


class StoredTraces:
    """The traces of a store, to be read any number of times."""

    def __init__(self, store: CodeStore) -> None:
        self.store = store

    def __iter__(self) -> Iterator[Trace]:
        return (trace for _, trace in self.store.traces(empty=True))


def open_traces(data: Data, options: ReadOptions, answers: bool = True) -> Iterable[Trace]:
    """`data` as traces that can be read more than once. Faults at its start show before a model loads."""
    if (store := find_store(data.store if isinstance(data, StoredTraces) else data)) is not None:
        for name in field_names(ReadOptions):
            if getattr(options, name) != getattr(ReadOptions(), name):
                raise SSAEError(
                    f"{flag(name)} applies to files, and {store.folder} is a store. Leave it out."
                )
        return StoredTraces(store)
    assert not isinstance(data, CodeStore)
    options = data.options if isinstance(data, TraceReader) else options
    return TraceReader(data, options, answers=answers).checked()


def question_rank(question: str) -> float:
    """A question's fixed place between 0 and 1. Those at the bottom are for validation."""
    return (question_hash(question) >> 11) / 2**53


class Spool:
    """A list that keeps its items in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as the spool.
        weakref.finalize(self, self._file.close)
        self._starts = array("q")

    def append(self, item: Any) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file)

    def __getitem__(self, index: int) -> Any:
        self._file.seek(self._starts[index])
        return pickle.load(self._file)


def _digested(trace: Trace) -> Iterator[bytes]:
    """The trace's share of each digest of a corpus. Stored results hold these, so they must not change."""
    read = [trace.question, [step.text for step in trace.steps]]
    steps = [[step.text, step.thinking, step.label, step.metadata] for step in trace.steps]
    stored = [trace.id, trace.question, steps, trace.answer, trace.gold, trace.correct, trace.metadata]
    whole = [trace.text, [[step.start, step.end] for step in trace.steps], trace.cut_off, trace.loops]
    return (json.dumps(share, default=str).encode() for share in (read, stored, whole))


def text_key(trace: Trace) -> int:
    """A hash of the question and the steps."""
    read = json.dumps([trace.question, [step.text for step in trace.steps]])
    return int.from_bytes(hashlib.blake2b(read.encode(), digest_size=8).digest(), signed=True)


class Corpus:
    """A sequence of windows in the order of the data, and the traces that they came from.

    `traces` is read once, so the windows and the traces agree even if a file changes meanwhile. Traces that
    `wanted` turns down count in the digests, and are not kept.
    """

    def __init__(
        self,
        traces: Iterable[Trace],
        layout: TokenLayout,
        wanted: Callable[[Trace], bool] = lambda trace: True,
    ) -> None:
        from ssae.sae.encoding import Cuts

        cuts, digests = Cuts(layout), [hashlib.sha256() for _ in range(3)]
        tokens, parts, ranks = array("q"), array("q"), array("d")
        steps_per_trace, windows_per_trace, cut_off = array("q"), array("q"), array("b")
        keys, text_keys = array("q"), array("q")
        self._windows, self._traces, self.fields = Spool(), Spool(), Fields()
        with progress("Reading traces", None) as advance:
            for trace in traces:
                windows = cuts.windows(trace) if trace.steps and wanted(trace) else []
                for window in windows:
                    self._windows.append(window)
                    tokens.append(len(window.ids))
                    parts.append(len(window.parts))
                    ranks.append(question_rank(trace.question))
                self._traces.append(trace if windows or not trace.steps else None)
                self.fields.add(trace)
                steps_per_trace.append(len(trace.steps))
                windows_per_trace.append(len(windows))
                cut_off.append(trace.cut_off)
                keys.append(trace_key(trace, windows))
                text_keys.append(text_key(trace))
                for digest, share in zip(digests, _digested(trace), strict=True):
                    digest.update(share)
                advance(1)
        if not any(steps_per_trace):
            raise SSAEError("The data has no steps. Give questions with worked solutions.")
        cuts.warn()
        self.tokens, self.parts, self.ranks = np.array(tokens), np.array(parts), np.array(ranks)
        """Per window: its length, its parts, and the `question_rank` of its question."""
        self.windows_per_trace, self._steps_per_trace = np.array(windows_per_trace), np.array(steps_per_trace)
        self.cut_off = np.array(cut_off, bool)
        """Per trace: whether it was cut off."""
        self.keys, self.text_keys = np.array(keys), np.array(text_keys)
        """Per trace: its `trace_key` and its `text_key`."""
        self.steps = int(self._steps_per_trace[self.windows_per_trace > 0].sum())
        self.text_digest, self.digest, self.whole_text_digest = (d.hexdigest()[:16] for d in digests)
        """Of the questions and steps; of those with ids, labels and metadata; and of the rest of a trace."""
        self._first_windows = np.concatenate([[0], np.cumsum(self.windows_per_trace)])

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> Window:
        return self._windows[index]

    def take(self, indices: Iterable[int]) -> Iterator[Window]:
        return (self[index] for index in indices)

    def trace(self, number: int) -> Trace:
        return self._traces[number]

    def windows_of(self, number: int) -> list[Window]:
        """The windows of one trace."""
        return list(self.take(range(*self._first_windows[number : number + 2])))

    def tokens_of(self, numbers: range) -> int:
        """How many tokens the windows of some successive traces have."""
        return int(self.tokens[self._first_windows[numbers.start] : self._first_windows[numbers.stop]].sum())

    def bundles(self) -> list[range]:
        """For each trace that has windows: its number, with those of the traces without steps before it.

        The last trace with steps also takes those after it. So all shards together hold each trace once.
        """
        with_steps = np.flatnonzero(self._steps_per_trace)
        bounds = pairwise([0, *(with_steps[:-1] + 1).tolist(), len(self._steps_per_trace)])
        return [range(*ends) for ends, n in zip(bounds, with_steps, strict=True) if self.windows_per_trace[n]]

    def validation_bound(self, share: float) -> float:
        """Questions that rank below this are held out: about `share`, and if possible some but not all."""
        ranks = np.unique(self.ranks)
        if share == 0 or len(ranks) == 1:
            return 0.0
        return float(np.clip(share, np.nextafter(ranks[0], 1), ranks[-1]))
