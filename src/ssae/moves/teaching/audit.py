"""Drawing an audit's sample, and getting it labelled.

The sample is a priority sample (Duffield, Lund and Thorup, 2007). A step's priority is its size over a
uniform random number, and the highest are taken. Each had the probability min(1, size / the next priority).
They are asked about in a random order, so an audit that stops early is a smaller sample of the same kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ssae import auditing
from ssae.console import progress
from ssae.errors import SSAEError
from ssae.moves.teaching.mark_file import MarkFile
from ssae.moves.teaching.session import LabelCounts, Labelling, LabelVerdict
from ssae.moves.teaching.steps import Ask, asks_at, steps_of, tables_of
from ssae.resampling import Estimate
from ssae.store.audits import fingerprint, sampling_sizes
from ssae.store.marks import Draw, DrawnStep, MarkRecord, is_judged, shown_by_head
from ssae.store.selection import Selection

if TYPE_CHECKING:
    import pandas as pd

USUAL_SIZE = 200


@dataclass(frozen=True)
class MarkAccuracy:
    """From an audit, on the steps that the mark was not taught with. Each figure has its 95% interval."""

    precision: Estimate | None
    """None if no step that carries the mark was audited."""
    recall: Estimate | None
    """None if no audited step is true."""


class _Frame(NamedTuple):
    """What a mark says of every step of some traces."""

    fingerprints: list[int]
    """[traces]."""
    starts: np.ndarray
    """[traces]: the row of each one's first step."""
    is_judged: np.ndarray
    probabilities: np.ndarray
    shown: np.ndarray
    shown_by_head: np.ndarray


def _frame(mark: MarkRecord, traces: Selection) -> _Frame:
    fingerprints, parts = [], []
    with progress("Scoring the steps", int(traces.lengths.sum())) as advance:
        for table in tables_of(traces, ["trace", "step", "question", "text", *mark.columns]):
            questions = table["question"].filter(table["step"].to_numpy() == 0).to_pylist()
            texts = groupby(
                zip(table["trace"].to_pylist(), table["text"].to_pylist(), strict=True), itemgetter(0)
            )
            for question, (_, steps) in zip(questions, texts, strict=True):
                fingerprints.append(fingerprint(question, map(itemgetter(1), steps)))
            probabilities = mark.probabilities(table)
            shown = mark.shown(table, probabilities)
            of_head = shown_by_head(table, mark.name) if mark.head else shown
            parts.append((is_judged(table), probabilities, shown, of_head))
            advance(len(table))
    starts = np.cumsum(traces.lengths) - traces.lengths
    return _Frame(fingerprints, starts, *map(np.concatenate, zip(*parts, strict=True)))


