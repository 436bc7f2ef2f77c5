"""The audits of a store's marks, found in its table of traces; and what a reader must know of the rates.

An audit corrects a set of traces only if it was drawn from all of them, and met enough of their steps.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from ssae import auditing
from ssae.analysis.differences import Counts, Difference
from ssae.analysis.trace_table import TraceTable
from ssae.auditing import AuditSample
from ssae.resampling import Estimate
from ssae.store.audits import Audit
from ssae.store.events import Events, StepBatch
from ssae.store.marked import marks_of

LEAST_AUDITED = 20
"""With fewer audited steps in a set, its interval would span most of the range."""
_MANY_UNFAMILIAR = 0.05
"""Of ordinary thinking, a few steps in a hundred are unfamiliar."""


@dataclass(frozen=True)
class AuditResult:
    """How well a move or a mark is told in one set of traces. Steps that taught it are left out."""

    group: str
    name: str
    labeller: str | None
    """Who labelled the audit. A corrected rate is the one that this labeller would find."""
    audited: int
    precision: Estimate | None
    recall: Estimate | None


class Parts(NamedTuple):
    """How steps are divided, such as into thinking and write-up."""

    columns: tuple[str, ...]
    of: Callable[[StepBatch, Events], Mapping[str, np.ndarray]]
    """For each part, [rows]: whether a step is in it."""


@dataclass(frozen=True)
class LocatedAudit:
    """Those steps of an audit that count in a table of traces. Each array has an entry for each."""

    audit: Audit
    column: int
    """The audited event's, in the table's `counts`."""
    sample: AuditSample
    """Its rows are the numbers of traces."""
    taught: np.ndarray
    tokens: np.ndarray
    parts: Mapping[str, np.ndarray]

    def is_drawn_from(self, table: TraceTable) -> bool:
        return bool(np.isin(table.column("fingerprint")[table.steps > 0], self.audit.frame).all())

    def _within(self, table: TraceTable) -> np.ndarray:
        return np.isin(self.sample.row, table.traces.numbers)

    def sample_in(self, table: TraceTable, part: str | None = None, tokens: bool = False) -> AuditSample:
        """Its steps in `table`, or in one `part` of those traces, with the table's rows."""
        rows = table.traces.numbers.searchsorted(self.sample.row)
        sample = self.sample._replace(row=rows, size=self.tokens if tokens else self.sample.size)
        return sample.where(self._within(table) & (True if part is None else self.parts[part]))

    def suffices(self, table: TraceTable, steps: float, part: str | None = None) -> bool:
        """Whether it can correct `table`, or one `part` of it, in which there are so many `steps`."""
        inside = self._within(table) & (True if part is None else self.parts[part])
        return bool((inside & ~self.taught).sum() >= LEAST_AUDITED or inside.sum() == steps)

    def flagged(self, table: TraceTable) -> np.ndarray:
        """[traces]: how many steps the classifier gives the move or the mark."""
        return table.counts[:, [self.column]].toarray()[:, 0].astype(float)

    def correction(self, table: TraceTable) -> auditing.Correction:
        return auditing.correction(self.flagged(table), table.steps, self.sample_in(table))

    def result(self, group: str, table: TraceTable) -> AuditResult:
        sample, taught = self.sample_in(table), self.taught[self._within(table)]
        flagged = self.flagged(table).sum() - sample.flagged[taught].sum()
        scores = auditing.accuracy_of(flagged, table.steps.sum() - taught.sum(), sample.where(~taught))
        name = str(table.events.kinds[self.column].label)
        return AuditResult(group, name, self.audit.labeller, int((~taught).sum()), *scores)


def _located(
    table: TraceTable, name: str, audit: Audit, thinking_only: bool, parts: Parts | None
) -> LocatedAudit:
    """Read the traces that have an audited step. Of several with the same text, the first stands for all."""
    events, wanted = replace(table.events, features=0), {(s.trace, s.step): s for s in audit.steps}
    place = (events.moves + events.marks).index(name)
    fingerprints, firsts = np.unique(table.column("fingerprint").astype(np.int64), return_index=True)
    audited = firsts[np.isin(fingerprints, [trace for trace, _ in wanted])]
    traces = table.traces.where(np.isin(np.arange(len(table.steps)), audited))

    steps, found, in_parts = [], [], dict[str, list[bool]]()
    columns = ("step", "token_ids", *(parts.columns if parts else ()))
    for batch in events.batches(traces, columns, thinking_only, "Reading the audit"):
        keys = list(
            zip(batch.fingerprints[batch.trace].tolist(), batch.rows["step"].to_pylist(), strict=True)
        )
        rows = [row for row, key in enumerate(keys) if key in wanted and batch.counted[row]]
        steps += [wanted[keys[row]] for row in rows]
        tokens = pc.list_value_length(batch.rows["token_ids"]).fill_null(0)
        found.append(np.stack([batch.rows["trace"], events.named(batch.rows)[:, place], tokens])[:, rows])
        for part, inside in (parts.of(batch, events) if parts else {}).items():
            in_parts.setdefault(part, []).extend(inside[rows])
    numbers, flagged, tokens = np.hstack([np.zeros((3, 0), int), *found])
    labels, taught = np.array([s.label for s in steps], bool), np.array([s.taught for s in steps], bool)
    inclusion = np.array([step.inclusion for step in steps])
    sample = AuditSample(numbers, flagged == 1, labels, inclusion, np.ones(len(steps)))
    by_part = {part: np.array(inside, bool) for part, inside in in_parts.items()}
    return LocatedAudit(audit, table.events.features + place, sample, taught, tokens, by_part)


