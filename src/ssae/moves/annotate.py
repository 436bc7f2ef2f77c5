"""`annotate`: each step's move, marks and strongest features."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ssae import keywords, notebook
from ssae.errors import SSAEError
from ssae.files import PathLike, require_free
from ssae.moves.ribbon import Legend, Ribbon, ribbon_html
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.explanations.checked_labels import CHECKED_STEPS, CheckedLabels
from ssae.store.explanations.claims import Claims
from ssae.store.explanations.label_checks import is_contradicted
from ssae.store.explanations.record import BEHAVIOUR, CONCEPT
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.store.parts import PARTS, read_info
from ssae.store.schema import StoredTrace
from ssae.store.selection import Selection
from ssae.traces import Trace
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_MOST_RIBBONS = 10
"""How many traces of an annotation a notebook shows."""
_CONCEPTS = 3
_SHOWN_DRIVERS = 3


@dataclass(frozen=True)
class AnnotatedTrace(notebook.OfTraces):
    """A trace with what each of its steps does. Each tuple has an entry per step.

    A tool call, an unfamiliar step and one without text have None for their move and their probabilities,
    and no marks and no features.
    """

    trace: Trace
    moves: tuple[str | None, ...]
    marks: tuple[tuple[str, ...], ...]
    behaviours: tuple[tuple[int, ...], ...]
    """The active behaviour features, strongest first."""
    behaviour_values: tuple[tuple[float, ...], ...]
    """Their activations before the code is normalised, so they can be compared between steps."""
    move_probabilities: tuple[dict[str, float] | None, ...]
    mark_probabilities: tuple[dict[str, float] | None, ...]
    concepts: tuple[tuple[int, ...], ...]
    """Up to three concept features that are strong in the step, strongest first."""
    concept_values: tuple[tuple[float, ...], ...]
    drivers: tuple[tuple[int, ...], ...]
    """The features that speak most for the step's move. Empty if the head does not read the code."""
    driver_values: tuple[tuple[float, ...], ...]
    """Their activations."""
    unfamiliar: tuple[bool, ...]
    """Whether the step is too unlike all that the head learned from to be given a move."""
    names: Names = field(repr=False, compare=False)
    labels: CheckedLabels = field(repr=False, compare=False)

    @cached_property
    def _claims(self) -> Claims:
        return Claims([step.text for step in self.trace.steps], self.moves, self.marks)

    def _names_at(self, step: int, numbers: Sequence[int], values: Sequence[float]) -> list[str | None]:
        """Each feature's label, unless it fails on the data, or the step is weak in it or belies it."""
        if (explanation := self.labels.explanation) is None:
            return [None] * len(numbers)
        return [
            None
            if is_contradicted(explanation[number], self._claims, step)
            else self.labels.label_at(number, value)
            for number, value in zip(numbers, values, strict=False)
        ]

    def concept_names(self, step: int) -> list[str]:
        """The names of a step's concepts, as far as they have one that holds."""
        names = self._names_at(step, self.concepts[step], self.concept_values[step])
        return list(dict.fromkeys(filter(None, names)))

    def driver_names(self, step: int) -> list[str]:
        """The first features behind a step's move: each one's number, and its label where that holds."""
        numbers = self.drivers[step][:_SHOWN_DRIVERS]
        names = self._names_at(step, numbers, self.driver_values[step])
        return [f"{number} {name or ''}".strip() for number, name in zip(numbers, names, strict=True)]

    def description(self, step: int) -> str | None:
        """What to show beside a step: its concepts, or else its strongest behaviour."""
        if (names := self.concept_names(step)) or not self.behaviours[step]:
            return "; ".join(names) or None
        (name,) = self._names_at(step, self.behaviours[step][:1], self.behaviour_values[step])
        return name or f"feature {self.behaviours[step][0]}"

    def behaviour_name(self, step: int) -> str | None:
        """The label, or else the number, of a step's strongest behaviour feature."""
        numbers = self.behaviours[step]
        return (self.labels.label(numbers[0]) or f"feature {numbers[0]}") if numbers else None

    def _ribbon(self) -> str:
        moves, marks = (
            list(next(filter(None, by_step), {}))
            for by_step in (self.move_probabilities, self.mark_probabilities)
        )
        legend = Legend.of(moves, marks)
        return ribbon_html(Ribbon.of(self.trace, self.moves, self.marks, legend), legend)

    def _repr_html_(self) -> str:
        rows = [
            [
                str(number),
                self.moves[number] or ("unfamiliar" if self.unfamiliar[number] else ""),
                ", ".join(self.marks[number]),
                step.text,
                "; ".join(self.concept_names(number)),
                "; ".join(self.driver_names(number)),
            ]
            for number, step in enumerate(self.trace.steps)
        ]
        header = ["step", "move", "marks", "text", "concepts", "behind the move"]
        return notebook.table(self.trace.question, header, rows, self._ribbon())

    def _row(self, step: int) -> notebook.TraceRow:
        names = self.names
        probabilities = (self.move_probabilities[step] or {}) | (self.mark_probabilities[step] or {})
        found = {
            "move": self.moves[step],
            **{mark: mark in self.marks[step] for mark in names.marks},
            "behaviour": self.behaviour_name(step),
            "behaviours": self.behaviours[step],
            "behaviour_values": self.behaviour_values[step],
            "concept": next(iter(self.concept_names(step)), None),
            "concepts": self.concepts[step],
            "concept_values": self.concept_values[step],
            "drivers": self.drivers[step],
            "unfamiliar": self.unfamiliar[step],
            **{f"p_{name}": probabilities.get(name) for name in names.moves + names.marks},
        }
        return self.trace.step_row(step, found)

    def _rows(self) -> Iterator[notebook.TraceRow]:
        return (self._row(step) for step in range(len(self.moves)))


