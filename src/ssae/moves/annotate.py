"""`annotate`: each step's move, marks and behaviour features."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ssae import keywords, notebook
from ssae.errors import SSAEError
from ssae.files import PathLike, require_free
from ssae.moves.ribbon import Legend, Ribbon, ribbon_html
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks
from ssae.store.move_inputs import open_moves
from ssae.store.parts import PARTS, read_info
from ssae.store.schema import StoredTrace
from ssae.traces import Trace
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.sae.model import SSAE

_MOST_RIBBONS = 10
"""How many traces of an annotation a notebook shows."""


@dataclass(frozen=True)
class AnnotatedTrace(notebook.OfTraces):
    """A trace with what each of its steps does. Each tuple has an entry per step.

    A tool call or a step without text has None for its move and its probabilities, and no marks and no
    behaviours.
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
    names: Names = field(repr=False, compare=False)

    def _ribbon(self) -> str:
        moves, marks = (
            list(next(filter(None, by_step), {}))
            for by_step in (self.move_probabilities, self.mark_probabilities)
        )
        legend = Legend.of(moves, marks)
        return ribbon_html(Ribbon.of(self.trace, self.moves, self.marks, legend), legend)

    def _repr_html_(self) -> str:
        steps = enumerate(zip(self.moves, self.marks, self.trace.steps, strict=True))
        rows = [[str(n), move or "", ", ".join(marks), step.text] for n, (move, marks, step) in steps]
        return notebook.table(self.trace.question, ["step", "move", "marks", "text"], rows, self._ribbon())

    def _row(self, step: int) -> notebook.TraceRow:
        names = self.names
        probabilities = (self.move_probabilities[step] or {}) | (self.mark_probabilities[step] or {})
        found = {
            "move": self.moves[step],
            **{mark: mark in self.marks[step] for mark in names.marks},
            "behaviour": names.strongest(self.behaviours[step]),
            "behaviours": self.behaviours[step],
            "behaviour_values": self.behaviour_values[step],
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
    behaviours: dict[int, str]
    """The label of each behaviour feature that the model's explanation names."""

    def strongest(self, behaviours: tuple[int, ...]) -> str | None:
        """The label, or else the number, of the first of a step's behaviour features."""
        return self.behaviours.get(behaviours[0], f"feature {behaviours[0]}") if behaviours else None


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


def _annotated(stored: StoredTrace, group: range, names: Names) -> AnnotatedTrace:
    rows = stored.rows
    moves = rows["move"].to_pylist()
    behaviours, values = [], []
    for move, features, code, norm in zip(moves, stored.features, stored.values, stored.norms, strict=True):
        kept = (features >= group.start) & (features < group.stop) & (move is not None)
        behaviours.append(tuple(features[kept].tolist()))
        values.append(tuple((code[kept] * norm).tolist()))
    has_marks = "mark_probabilities" in rows.column_names
    return AnnotatedTrace(
        stored.trace,
        tuple(moves),
        tuple(map(tuple, rows["marks"].to_pylist())),
        tuple(behaviours),
        tuple(values),
        tuple(rows["move_probabilities"].to_pylist()),
        tuple(rows["mark_probabilities"].to_pylist() if has_marks else [None] * len(moves)),
        names,
    )


def _names(inputs: Inputs, group: range) -> Names:
    moves, marks = inputs.names
    found = inputs.explanation()
    labels = {number: found[number].as_shown().label for number in group} if found else {}
    return Names(moves, marks, {number: label for number, label in labels.items() if label})


def _write(inputs: Inputs, folder: Path) -> None:
    """A store that `ssae encode` began is finished as it was begun, with or without log-probabilities."""
    first = min(folder.glob(PARTS), default=None)
    begun = read_info(first, verify=False) if first else None
    if begun and begun.head is None:
        raise SSAEError(f"{folder} holds a store without moves. Give a new folder.")
    inputs.write_store(folder, logprobs=bool(begun and begun.logprobs))


def annotated_in(inputs: Inputs) -> Iterator[AnnotatedTrace]:
    """The traces of `inputs`, whose model has a head. Their moves are kept in the cache for a later call."""
    group = inputs.groups.get("behaviour", range(0))
    names = _names(inputs, group)
    return (_annotated(stored, group, names) for stored in inputs.store.encoded())


def annotate_each(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    marks: Marks = (),
    **settings: Unpack[keywords.UseKeywords],
) -> tuple[Names, Iterator[AnnotatedTrace]]:
    """As `annotate`, but each trace is yielded as soon as it is ready, and none is kept."""
    (use,) = typed(settings, Use)
    if out is not None:
        require_free(Path(out), PARTS, "a store of codes")
    # Comparing answers takes time, and only a store keeps them.
    inputs = open_moves(data, model, use, answers=out is not None, marks=marks)
    if out is not None:
        _write(inputs, Path(out))
    group = inputs.groups.get("behaviour", range(0))
    names = _names(inputs, group)
    return names, (_annotated(stored, group, names) for stored in inputs.encoded())


@takes(Use)
def annotate(
    data: Data,
    model: SSAE | PathLike | None = None,
    out: PathLike | None = None,
    *,
    marks: Marks = (),
    **settings: Unpack[keywords.UseKeywords],
) -> Annotation:
    """Give each step its move, its marks and its behaviour features.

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
    return Annotation(tuple(traces), names)
