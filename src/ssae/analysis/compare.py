"""`compare`: the moves and features that separate two sets of traces. On a store it needs no torch."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
from scipy import sparse

from ssae import bundled, keywords, notebook
from ssae._version import __version__
from ssae.analysis.corrections import AuditResult, PairedAudits, unfamiliar_notes
from ssae.analysis.differences import Counts, Difference, ExampleStep, differences
from ssae.analysis.near_duplicates import repeated
from ssae.analysis.trace_table import TraceTable, tabulate
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.files import PathLike
from ssae.settings import Use
from ssae.signatures import takes
from ssae.store.corpus import Data
from ssae.store.events import Events, Kind
from ssae.store.explanations.checked_labels import CheckedLabels, sampled_steps
from ssae.store.explanations.record import CONCEPT, Explanation
from ssae.store.filters import Where, conditions_of, filtered, only, selected, selected_fields
from ssae.store.inputs import Inputs
from ssae.store.marks import Marks
from ssae.store.selection import Selection
from ssae.store.sets import BUILT_IN_FIELDS, Division, divide, fields_of
from ssae.validation import typed

if TYPE_CHECKING:
    import pandas as pd

    from ssae.sae.model import SSAE

_USUAL_FDR = 0.05
_LEAST_STEP_SHARE = 0.5
"""A rate counts weak firings as it counts strong ones, so a label must also fit most of the counted steps."""
_EXAMPLES = 2
_FEATURES_WITH_EXAMPLES = 100
"""Of each group."""


@dataclass(frozen=True)
class TraceSet:
    name: str
    traces: int
    steps: int
    questions: int
    cut_off: int | None = None
    """How many of the traces were cut off. None for a store of version 1, which does not know."""
    unfamiliar: int = 0
    """More steps, which are unlike what the model learned from. They are left out of every rate."""


@dataclass(frozen=True)
class Comparison(notebook.Tabular):
    """What differs between the two sets of traces `a` and `b`."""

    a: TraceSet
    b: TraceSet
    fdr: float
    discoveries: int
    """How many features differ. Moves and marks are not counted."""
    differences: tuple[Difference, ...]
    """One for each feature that is active in at least 3 traces. Discoveries come first, group by group from
    behaviour features to content features, and within a group by effect size."""
    model: str
    ssae_version: str
    moves: tuple[Difference, ...] = ()
    """The same for moves and marks, if the model has a head."""
    shared_questions: int = 0
    """How many questions have traces in both sets."""
    matched_traces: int = 0
    """How many traces have one of like length in the other set."""
    audits: tuple[AuditResult, ...] = ()
    """For each move or mark that an audit corrects, one for each set."""
    notes: tuple[str, ...] = ()
    """What a reader must know of the rates: which are corrected, and whether many steps are left out."""

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each move, mark and feature. Nested values become columns such as `paired.survives`."""
        import pandas as pd

        return pd.json_normalize([asdict(row) for row in self.moves + self.differences])

    def _title(self) -> str:
        return f"{self.a.name} against {self.b.name}: {self.discoveries:,} features differ"


class _Side(NamedTuple):
    name: str
    traces: Selection
    data: str
    """The digest of the data that the traces were taken from."""

    def summary(self, table: TraceTable) -> TraceSet:
        traces = self.traces
        cut_off = int(traces.cut_off.sum()) if traces.store.info.texts is not None else None
        steps, unfamiliar = int(table.steps.sum()), int(table.column("unfamiliar").sum())
        return TraceSet(self.name, len(traces.numbers), steps, len(set(traces.keys)), cut_off, unfamiliar)