@dataclass(frozen=True)
class Names:
    """What a model calls things."""

    moves: tuple[str, ...]
    marks: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Annotation(notebook.OfTraces):
    """The annotated traces, in the order of the data. It can be indexed and iterated.

    Its table has a row for each step. Each mark has a column, and each move and mark a probability, `p_NAME`.
    """

    traces: tuple[AnnotatedTrace, ...]
    names: Names

    def __repr__(self) -> str:
        return f"<Annotation of {len(self):,} traces, {sum(len(trace.moves) for trace in self):,} steps>"

    def _repr_html_(self) -> str:
        shown = self.traces[:_MOST_RIBBONS]
        title = f"{len(self):,} traces" + (
            f", of which these are the first {len(shown)}" * (len(shown) < len(self))
        )
        return notebook.table(title, ["trace", "moves"], [[one.trace.id, one._ribbon()] for one in shown])

    def __len__(self) -> int:
        return len(self.traces)

    def __iter__(self) -> Iterator[AnnotatedTrace]:
        return iter(self.traces)

    def __getitem__(self, index: int) -> AnnotatedTrace:
        return self.traces[index]

    def _rows(self) -> Iterator[notebook.TraceRow]:
        for number, found in enumerate(self):
            yield from (({"trace": number, **row}, fields) for row, fields in found._rows())


def _column(stored: StoredTrace, name: str) -> list[Any]:
    rows = stored.rows
    return rows[name].to_pylist() if name in rows.column_names else [None] * len(rows)


