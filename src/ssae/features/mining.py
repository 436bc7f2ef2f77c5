"""Neuron to Graph for all features at once, within a time budget.

In each round every feature gets one example: a strong one that its patterns so far do not match, and if
possible from a trace that is being read for another feature anyway.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ssae.console import log, progress
from ssae.device import release_memory
from ssae.features.ablation import Queries, Search, Token
from ssae.features.selection import SuggestedPatterns
from ssae.sae.variants import Variant, VariantReader
from ssae.store.explanations.patterns import ANY, END, START, Shape
from ssae.store.explanations.record import Feature
from ssae.store.explanations.steps import Steps
from ssae.store.inputs import Inputs

_FILLER = "…"
_TOP_EXAMPLES = 8
_TOP_SHARE = 0.3
"""A top example is among so many of a feature's strongest unexplained steps, or in this share of them."""
_EXPLAINED = 0.97
_PATIENCE = 3
"""A feature is done once its patterns match that share, or so many examples in a row have not helped."""
_SUBSTITUTES = 24
_QUESTION_TOKENS = 64
"""A guess at a question's length, since the store does not hold its tokens."""


class _Search(NamedTuple):
    row: int
    feature: int


@dataclass
class _Progress:
    candidates: SuggestedPatterns
    tried: list[int] = field(default_factory=list)
    in_vain: int = 0
    widened: set[Shape] = field(default_factory=set)

    def record(self, row: int, shapes: set[Shape]) -> None:
        before = self.candidates.f1
        self.tried.append(row)
        self.candidates.add(shapes)
        self.in_vain = 0 if self.candidates.f1 > before else self.in_vain + 1