@takes(Use)
def compare(
    data: Data,
    model: "SSAE | PathLike | None" = None,
    *,
    against: Data | None = None,
    by: str | None = None,
    groups: Sequence[Any] | None = None,
    fdr: float = _USUAL_FDR,
    explanation: Explanation | PathLike | None = None,
    where: Where = (),
    thinking_only: bool = False,
    marks: Marks = (),
    **settings: "Unpack[keywords.UseKeywords]",
) -> Comparison:
    """Find the moves, marks and features that occur more often in one set of traces than in another.

    Args:
        data: Files, traces, a store of codes or a run.
        model: The model. A store or a run needs none, and for files it is `think-small` by default.
        against: The second set, if `data` is the first.
        by: The field that divides `data` into two sets, if `against` is not given.
        groups: The field's two values to compare, if it has more; or one, to set against the rest.
        fdr: The share of discoveries that may be false.
        explanation: The labels, or their folder. By default they are the run's or the model's.
        where: Conditions that the traces of both sets must meet, such as "domain=gsm8k".
        thinking_only: Leave out the steps of the write-up.
        marks: Marks from `ssae.teach`, their files, or folders of them. Those of a run are always used.
        settings: The other flags of `ssae compare`, with underscores.
    """
    if (against is None) == (by is None) or (groups is not None and by is None):
        raise SSAEError(f"Give two sets of traces, or one with {flag('by', 'FIELD')} to divide it.")
    if not 0 < fdr < 1:
        raise SSAEError(f"{flag('fdr')} is {fdr}. It must lie between 0 and 1.")
    (use,) = typed(settings, Use)
    conditions = conditions_of(where)
    # Comparing answers takes time, but a store that is kept for other commands must have them.
    answers = use.runtime.cache or by in BUILT_IN_FIELDS or bool(conditions)
    inputs = Inputs.open(data, model, use, bundled.THINKING_MODEL, answers).marked(marks)
    labels = inputs.explanation(explanation)
    if against is not None:
        named = {"the first set": (data, inputs), "the second set": (against, inputs.also(against))}
        a, b = (
            _Side(_name(given, otherwise), selected(opened, conditions), opened.digest)
            for otherwise, (given, opened) in named.items()
        )
        return _compared(a, b, fdr, labels, thinking_only)
    assert by is not None
    if inputs.is_stored:
        return compare_stored(selected(inputs, conditions), by, groups, labels, fdr, thinking_only)
    wanted = filtered(inputs, conditions)
    names, sets = divide(fields_of(wanted.traces), by, groups)
    chosen = Selection.of(only(wanted, sets >= 0).store)
    a, b = _sides(chosen, Division(names, sets[sets >= 0]), inputs.digest)
    return _compared(a, b, fdr, labels, thinking_only)


def compare_stored(
    traces: Selection,
    by: str,
    groups: Sequence[Any] | None,
    labels: Explanation | None,
    fdr: float = _USUAL_FDR,
    thinking_only: bool = False,
) -> Comparison:
    """As `compare` with `by`, on some traces of a store."""
    division = divide(selected_fields(traces, by), by, groups)
    return _compared(*_sides(traces, division, traces.store.info.data), fdr, labels, thinking_only)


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


def _families(kinds: Sequence[Kind]) -> np.ndarray:
    """[events]: the table that each is reported in. Moves come first, then features from broad to fine."""
    groups = ["move" if kind.feature is None else kind.group for kind in kinds]
    others = [group for group in dict.fromkeys(groups) if group not in ("move", "behaviour", "content")]
    order = ["move", "behaviour", *others, "content"]
    return np.array([order.index(group) for group in groups])


def _examples(table: TraceTable, columns: Sequence[int], thinking_only: bool) -> dict[int, list[ExampleStep]]:
    """Examples of some events. Traces are drawn by how often they have it."""
    random, wanted, found = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    counts = table.counts[:, columns].tocsc()
    for at, column in enumerate(columns):
        if (having := counts[:, [at]]).nnz:
            shares = having.data.astype(float) / having.data.sum(dtype=float)
            for place in random.choice(having.indices, min(_EXAMPLES, having.nnz), replace=False, p=shares):
                wanted[int(table.traces.numbers[place])].append(column)
    drawn = table.traces.where(np.isin(table.traces.numbers, list(wanted)))
    for batch in table.events.batches(drawn, ["trace_id", "step"], thinking_only, "Finding examples"):
        numbers, strengths = batch.rows["trace"].to_numpy(), table.events.strengths(batch.rows)
        shown = batch.rows.select(["trace", "trace_id", "step", "text"]).combine_chunks()
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(batch.counted & (numbers == number))
            best = rows[strengths[rows][:, wanted[number]].toarray().argmax(0)]
            for column, step in zip(wanted[number], shown.take(best).to_pylist(), strict=True):
                found[column].append(ExampleStep(**step))
    return found