def _annotated(
    stored: StoredTrace, groups: dict[str, range], names: Names, labels: CheckedLabels
) -> AnnotatedTrace:
    moves, explanation = _column(stored, "move"), labels.explanation
    active = [
        dict(zip(features.tolist(), (code * norm).tolist(), strict=True)) if move is not None else {}
        for move, features, code, norm in zip(
            moves, stored.features, stored.values, stored.norms, strict=True
        )
    ]

    def strong(step: dict[int, float], group: str) -> tuple[int, ...]:
        numbers = (number for number in step if number in groups.get(group, ()))
        return tuple(n for n in numbers if explanation is None or step[n] >= explanation[n].level)

    def values(numbers: tuple[tuple[int, ...], ...]) -> tuple[tuple[float, ...], ...]:
        return tuple(tuple(step[n] for n in of_step) for step, of_step in zip(active, numbers, strict=True))

    behaviours = tuple(strong(step, BEHAVIOUR) for step in active)
    concepts = tuple(strong(step, CONCEPT)[:_CONCEPTS] for step in active)
    drivers = tuple(tuple(numbers or ()) for numbers in _column(stored, "drivers"))
    return AnnotatedTrace(
        trace=stored.trace,
        moves=tuple(moves),
        marks=tuple(map(tuple, _column(stored, "marks"))),
        behaviours=behaviours,
        behaviour_values=values(behaviours),
        move_probabilities=tuple(_column(stored, "move_probabilities")),
        mark_probabilities=tuple(_column(stored, "mark_probabilities")),
        concepts=concepts,
        concept_values=values(concepts),
        drivers=drivers,
        driver_values=values(drivers),
        unfamiliar=tuple(map(bool, _column(stored, "unfamiliar"))),
        names=names,
        labels=labels,
    )


def _each(inputs: Inputs, names: Names) -> Generator[AnnotatedTrace, None, None]:
    """Labels are checked on a store, or else on the traces so far, and again whenever those have doubled."""
    explanation, groups = inputs.explanation(), inputs.groups
    if inputs.is_stored:
        labels = CheckedLabels.on(explanation, Selection.of(inputs.store))
        yield from (_annotated(stored, groups, names, labels) for stored in inputs.encoded())
        return
    labels, seen, steps, checked_steps = CheckedLabels(explanation), [], 0, 0
    for stored in inputs.encoded():
        if 2 * checked_steps < CHECKED_STEPS:
            seen.append(stored)
            steps += len(stored.rows)
            if steps >= 2 * checked_steps:
                labels, checked_steps = CheckedLabels.on_traces(explanation, seen), steps
        yield _annotated(stored, groups, names, labels)


def _write(inputs: Inputs, folder: Path) -> None:
    """A store that `ssae encode` began is finished as it was begun, with or without log-probabilities."""
    first = min(folder.glob(PARTS), default=None)
    begun = read_info(first, verify=False) if first else None
    if begun and begun.head is None:
        raise SSAEError(f"{folder} holds a store without moves. Give a new folder.")
    inputs.write_store(folder, logprobs=bool(begun and begun.logprobs))


def annotate_each(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    marks: Marks = (),
    **settings: Unpack[keywords.UseKeywords],
) -> tuple[Names, Generator[AnnotatedTrace, None, None]]:
    """As `annotate`, but each trace is yielded as soon as it is ready, and none is kept."""
    (use,) = typed(settings, Use)
    if out is not None:
        require_free(Path(out), PARTS, "a store of codes")
    # Comparing answers takes time, and only a store keeps them.
    inputs = open_moves(data, model, use, answers=out is not None, marks=marks)
    if out is not None:
        _write(inputs, Path(out))
    names = Names(*inputs.names)
    return names, _each(inputs, names)


@takes(Use)
def annotate(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    marks: Marks = (),
    **settings: Unpack[keywords.UseKeywords],
) -> Annotation:
    """Give each step its move, its marks, its strongest features, and those behind its move.

    Args:
        data: A text; files, a Hub data set, a DataFrame, dicts or traces; or a store or a run. For a store
            that has moves, no model is loaded.
        model: A model with a head for moves, or its folder or name. By default it is a store's own, or else
            `think-small`.
        out: A folder to keep the result in, as a store. A call that was stopped resumes there.
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        **settings: The other flags of `ssae annotate`, with underscores.
    """
    names, traces = annotate_each(data, model, out, marks=marks, **settings)
    found = list(traces)
    # The last trace's labels were checked on the most steps.
    return Annotation(tuple(replace(trace, labels=found[-1].labels) for trace in found), names)
