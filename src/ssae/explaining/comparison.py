"""`compare`: the features that separate two sets of traces."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ssae._version import __version__
from ssae.console import log, progress
from ssae.errors import SSAEError
from ssae.explaining.differences import Counts, Difference, differences
from ssae.explaining.results import Explanation, explanation_of
from ssae.files import PathLike
from ssae.model.base import SSAE
from ssae.model.encoding import encode_chunk
from ssae.settings import Use
from ssae.store.corpus import Data
from ssae.store.inputs import Inputs
from ssae.store.tables import CodeStore
from ssae.traces import Trace, question_hash
from ssae.validation import typed

_OWN_FIELDS = ("correct", "cut_off")
_USUAL_FDR = 0.05

_Row = tuple[sparse.csr_array, int, int, bool]
"""A trace: the steps in which each feature is active, all its steps, its question, and its set."""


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


def _rows(inputs: Inputs, sides: Sequence[bool | None]) -> Iterator[_Row]:
    corpus, model = inputs.corpus, inputs.model
    spans = [
        own if side is not None else range(0) for own, side in zip(corpus.by_trace(), sides, strict=True)
    ]
    inputs.states.reserve(window for own in spans for window in corpus.take(own))
    traces = zip(zip(inputs.traces, sides, strict=True), spans, strict=True)
    read = inputs.states.read if model.reads_states else lambda windows: None
    with progress("Encoding", sum(corpus.tokens[own].sum() for own in spans)) as advance:
        for chunk in inputs.chunks((item for item in traces if item[1]), advance):
            encoded = encode_chunk(model, [(trace, own) for (trace, _), own in chunk], read, False)
            for own, ((trace, side), _) in zip(encoded, chunk, strict=True):
                active = sparse.csr_array((own.codes > 0).sum(0, keepdim=True).float().numpy())
                yield active, len(trace.steps), question_hash(trace.question), bool(side)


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
    if against is None:
        names, sides = _sides(inputs.traces, by or "", groups)
        if left_out := sides.count(None):
            log.info("Traces that are in neither set: %d.", left_out)
        rows = list(_rows(inputs, sides))
    else:
        names = [_name(data, "the first set"), _name(against, "the second set")]
        both = {True: inputs, False: Inputs.open(against, inputs.model, use, answers=False)}
        rows = [row for side, own in both.items() for row in _rows(own, [side] * len(own.corpus.by_trace()))]
    return _compared(rows, names, fdr, explained, inputs.model.identity())


def compare_stored(
    store: CodeStore, by: str, groups: Sequence[Any] | None, explanation: Explanation
) -> Comparison:
    """As `compare` with `by`, on codes that are stored."""
    names, sides = _sides((trace for _, trace in store.traces()), by, groups)

    def rows() -> Iterator[tuple[sparse.csr_array, int, int]]:
        for table in store.tables(["trace", "question", "features", "values"]):
            active = store.codes_of(table).sign()
            _, starts, counts = np.unique(table["trace"].to_numpy(), return_index=True, return_counts=True)
            for start, count in zip(starts.tolist(), counts.tolist(), strict=True):
                summed = sparse.csr_array(active[start : start + count].sum(0)[None])
                yield summed, count, question_hash(table["question"][start].as_py())

    sided = [(*row, side) for row, side in zip(rows(), sides, strict=True) if side is not None]
    return _compared(sided, names, _USUAL_FDR, explanation, store.info.model)


def _compared(
    rows: Sequence[_Row], names: Sequence[str], fdr: float, explained: Explanation | None, model: str
) -> Comparison:
    active, steps, hashes, in_a = zip(*rows, strict=True)
    questions = np.unique(np.array(hashes, np.uint64), return_inverse=True)[1]
    counts = Counts(sparse.vstack(active, "csr"), np.array(steps, float), questions, np.array(in_a))
    found = [
        replace(row, label=explained[row.feature].label if explained else None)
        for row in differences(counts, fdr)
    ]
    a, b = (
        TraceSet(name, int(own.sum()), int(counts.steps[own].sum()), len(set(questions[own])))
        for name, own in zip(names, (counts.in_a, ~counts.in_a), strict=True)
    )
    discoveries = sum(own.significant for own in found)
    return Comparison(a, b, fdr, discoveries, tuple(found), model, __version__)


def _name(data: Data, otherwise: str) -> str:
    paths = data if isinstance(data, list | tuple) else [data]
    named = all(isinstance(path, str) or hasattr(path, "__fspath__") for path in paths)
    return ", ".join(map(str, paths)) if named else otherwise