def _tabulated(a: _Side, b: _Side, labels: Explanation | None, thinking_only: bool) -> list[TraceTable]:
    """The table of each side, which must have a step that counts."""
    first, second = a.traces, b.traces
    same_head = first.store.info.head == second.store.info.head
    if not same_head:
        log.warning(
            "The sets' moves are not of one head, so only features are compared. Annotate both again."
        )
    if first.store is second.store:
        both = tabulate(first.union(second), Events.of(first.store).as_named_by(labels), thinking_only)
        tables = [both.where(np.isin(both.traces.numbers, side.numbers)) for side in (first, second)]
    else:
        tables = [
            tabulate(side, Events.of(side.store, same_head).as_named_by(labels), thinking_only)
            for side in (first, second)
        ]
    for side, table in zip((a, b), tables, strict=True):
        if not table.steps.any():
            cause = "".join(f" {note}" for note in unfamiliar_notes({side.name: table}))
            raise SSAEError(f"The set {side.name} has no step to compare.{cause}")
    return tables


def _compared(a: _Side, b: _Side, fdr: float, labels: Explanation | None, thinking_only: bool) -> Comparison:
    whole = _tabulated(a, b, labels, thinking_only)
    tables = [table.where(table.steps > 0) for table in whole]
    audits = PairedAudits((a.name, b.name), tables, thinking_only)
    counts = Counts(
        events=sparse.vstack([table.counts for table in tables], "csr").tocsc(),
        steps=np.concatenate([table.steps for table in tables]),
        questions=np.concatenate([table.traces.keys for table in tables]),
        in_a=np.repeat([True, False], [len(table.steps) for table in tables]),
    )
    counts = audits.corrected(counts)
    kinds = tables[0].events.kinds
    families = _families(kinds)
    found = {row.feature or 0: row for row in differences(counts, fdr, families)}
    shown = [column for column in found if kinds[column].feature is None]
    discoveries = [column for column in found if found[column].significant and column not in shown]
    for _, of_group in groupby(discoveries, lambda column: families[column]):
        shown += islice(of_group, _FEATURES_WITH_EXAMPLES)
    in_a, in_b = (_examples(table, shown, thinking_only) for table in tables)
    rows = [
        replace(
            row, **kinds[column]._asdict(), examples_a=tuple(in_a[column]), examples_b=tuple(in_b[column])
        )
        for column, row in found.items()
    ]
    features = [row for row in rows if row.feature is not None]
    return Comparison(
        a=a.summary(whole[0]),
        b=b.summary(whole[1]),
        fdr=fdr,
        discoveries=len(discoveries),
        differences=tuple(_labelled(features, a, b, labels) if labels else features),
        model=a.traces.store.info.model,
        ssae_version=__version__,
        moves=tuple(audits.noted(row) for row in rows if row.feature is None),
        shared_questions=len(set(a.traces.keys) & set(b.traces.keys)),
        matched_traces=int(counts.matched(counts.length_bands).sum()),
        audits=audits.results(),
        notes=(*unfamiliar_notes({a.name: whole[0], b.name: whole[1]}), *audits.notes()),
    )


def _labelled(found: Sequence[Difference], a: _Side, b: _Side, labels: Explanation) -> list[Difference]:
    """Labels from other traces are checked, and concepts joined, in the set where they are more frequent."""
    named = {}
    for side, is_a in ((a, True), (b, False)):
        rows = {row.feature or 0: row for row in found if (row.difference >= 0) == is_a}
        steps = cache(partial(sampled_steps, side.traces))
        checked = CheckedLabels(labels, None if labels.is_made_from(side.data) else steps, _LEAST_STEP_SHARE)
        concepts = [number for number, row in rows.items() if row.significant and row.group == CONCEPT]
        same_as = repeated(steps(), concepts, labels.levels) if len(concepts) > 1 else {}
        for number, row in rows.items():
            label, check = checked.label(number), checked.check(number)
            named[number] = replace(row, label=label, label_check=check, same_as=same_as.get(number))
    return [named[row.feature or 0] for row in found]