class Audits:
    """The audits of the marks that the store of `table` is read with."""

    def __init__(self, table: TraceTable, thinking_only: bool = False, parts: Parts | None = None) -> None:
        events = table.events
        self._by_name = {
            name: [_located(table, name, audit, thinking_only, parts) for audit in reversed(mark.audits)]
            for name, mark in marks_of(events.store).items()
            if mark.draws and name in events.moves + events.marks
        }

    def correcting(self, table: TraceTable) -> dict[str, LocatedAudit]:
        """For each move or mark that has one, the latest audit that can correct these of the traces."""
        steps = table.steps.sum()
        return {
            name: usable[0]
            for name, audits in self._by_name.items()
            if (usable := [one for one in audits if one.is_drawn_from(table) and one.suffices(table, steps)])
            and steps
        }

    def obstacles(self, group: str, table: TraceTable) -> Iterator[tuple[str, str, str]]:
        """For each audited name that cannot be corrected in these traces: it, the cause, and `group`."""
        for name in sorted(self._by_name.keys() - self.correcting(table).keys()):
            if any(audit.is_drawn_from(table) for audit in self._by_name[name]):
                yield name, f"its audit has fewer than {LEAST_AUDITED} labels there", group
            else:
                yield name, "its audit was not drawn from all those traces", group


class PairedAudits:
    """The audits of two sets of traces. A move or a mark is corrected in both sets, or in neither."""

    def __init__(self, groups: Sequence[str], tables: Sequence[TraceTable], thinking_only: bool) -> None:
        self._groups, self._tables = groups, tables
        self._audits = [Audits(table, thinking_only) for table in tables]
        a, b = map(Audits.correcting, self._audits, tables)
        self._pairs = {name: (a[name], b[name]) for name in a if name in b}

    def corrected(self, counts: Counts) -> Counts:
        """`counts` must have the traces of the first table, and then those of the second."""
        events, margins = counts.events, {}
        for pair in self._pairs.values():
            column, (a, b) = pair[0].column, map(LocatedAudit.correction, pair, self._tables)
            corrected = sparse.csc_array(np.concatenate([a.events, b.events])[:, None], dtype=events.dtype)
            events = sparse.hstack([events[:, :column], corrected, events[:, column + 1 :]], "csc")
            margins[column] = a.margins_against(b)
        return replace(counts, events=events, margins=margins)

    def noted(self, row: Difference) -> Difference:
        """The row of a move or a mark, with the classifier's own rates if it is corrected."""
        if (pair := self._pairs.get(str(row.label))) is None:
            return row
        a, b = (float(pair[0].flagged(table).sum() / table.steps.sum()) for table in self._tables)
        return replace(row, uncorrected=(a, b))

    def results(self) -> tuple[AuditResult, ...]:
        of_pairs = (map(LocatedAudit.result, two, self._groups, self._tables) for two in self._pairs.values())
        return tuple(chain.from_iterable(of_pairs))

    def notes(self) -> Iterator[str]:
        if self._tables[0].events.moves:
            obstacles = map(Audits.obstacles, self._audits, self._groups, self._tables)
            yield from audit_notes(self._pairs, chain.from_iterable(obstacles))


def audit_notes(corrected: Iterable[str], obstacles: Iterable[tuple[str, str, str]]) -> Iterator[str]:
    """Which rates are corrected, and why others are not."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, cause, group in obstacles:
        groups.setdefault((name, cause), []).append(group)
    if names := ", ".join(dict.fromkeys(corrected)):
        yield (
            f"Corrected for the classifier's mistakes by an audit, with intervals that include them: "
            f"{names}. The rates of the other moves and marks are not corrected."
        )
    else:
        yield (
            "The rates of moves and marks are not corrected for the classifier's mistakes, and their "
            "intervals do not include those. An audit with `ssae teach` corrects them."
        )
    for (name, cause), where in groups.items():
        yield f"{name} is not corrected in {_listed(where)}: {cause}. Draw an audit from those traces."


def _listed(groups: Sequence[str], most: int = 4) -> str:
    more = f" and {len(groups) - most} more" if len(groups) > most else ""
    return ", ".join(f"“{group}”" for group in groups[:most]) + more


def unfamiliar_notes(tables: Mapping[str, TraceTable]) -> Iterator[str]:
    """A warning, if many steps of one of these sets of traces are unfamiliar."""
    counts = {name: (table.column("unfamiliar").sum(), table.steps.sum()) for name, table in tables.items()}
    shares = {name: strange / (strange + rest) for name, (strange, rest) in counts.items() if strange}
    if many := [name for name in sorted(shares, key=shares.__getitem__) if shares[name] > _MANY_UNFAMILIAR]:
        strange, rest = counts[worst := many.pop()]
        where = f" of “{worst}”" if len(tables) > 1 else ""
        others = f" So are more than {_MANY_UNFAMILIAR:.0%} in {_listed(many)}." if many else ""
        outcome = "" if rest else ", so nothing is left to count"
        yield (
            f"{strange:,.0f} of the {strange + rest:,.0f} steps{where} ({shares[worst]:.0%}) are unfamiliar: "
            f"unlike what the model learned from, such as another language or a tool's output.{others} "
            f"They have no move and no marks, and are left out of the rates{outcome}."
        )
