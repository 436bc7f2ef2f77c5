"""`TableEncoder`: the one way from traces to codes. The backbone reads only traces that are new to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from ssae.console import Advance, log, progress
from ssae.sae.encoding import chunks
from ssae.store.columns import Chunk, model_rows, step_table
from ssae.store.corpus import Corpus
from ssae.store.reuse import CachedRows, KnownRows, by_trace
from ssae.store.states import StateSource


@dataclass(frozen=True)
class TableEncoder:
    """Makes the table of steps of a corpus."""

    corpus: Corpus
    states: StateSource
    logprobs: bool
    known: Sequence[KnownRows]
    """Where rows are looked for, in this order."""
    keep_in: CachedRows | None
    """Where the rows go that had to be computed."""

    @contextmanager
    def working_on(self, bundles: Sequence[range]) -> Iterator[Advance]:
        """Prepare the cache for some `Corpus.bundles`, and show the progress on those that are new."""
        corpus = self.corpus
        numbers = [number for number in chain(*bundles) if corpus.windows_per_trace[number]]
        new = [number for number in numbers if not any(corpus.keys[number] in rows for rows in self.known)]
        if 0 < len(new) < len(numbers):
            log.info("%d of the %d traces were encoded already.", len(numbers) - len(new), len(numbers))
        if self.logprobs or self.states.is_shallow:
            self.states.reserve(chain.from_iterable(map(corpus.windows_of, new)))
        with progress("Encoding", sum(corpus.tokens_of(range(n, n + 1)) for n in new)) as advance:
            yield advance

    def tables(self, bundles: Sequence[range], advance: Advance) -> Iterator[pa.Table]:
        """The rows of some `Corpus.bundles`, as many at a time as fit in memory. `advance` counts tokens."""
        corpus = self.corpus
        for chosen in chunks(bundles, corpus.tokens_of, self.states.model):
            numbers = list(chain(*chosen))
            rows = {
                number: self._known_rows(number) for number in numbers if corpus.windows_per_trace[number]
            }
            if new := [number for number, found in rows.items() if found is None]:
                rows.update(zip(new, by_trace(self._computed_rows(new)), strict=True))
                advance(sum(corpus.tokens_of(range(n, n + 1)) for n in new))
            yield step_table(self._chunk(numbers, with_states=False), list(rows.values()))

    def _known_rows(self, number: int) -> pa.Table | None:
        found = (rows.get(self.corpus.keys[number]) for rows in self.known)
        return next((table for table in found if table is not None), None)

    def _computed_rows(self, numbers: Sequence[int]) -> pa.Table:
        model = self.states.model
        head_reads_states = model.move_head is not None and model.move_head.record.reads == "states"
        needs_states = self.logprobs or model.reads_states or head_reads_states
        rows = model_rows(self._chunk(numbers, needs_states))
        if self.keep_in is not None:
            self.keep_in.put(rows, self.corpus.keys)
        return rows

    def _chunk(self, numbers: Sequence[int], with_states: bool) -> Chunk:
        corpus = self.corpus
        windows = [corpus.windows_of(number) for number in numbers]
        traces = [(number, corpus.trace(number)) for number in numbers]
        states = (
            self.states.read(list(chain(*windows)), codes_only=not self.logprobs) if with_states else None
        )
        return Chunk(self.states.model, traces, windows, states, self.logprobs, corpus.fields)
