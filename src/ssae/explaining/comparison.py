"""`compare`: the features that separate two sets of traces. On a store it needs no model, and no torch."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ssae._version import __version__
from ssae.errors import SSAEError
from ssae.explaining.carrying import check_label
from ssae.explaining.differences import Counts, Difference, differences
from ssae.explaining.results import FOLDER, Explanation, find_explanation
from ssae.explaining.sets import BUILT_IN_FIELDS, Division, divide, fields_of, stored_fields
from ssae.explaining.steps import Selection, Steps
from ssae.files import PathLike
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.tables import CodeStore
from ssae.traces import Trace
from ssae.validation import typed

if TYPE_CHECKING:
    from ssae.model.base import SSAE

_USUAL_FDR = 0.05
_CHECKED_STEPS = 20_000
"""In a set of more steps than this, labels are checked on a sample of questions, which bounds memory."""
_LEAST_STEP_SHARE = 0.5
"""A rate counts weak firings as it counts strong ones, so a label must also fit most of the counted steps."""


@dataclass(frozen=True)
class TraceSet:
    name: str
    traces: int
    steps: int
    questions: int
    cut_off: int | None = None
    """How many of the traces were cut off. None for a store of version 1, which does not know."""


@dataclass(frozen=True)
class Comparison:
    a: TraceSet
    b: TraceSet
    fdr: float
    discoveries: int
    differences: tuple[Difference, ...]
    """One for each feature that is active in at least 3 traces. Discoveries come first, by effect size."""
    model: str
    ssae_version: str


class _Side(NamedTuple):
    name: str
    traces: Selection
    data: str
    """The digest of the data that the traces were taken from."""

    def summary(self) -> TraceSet:
        traces = self.traces
        cut_off = int(traces.cut_off.sum()) if traces.store.info.version > 1 else None
        return TraceSet(
            self.name, len(traces.numbers), int(traces.lengths.sum()), len(set(traces.keys)), cut_off
        )


@dataclass(frozen=True)
class _Chosen:
    """Some of `traces`, which can be read again and again without being held in memory."""

    traces: Iterable[Trace]
    chosen: np.ndarray

    def __iter__(self) -> Iterator[Trace]:
        return compress(self.traces, self.chosen)


def compare(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    against: Data | None = None,
    by: str | None = None,
    groups: Sequence[Any] | None = None,
    fdr: float = _USUAL_FDR,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """Find the features that are active more often in one set of traces than in another.

    Args:
        data: Files, traces, a store of codes or a run.
        model: The model. A store or a run needs none.
        against: The second set, if `data` is the first.
        by: The field that divides `data` into two sets, if `against` is not given.
        groups: The field's two values to compare, if it has more; or one, to set against the rest.
        fdr: The share of discoveries that may be false.
        explanation: The labels, or their folder. By default they are the run's or the model's.
        settings: The other flags of `ssae compare`, with underscores.
    """
    if (against is None) == (by is None) or (groups is not None and by is None):
        raise SSAEError("Give two sets of traces, or one with --by FIELD to divide it.")
    if not 0 < fdr < 1:
        raise SSAEError(f"--fdr is {fdr}. It must lie between 0 and 1.")
    (use,) = typed(settings, Use)
    inputs = Inputs.open(data, model, use, answers=by in BUILT_IN_FIELDS)
    labels = find_explanation(inputs.identity, inputs.beside(FOLDER), explanation)
    if against is not None:
        other = inputs.also(against)
        a = _Side(_name(data, "the first set"), Selection.of(inputs.store), inputs.digest)
        b = _Side(_name(against, "the second set"), Selection.of(other.store), other.digest)
        return _compared(a, b, fdr, labels)
    assert by is not None
    if inputs.is_stored:
        return compare_stored(Selection.of(inputs.store), by, groups, labels, fdr)
    names, sets = divide(fields_of(inputs.traces), by, groups)
    chosen = Selection.of(inputs.of(_Chosen(inputs.traces, sets >= 0)).store)
    return _compared(*_sides(chosen, Division(names, sets[sets >= 0]), inputs.digest), fdr, labels)


def compare_stored(
    traces: Selection,
    by: str,
    groups: Sequence[Any] | None,
    labels: Explanation | None,
    fdr: float = _USUAL_FDR,
) -> Comparison:
    """As `compare` with `by`, on all the traces of a store."""
    division = divide(stored_fields(traces.store, by), by, groups)
    return _compared(*_sides(traces, division, traces.store.info.data), fdr, labels)


def _sides(traces: Selection, division: Division, data: str) -> tuple[_Side, _Side]:
    names, sets = division
    return _Side(names[0], traces.where(sets == 0), data), _Side(names[1], traces.where(sets == 1), data)


def _name(data: Any, otherwise: str) -> str:
    paths = data if isinstance(data, list | tuple) else [getattr(data, "folder", data)]
    return (
        ", ".join(map(str, paths))
        if all(isinstance(path, str | os.PathLike) for path in paths)
        else otherwise
    )


def _active_steps(store: CodeStore) -> sparse.csr_array:
    """[traces with steps, features]: the number of steps in which each feature is active."""
    sums = []
    for table in store.tables(["trace", "features", "values"]):
        trace_of_row = np.unique(table["trace"].to_numpy(), return_inverse=True)[1]
        membership = sparse.csr_array(
            (np.ones(len(table), np.float32), (trace_of_row, np.arange(len(table))))
        )
        sums.append(membership @ store.codes_of(table).sign())
    return sparse.vstack(sums, "csr")


def _compared(a: _Side, b: _Side, fdr: float, labels: Explanation | None) -> Comparison:
    sides = (a.traces, b.traces)
    active = {store: _active_steps(store) for store in {side.store for side in sides}}
    counts = Counts(
        events=sparse.vstack([active[side.store][side.places] for side in sides], "csr"),
        steps=np.concatenate([side.lengths for side in sides]).astype(float),
        questions=np.concatenate([side.keys for side in sides]),
        in_a=np.repeat([True, False], [len(side.numbers) for side in sides]),
    )
    found = differences(counts, fdr)
    if labels:
        found = _labelled(found, a, b, labels)
    discoveries = sum(row.significant for row in found)
    return Comparison(
        a.summary(), b.summary(), fdr, discoveries, tuple(found), a.traces.store.info.model, __version__
    )


def _labelled(found: Sequence[Difference], a: _Side, b: _Side, labels: Explanation) -> list[Difference]:
    """A label from other traces is checked in the set where its feature is more frequent."""
    in_a, in_b = (
        None if labels.is_made_from(side.data) else Steps(side.traces.sample(_CHECKED_STEPS))
        for side in (a, b)
    )

    def labelled(row: Difference) -> Difference:
        feature, steps = labels[row.feature], in_a if row.difference >= 0 else in_b
        check = check_label(feature, steps, labels.summary.threshold, _LEAST_STEP_SHARE) if steps else None
        label = feature.label if check is None or check.holds else None
        return replace(row, label=label, label_check=check)

    return list(map(labelled, found))
