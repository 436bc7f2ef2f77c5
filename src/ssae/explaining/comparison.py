"""`compare`: the features that separate two sets of traces."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

from ssae._version import __version__
from ssae.console import log
from ssae.errors import SSAEError
from ssae.explaining.differences import Counts, Difference, differences
from ssae.explaining.label_checks import CHECKED_STEPS, check_label
from ssae.explaining.results import Explanation, explanation_of
from ssae.explaining.steps import Steps, sample_traces
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.tables import CodeStore
from ssae.store.writing import write_store
from ssae.traces import Trace, question_key
from ssae.validation import typed

_OWN_FIELDS = ("correct", "cut_off")
_USUAL_FDR = 0.05
_LEAST_STEP_SHARE = 0.5
"""A rate counts weak firings as it counts strong ones, so a label must also fit most of the counted steps."""


@dataclass(frozen=True)
class _Side:
    name: str
    store: CodeStore
    traces: np.ndarray


@dataclass(frozen=True)
class TraceSet:
    name: str
    traces: int
    steps: int
    questions: int


@dataclass(frozen=True)
class Comparison:
    a: TraceSet
    b: TraceSet
    fdr: float
    discoveries: int
    differences: tuple[Difference, ...]
    """Of each feature that is active in at least 3 traces. The discoveries first, by effect size."""
    model: str
    ssae_version: str


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _value(trace: Trace, field: str) -> str | None:
    value = getattr(trace, field) if field in _OWN_FIELDS else None
    value = trace.metadata.get(field) if value is None else value
    return None if value is None else _text(value)


def _sides(traces: Iterable[Trace], field: str, groups: Sequence[Any] | None) -> tuple[list[str], list[Any]]:
    """The two sets' names, and for each trace whether it is in the first, the second, or (None) neither."""
    values, fields = [], set(_OWN_FIELDS)
    for trace in traces:
        values.append(_value(trace, field) if trace.steps else None)
        fields.update(trace.metadata)
    seen = Counter(value for value in values if value is not None)
    listed = ", ".join(f"{value[:60]} ({count})" for value, count in seen.most_common(12))
    if not seen:
        raise SSAEError(
            f"--by is {field!r}, but no trace has that field. They have: {', '.join(sorted(fields))}."
        )
    names = (
        sorted(seen, reverse=set(seen) == {"true", "false"}) if groups is None else list(map(_text, groups))
    )
    names = [name.lower() if name.lower() in seen and name not in seen else name for name in names]
    if groups is not None and len(names) == 1 and names[0] in seen and len(seen) > 1:
        return [names[0], "the rest"], [None if value is None else value == names[0] for value in values]
    if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(seen):
        raise SSAEError(
            f"{field} has the values {listed}. Name two with --groups, or one to set against the rest."
        )
    return names, [value == names[0] if value in names else None for value in values]


def compare(
    data: Data,
    model: SSAE | PathLike,
    *,
    against: Data | None = None,
    by: str | None = None,
    groups: Sequence[Any] | None = None,
    fdr: float = _USUAL_FDR,
    explanation: Explanation | PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """Compare `data` with `against`, or its own traces by the two values `groups` of their field `by`."""
    if (against is None) == (by is None) or (groups is not None and by is None):
        raise SSAEError("Give two sets of traces, or one with --by FIELD to divide it.")
    if not 0 < fdr < 1:
        raise SSAEError(f"--fdr is {fdr}. It must lie between 0 and 1.")
    (use,) = typed(settings, Use)
    inputs = Inputs.open(data, model, use, answers=by in _OWN_FIELDS)
    explained = explanation_of(inputs.model, explanation)
    with TemporaryDirectory() as folder:
        if against is None:
            _sides(inputs.traces, by or "", groups)
            return compare_stored(write_store(inputs, Path(folder)), by or "", groups, explained, fdr)
        first = write_store(inputs, Path(folder, "a"))
        second = write_store(Inputs.open(against, inputs.model, use, answers=False), Path(folder, "b"))
        a = _Side(_name(data, "the first set"), first, np.arange(first.info.traces))
        b = _Side(_name(against, "the second set"), second, np.arange(second.info.traces))
        return _compared(a, b, fdr, explained)


def compare_stored(
    store: CodeStore,
    by: str,
    groups: Sequence[Any] | None,
    explanation: Explanation | None,
    fdr: float = _USUAL_FDR,
) -> Comparison:
    """As `compare` with `by`, on codes that are stored."""
    names, sides = _sides((trace for _, trace in store.traces()), by, groups)
    if left_out := sides.count(None):
        log.info("Traces that are in neither set: %d.", left_out)
    numbers = np.unique(store.table(["trace"])["trace"])
    a, b = (
        _Side(name, store, numbers[np.equal(sides, side)])
        for name, side in zip(names, (True, False), strict=True)
    )
    return _compared(a, b, fdr, explanation)


def _rows(side: _Side) -> Iterator[tuple[sparse.csr_array, int, int]]:
    for table in side.store.tables(["trace", "question", "features", "values"]):
        active = side.store.codes_of(table).sign()
        numbers, starts, counts = np.unique(table["trace"].to_numpy(), return_index=True, return_counts=True)
        chosen = np.isin(numbers, side.traces)
        for start, count in zip(starts[chosen].tolist(), counts[chosen].tolist(), strict=True):
            summed = sparse.csr_array(active[start : start + count].sum(0)[None])
            yield summed, count, question_key(table["question"][start].as_py())


def _labelled(found: Sequence[Difference], a: _Side, b: _Side, explanation: Explanation) -> list[Difference]:
    """A label from other traces is checked in the set where its feature is more frequent."""
    labelled = {}
    for side in (a, b):
        rows = [row for row in found if (row.difference >= 0) == (side is a)]
        is_new = not explanation.is_made_from(side.store.info.data)
        steps = Steps(side.store, sample_traces(side.store, CHECKED_STEPS, side.traces)) if is_new else None
        for row in rows:
            feature = explanation[row.feature]
            check = (
                check_label(feature, steps, explanation.summary.threshold, _LEAST_STEP_SHARE)
                if steps
                else None
            )
            label = replace(feature, label_check=check).as_shown().label
            labelled[row.feature] = replace(row, label=label, label_check=check)
    return [labelled[row.feature] for row in found]


def _compared(a: _Side, b: _Side, fdr: float, explanation: Explanation | None) -> Comparison:
    active, steps, keys, in_a = zip(
        *((*row, side is a) for side in (a, b) for row in _rows(side)), strict=True
    )
    counts = Counts(
        sparse.vstack(active, "csr"), np.array(steps, float), np.array(keys, np.uint64), np.array(in_a)
    )
    found = differences(counts, fdr)
    found = _labelled(found, a, b, explanation) if explanation else found
    first, second = (
        TraceSet(side.name, int(rows.sum()), int(counts.steps[rows].sum()), len(set(counts.questions[rows])))
        for side, rows in ((a, counts.in_a), (b, ~counts.in_a))
    )
    discoveries = sum(row.significant for row in found)
    return Comparison(first, second, fdr, discoveries, tuple(found), a.store.info.model, __version__)


def _name(data: Data, otherwise: str) -> str:
    paths = data if isinstance(data, list | tuple) else [data]
    named = all(isinstance(path, str) or hasattr(path, "__fspath__") for path in paths)
    return ", ".join(map(str, paths)) if named else otherwise