class Miner:
    """Finds patterns for the features numbered `searched`. The file `journal` lets a stopped job go on."""

    def __init__(
        self, inputs: Inputs, steps: Steps, searched: Iterable[int], threshold: float, journal: Path
    ) -> None:
        self._inputs, self._steps, self._threshold, self._journal = inputs, steps, threshold, journal
        live = [number for number in searched if steps.maxima[number]]
        self._features = {number: _Progress(SuggestedPatterns(steps, number, threshold)) for number in live}
        tokens_before = np.cumsum(np.diff(steps.index.starts))
        first_rows = np.arange(len(steps)) - steps.numbers
        self._costs = tokens_before - steps.index.starts[first_rows] + _QUESTION_TOKENS
        """About how many tokens it takes to read each step's context."""
        self.seconds = self._replay()

    @cached_property
    def _filler(self) -> int:
        return self._inputs.model.layout.tokenize([_FILLER])[0][-1]

    @cached_property
    def _ids(self) -> np.ndarray:
        """The model's id for each token number, from the first step that has it."""
        index = self._steps.index
        firsts = np.array([index.places_of(number)[0] for number in range(len(index.texts))], np.int64)
        rows, inverse = np.unique(index.step_at[firsts], return_inverse=True)
        parts = self._parts(rows.tolist())
        ids = [np.concatenate([part_ids for _, part_ids, _ in parts[row]]) for row in rows]
        places = firsts - index.starts[rows[inverse]] - 1
        return np.array([ids[row][place] for row, place in zip(inverse, places, strict=True)])

    def _replay(self) -> float:
        """Take in the journal, and return the seconds that it took."""
        lines = self._journal.read_bytes().splitlines(keepends=True) if self._journal.exists() else []
        whole, seconds = [line for line in lines if line.endswith(b"\n")], 0.0
        with self._journal.open("ab") as file:
            file.truncate(sum(map(len, whole)))
        for line in whole:
            seconds, searches = json.loads(line)
            for row, feature, shapes in searches:
                self._features[feature].record(row, set(map(tuple, shapes)))
        if whole:
            log.info("Going on from the %.1f minutes of searching in %s.", seconds / 60, self._journal.parent)
        return seconds

    def mine(self, features: Sequence[Feature], examples: int, minutes: float) -> list[Feature]:
        """`features`, each searched one with the patterns from up to `examples` of its examples."""
        origin, budget = time.monotonic() - self.seconds, 60 * minutes
        groups = (group for number in range(examples) for group in self._groups(self._round(number)))
        with progress("Finding patterns", budget or None, self.seconds) as advance:
            while self.seconds < budget and (jobs := next(groups, None)):
                found = self._search(jobs)
                for job, shapes in zip(jobs, found, strict=True):
                    self._features[job.feature].record(job.row, shapes)
                before, self.seconds = self.seconds, time.monotonic() - origin
                searches = [[*job, sorted(shapes)] for job, shapes in zip(jobs, found, strict=True)]
                with self._journal.open("a", encoding="utf-8") as file:
                    file.write(json.dumps([self.seconds, searches]) + "\n")
                f1 = np.mean([state.candidates.f1 for state in self._features.values()])
                advance(self.seconds - before, f"F1 so far {f1:.3f}")
        if self.unsearched and minutes:
            log.warning(
                "Features that the time budget left without patterns: %d. Give more minutes.", self.unsearched
            )
        return list(map(self._with_patterns, features))

    @property
    def unsearched(self) -> int:
        return sum(not state.tried for state in self._features.values())

    def _with_patterns(self, feature: Feature) -> Feature:
        if (state := self._features.get(feature.number)) is None:
            return feature
        return replace(feature, patterns=tuple(state.candidates.patterns()), searched=len(state.tried))

    def _top_examples(self, feature: int) -> np.ndarray:
        """The rows of its strongest unexplained steps, or none if the feature is done."""
        state, (rows, activations, _) = self._features[feature], self._steps.firings(feature)
        unexplained = state.candidates.unexplained()[rows]
        firings = (activations > self._threshold * self._steps.maxima[feature]).sum()
        if state.in_vain >= _PATIENCE or unexplained.sum() <= (1 - _EXPLAINED) * firings:
            return rows[:0]
        left = np.flatnonzero(unexplained & ~np.isin(rows, state.tried))
        count = max(_TOP_EXAMPLES, int(_TOP_SHARE * len(left)))
        return rows[left[np.argsort(-activations[left], kind="stable")[:count]]]

    def _round(self, number: int) -> list[_Search]:
        """Choose an example for each feature, favouring traces that other features want or have paid for."""
        release_memory()
        due = (feature for feature, state in self._features.items() if len(state.tried) <= number)
        choices = {feature: rows for feature in due if len(rows := self._top_examples(feature))}
        traces = np.unique(self._steps.traces, return_inverse=True)[1]
        wanted, paid = np.zeros(traces.max(initial=0) + 1), np.zeros(traces.max(initial=0) + 1)
        for rows in choices.values():
            wanted[traces[rows]] += 1 / np.sqrt(len(rows))
        jobs = []
        for feature in sorted(choices, key=lambda feature: len(choices[feature])):
            rows = choices[feature]
            costs = np.maximum(self._costs[rows] - paid[traces[rows]], 0) / wanted[traces[rows]]
            row = int(rows[costs.argmin()])  # Among equals, the strongest.
            paid[traces[row]] = max(paid[traces[row]], self._costs[row])
            jobs.append(_Search(row, feature))
        return jobs

    def _groups(self, jobs: Sequence[_Search]) -> Iterator[list[_Search]]:
        """The jobs of a few traces at a time, the busiest traces first."""
        by_trace = defaultdict(list)
        for job in jobs:
            by_trace[self._steps.traces[job.row]].append(job)
        group, tokens = [], 0
        for trace_jobs in sorted(by_trace.values(), key=len, reverse=True):
            group += trace_jobs
            tokens += max(self._costs[job.row] for job in trace_jobs)
            if tokens >= self._inputs.model.backbone.batch_tokens // 4:
                yield group
                group, tokens = [], 0
        if group:
            yield group

    def _start(
        self, job: _Search, parts: Sequence[tuple[np.ndarray, np.ndarray, int]]
    ) -> tuple[np.ndarray, Queries]:
        """A job's context and search. Of a step that is read in parts, the part with the trigger is taken."""
        rows, activations, triggers = self._steps.firings(job.feature)
        at = np.searchsorted(rows, job.row)
        trigger = int(triggers[at])
        context, ids, offset = next(part for part in reversed(parts) if trigger < 0 or part[2] <= trigger)
        numbers = self._steps.index.step(job.row)
        step = [Token(*pair) for pair in zip(numbers[1 + offset :], ids.tolist(), strict=False)]
        opens, closes = offset == 0, offset + len(ids) == len(numbers) - 2
        step = [Token(START, None)] * opens + step + [Token(END, None)] * closes
        search = Search(step, float(activations[at]), self._filler, partial(self._substitutes, job.feature))
        return context, search.run(None if trigger < 0 else trigger - offset + opens)

    def _parts(self, rows: Iterable[int]) -> dict[int, list[tuple[np.ndarray, np.ndarray, int]]]:
        """Each part of the step of each row: its context, its ids, and its offset in the step."""
        found, steps = {}, self._steps
        for _, grouped in groupby(sorted(rows), steps.traces.__getitem__):
            of_trace = list(grouped)
            windows = self._inputs.model.layout.lay_out(steps.trace_at(of_trace[0]))
            for row in of_trace:
                found[row] = [
                    (window.ids[: part.start], window.ids[part.start : part.end], int(part.offset))
                    for window in windows
                    for part in window.parts[window.parts.step == steps.numbers[row]]
                ]
        return found

    def _search(self, jobs: Sequence[_Search]) -> list[set[Shape]]:
        """Run the jobs' searches side by side, with one pass of the model for a query of each."""
        parts = self._parts({job.row for job in jobs})
        started = {
            n: self._start(job, parts[job.row]) for n, job in enumerate(jobs) if len(parts[job.row][0][1])
        }
        found: list[set[Shape]] = [set() for _ in jobs]
        if not started:
            return found
        contexts = {context.tobytes(): context for context, _ in started.values()}
        numbers = {key: number for number, key in enumerate(contexts)}
        reader = VariantReader(self._inputs.model, list(contexts.values()))
        asked = {n: next(search) for n, (_, search) in started.items()}
        while asked:
            owners = [(n, numbers[started[n][0].tobytes()]) for n in asked]
            read = reader.read([Variant(context, ids) for n, context in owners for ids in asked[n]]).numpy()
            answers = np.split(read, np.cumsum([len(variants) for variants in asked.values()])[:-1])
            for n, activations in zip(list(asked), answers, strict=True):
                try:
                    asked[n] = started[n][1].send(activations[:, jobs[n].feature])
                except StopIteration as ended:
                    found[n] = ended.value
                    del asked[n]
        return found

    def _substitutes(self, feature: int, shape: Shape, place: int) -> list[Token]:
        """What the data has at `place` of `shape` in steps that are still unexplained. Each is asked once."""
        state, index = self._features[feature], self._steps.index
        opened = (*shape[:place], ANY, *shape[place + 1 :])
        if opened in state.widened:
            return []
        state.widened.add(opened)
        places = index.matches(opened)
        tokens = index.flat[places + place]
        counts = np.bincount(tokens, minlength=len(index.texts))
        hits = np.bincount(
            tokens[state.candidates.unexplained()[index.step_at[places]]], minlength=len(counts)
        )
        hits[(hits < counts / 3) | (np.arange(len(hits)) == shape[place])] = 0
        best = np.argsort(-hits, kind="stable")[:_SUBSTITUTES]
        return [Token(int(number), int(self._ids[number])) for number in best if hits[number] > 1]