def priority_sample(sizes: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` places in `sizes`, and the probability that each had. A larger sample holds a smaller."""
    priorities = sizes / (1 - np.random.default_rng(seed).random(len(sizes)))
    order = np.argsort(-priorities)
    if count >= len(sizes):
        return order, np.ones(len(sizes))
    return order[:count], np.minimum(1, sizes[order[:count]] / priorities[order[count]])


class MarkAudit(Labelling):
    """A random sample of steps that measures a mark. `Mark.audit` draws one, or finds the one begun."""

    purpose = "audit"

    def __init__(self, file: MarkFile, traces: Selection) -> None:
        super().__init__(traces)
        self._file, self._scored = file, file.record.identity
        self._scores = _frame(file.record, traces)
        self._key = tuple(sorted(set(self._scores.fingerprints)))
        # Other files may give the same traces other ids, so an audited trace is known by its fingerprint.
        self._place_of = {trace: place for place, trace in enumerate(self._scores.fingerprints)}

    @property
    def _frame(self) -> _Frame:
        """What the mark says now. It may have learned more since the audit was drawn."""
        if self._scored != self._file.record.identity:
            self._scores, self._scored = _frame(self._file.record, self.traces), self._file.record.identity
        return self._scores

    @property
    def is_begun(self) -> bool:
        return self._stored() is not None

    def begin(self, size: int | None, seed: int = 0) -> None:
        """Draw the sample, unless it is drawn already and has this `size`. A larger one keeps the answers."""
        if not self.is_begun or size not in (None, self.size):
            self._put(self._drawn(size or USUAL_SIZE, self._stored(), seed))

    def _stored(self) -> Draw | None:
        return next((draw for draw in self._file.record.draws if draw.frame == self._key), None)

    @property
    def draw(self) -> Draw:
        """The sample as it is stored."""
        draw = self._stored()
        assert draw is not None
        return draw

    def _put(self, draw: Draw) -> None:
        others = (other for other in self._file.record.draws if other.frame != self._key)
        self._file.change(draws=(*others, draw))

    def _row(self, step: DrawnStep) -> int:
        return int(self._scores.starts[self._place_of[step.trace]]) + step.step

    def _taught(self) -> list[DrawnStep]:
        labels = [
            label for label in self._file.record.labels if label.label is not None and not label.is_guess
        ]
        steps = steps_of(self.traces, {label.trace_id for label in labels}, None)
        trace_of_id = dict(zip(self.traces.ids, self._frame.fingerprints, strict=True))
        taught = []
        for label in labels:
            row = steps.find(label.trace_id, label.step, label.text) if steps else None
            if steps and row is not None and steps.is_judged[row]:
                assert label.trace_id is not None and label.step is not None
                place = trace_of_id[label.trace_id], label.trace_id, label.step, label.text
                taught.append(DrawnStep(*place, 1.0, True, label.label, label.source, label.labeller))
        return taught

    def _drawn(self, size: int, earlier: Draw | None, seed: int) -> Draw:
        mark, frame = self._file.record, self._frame
        answered = [step for step in earlier.steps if step.source and not step.taught] if earlier else []
        if earlier and answered:
            drawn = sum(not step.taught for step in earlier.steps)
            if size < drawn or earlier.mark != mark.identity:
                cause = "cannot shrink" if size < drawn else "cannot grow, since the mark has changed"
                raise SSAEError(
                    f"The audit of these traces has {drawn} steps, and {cause}. Leave its size out."
                )
            taught = [step for step in earlier.steps if step.taught]
        else:
            taught = self._taught()
        is_open = frame.is_judged.copy()
        is_open[list(map(self._row, taught))] = False
        if not len(rows := np.flatnonzero(is_open)):
            raise SSAEError("Every step has a label already, so none is left to audit the mark with.")
        chosen, inclusions = priority_sample(sampling_sizes(frame.probabilities[rows]), size, seed)
        rows = rows[chosen]
        places = frame.starts.searchsorted(rows, "right") - 1
        steps = steps_of(self.traces, set(self.traces.ids[places]), None)
        assert steps is not None
        known = {self._row(step): step for step in answered}
        sample = []
        for at in np.random.default_rng(seed).permutation(len(rows)):
            row, place = int(rows[at]), places[at]
            trace_id, step = self.traces.ids[place], row - int(frame.starts[place])
            text = steps.table["text"][steps.row(trace_id, step)].as_py()
            new = DrawnStep(frame.fingerprints[place], trace_id, step, text, 0.0)
            sample.append(replace(known.get(row, new), inclusion=float(inclusions[at])))
        return Draw(self._key, (*taught, *sample), mark.identity)

    def _place(self, step: DrawnStep) -> tuple[str, int]:
        return self.traces.ids[self._place_of[step.trace]], step.step

    def asks(self, count: int) -> list[Ask]:
        waiting = [step for step in self.draw.steps if step.source is None][:count]
        return asks_at(self.traces, list(map(self._place, waiting)), None)

    @property
    def places(self) -> list[tuple[str, int]]:
        """The trace id and the number of each drawn step."""
        return [self._place(step) for step in self.draw.steps if not step.taught]

    def _set(self, answers: dict[tuple[str, int], dict[str, Any]]) -> None:
        steps = list(self.draw.steps)
        place_of = {self._place(step): at for at, step in enumerate(steps) if not step.taught}
        for (trace_id, step), fields in answers.items():
            if (at := place_of.get((trace_id, step))) is None:
                raise SSAEError(f"Step {step} of trace {trace_id} is not in the audit's sample.")
            steps[at] = replace(steps[at], **fields)
        self._put(replace(self.draw, steps=tuple(steps)))

    def take(self, verdicts: Sequence[LabelVerdict]) -> None:
        self._set(
            {
                (ask.trace_id, ask.step): {"label": label, "source": source, "labeller": labeller}
                for ask, label, source, labeller in verdicts
            }
        )

    def _forget(self, ask: Ask) -> None:
        self._set({(ask.trace_id, ask.step): dict.fromkeys(["label", "source", "labeller"])})

    @property
    def counts(self) -> LabelCounts:
        return LabelCounts.of(step.label for step in self.draw.steps if step.source and not step.taught)

    @property
    def size(self) -> int:
        """How many steps were drawn."""
        return len(self.places)

    def to_pandas(self) -> "pd.DataFrame":
        """The drawn steps, each with the probability of its `inclusion`, and its label if it has one yet."""
        import pandas as pd

        columns = ["trace_id", "step", "inclusion", "label", "source", "labeller", "text"]
        rows = [[getattr(step, column) for column in columns] for step in self.draw.steps if not step.taught]
        return pd.DataFrame(rows, columns=columns).astype({"label": "boolean"})

    def accuracy(self, of_head: bool = False) -> MarkAccuracy:
        """The mark's precision and recall. With `of_head`, those of the move or mark that it corrects."""
        frame, audit = self._frame, self.draw.audit
        rows = np.array([frame.starts[self._place_of[step.trace]] + step.step for step in audit.steps], int)
        is_taught = np.array([step.taught for step in audit.steps], bool)
        is_measured = frame.is_judged.copy()
        is_measured[rows[is_taught]] = False
        counts = is_measured[rows]
        if not counts.any():
            return MarkAccuracy(None, None)
        flagged = (frame.shown_by_head if of_head else frame.shown)[is_measured]
        labels = np.array([step.label for step in audit.steps])[counts]
        inclusions = np.array([step.inclusion for step in audit.steps])[counts]
        places = np.flatnonzero(is_measured).searchsorted(rows[counts])
        return MarkAccuracy(*auditing.accuracy(flagged, places, labels, inclusions))
