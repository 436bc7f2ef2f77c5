"""What the overview leads with: what was run, what differs by each field of the data, and trends.

The page looks at many comparisons at once, so false discoveries are controlled over all of them together. A
comparison that the user asked for stands alone, as in `compare`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from ssae import resampling
from ssae.analysis.compare import Comparison, compare_stored
from ssae.analysis.differences import Difference
from ssae.analysis.stats import statistics_of
from ssae.analysis.stats_tables import Statistics, Trend
from ssae.analysis.tallies import ALL_STEPS, PARTS, tally
from ssae.analysis.trends import LEAST_POINTS
from ssae.console import progress
from ssae.explorer.explorer_config import PageConfig
from ssae.explorer.results import Results
from ssae.explorer.text import shown_text
from ssae.store.sets import BUILT_IN_FIELDS, as_text, in_order, number_of, spelled_alike, stored_fields
from ssae.store.settled import SETTLED_STEP

_FDR = 0.05
_LEAST_RIGHT_AND_WRONG = 10
_LEAST_TRACES = 3
"""A value that fewer traces have is no group to compare."""
_MOST_VALUES, _MOST_POINTS, _MOST_VALUE_LETTERS = 12, 30, 60
"""A field with more values or numbers, or with longer values, holds ids, measurements or prose."""
_MOST_VALUES_IN_PAIRS = 3
_MOST_FIELDS, _MOST_COMPARISONS, _MOST_TRENDS = 8, 16, 2
"""Each comparison reads the store and tests each feature, and the report should take seconds."""
_NEAREST = 20
"""Of the features that do not differ, a comparison keeps so many with the lowest p."""
_EXAMPLE_LETTERS = 400
_WRITER_FIELDS = ("model", "model_name", "generator")
_MOST_WRITERS = 6
"""If too many models wrote the traces, so many of them, those with the most traces, are still compared."""

Values = Mapping[str, list[str | None]]
"""For each field, each trace's value."""


class _ByField(NamedTuple):
    by: str
    comparison: Comparison
    is_asked: bool = False

    @property
    def rows(self) -> tuple[Difference, ...]:
        return self.comparison.moves + self.comparison.differences


def _short_fields(results: Results) -> Values:
    """The fields that have few and short values. The data's own come first."""
    traces = len(results.traces.numbers)
    columns, seen = defaultdict[str, dict[int, str]](dict), defaultdict[str, set[str]](set)
    for row, fields in enumerate(stored_fields(results.store, "correct")):
        for name, value in fields.items():
            if (
                name != SETTLED_STEP
                and isinstance(value, str | int | float)
                and len(seen[name]) <= _MOST_POINTS
            ):
                columns[name][row] = as_text(value)
                seen[name].add(as_text(value))
    return {
        name: spelled_alike([columns[name].get(row) for row in range(traces)])
        for name in sorted(seen, key=lambda name: name in BUILT_IN_FIELDS)
        if len(seen[name]) <= _MOST_POINTS and max(map(len, seen[name])) <= _MOST_VALUE_LETTERS
    }


def _groups(values: Sequence[str | None]) -> list[str]:
    """The values that enough traces have."""
    counts = Counter(value for value in values if value is not None)
    groups = in_order(value for value, traces in counts.items() if traces >= _LEAST_TRACES)
    return groups[::-1] if groups == ["false", "true"] else groups


def _is_axis(values: Sequence[str | None]) -> bool:
    is_numeric = all(value is None or number_of(value) is not None for value in set(values))
    return is_numeric and len(_groups(values)) >= LEAST_POINTS


def _offered(fields: Values) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Fields with few values come first, so that one with many does not crowd them out."""
    groups = {name: _groups(values) for name, values in fields.items()}
    for name in sorted(groups, key=lambda name: len(groups[name]) > 2):
        if len(groups[name]) <= _MOST_VALUES_IN_PAIRS:
            yield from ((name, pair) for pair in combinations(groups[name], 2))
        elif _is_axis(fields[name]):
            yield name, (groups[name][0], groups[name][-1])
        elif len(set(fields[name])) <= _MOST_VALUES:
            yield from ((name, (group,)) for group in groups[name])
        elif name in _WRITER_FIELDS:
            largest = sorted(groups[name], key=fields[name].count, reverse=True)[:_MOST_WRITERS]
            yield from ((name, (group,)) for group in largest)


def _comparisons(results: Results, config: PageConfig, fields: Values) -> list[_ByField]:
    """`--by` comes first. Without it or moves, right and wrong traces are compared if both are many."""
    verdicts = Counter(results.traces.correct)
    has_verdicts = min(verdicts[True], verdicts[False]) >= _LEAST_RIGHT_AND_WRONG
    by = config.by or ("correct" if has_verdicts and not results.legend else None)
    found = (
        [_ByField(by, compare_stored(results.traces, by, config.groups, results.shown_labels), True)]
        if by
        else []
    )
    if not results.legend:
        return found

    done = [(by, {asked.a.name, asked.b.name} - {"the rest"}) for by, asked, _ in found]
    offered = ((name, groups) for name, groups in _offered(fields) if (name, set(groups)) not in done)
    others = list(islice(offered, _MOST_COMPARISONS))
    names = list(dict.fromkeys(name for name, _ in done + others))[:_MOST_FIELDS]
    others = [(name, groups) for name, groups in others if name in names]
    with progress("Comparing", len(others)) as advance:
        for name, groups in others:
            found.append(_ByField(name, compare_stored(results.traces, name, groups, results.shown_labels)))
            advance(1)
    return found


def _pooled(
    comparisons: Sequence[_ByField], statistics: Sequence[Statistics]
) -> tuple[list[_ByField], list[Statistics]]:
    """The same, with each q raised to what it is among all their tests. So discoveries can only be lost."""
    rows = [row for each in comparisons for row in each.rows]
    tests = [(row.p, "move" if row.feature is None else row.group) for row in rows]
    tests += [(trend.p, "trend") for each in statistics for trend in each.trends]
    if not tests:
        return list(comparisons), list(statistics)
    p_values, families = np.array([p for p, _ in tests]), np.array([str(family) for _, family in tests])
    pooled = iter(resampling.family_q_values(p_values, families).tolist())

    def with_q(row: Difference, is_asked: bool) -> Difference:
        q = max(row.q, next(pooled))
        return row if is_asked else replace(row, q=q, significant=row.significant and q <= _FDR)

    controlled = []
    for by, found, is_asked in comparisons:
        moves = tuple(with_q(row, is_asked) for row in found.moves)
        features = tuple(with_q(row, is_asked) for row in found.differences)
        discoveries = sum(row.significant for row in features)
        found = replace(found, moves=moves, differences=features, discoveries=discoveries)
        controlled.append(_ByField(by, found, is_asked))

    def trend_with_q(trend: Trend) -> Trend:
        q = max(trend.q, next(pooled))
        return replace(trend, q=q, change=trend.change if q <= _FDR else None)

    return controlled, [replace(each, trends=tuple(map(trend_with_q, each.trends))) for each in statistics]


def _row(row: Difference) -> dict[str, Any]:
    examples = {
        side: [vars(step) | shown_text(step.text, _EXAMPLE_LETTERS) for step in getattr(row, side)]
        for side in ("examples_a", "examples_b")
    }
    return vars(row) | examples


def _shown(found: _ByField, behaviours: range) -> dict[str, Any]:
    """Unless it was asked for, it keeps of the features only discoveries, near misses and behaviours."""
    features = found.comparison.differences
    misses = sorted((row for row in features if not row.significant), key=lambda row: row.p)
    dropped = set() if found.is_asked else {row.feature for row in misses[_NEAREST:]} - set(behaviours)
    return vars(found.comparison) | {
        "by": found.by,
        "asked": found.is_asked,
        "tested": len(features),
        "moves": list(map(_row, found.comparison.moves)),
        "differences": [_row(row) for row in features if row.feature not in dropped],
    }


def _census(results: Results, fields: Values) -> dict[str, Any]:
    """How many traces there are, in all and of each model that wrote some."""
    writer = next((name for name in _WRITER_FIELDS if name in fields), None)

    def counted(name: str | None, chosen: np.ndarray) -> dict[str, Any]:
        traces = results.traces.where(chosen)
        verdicts = Counter(traces.correct.tolist())
        return {
            "name": name,
            "traces": len(traces.numbers),
            "questions": len(set(traces.keys)),
            "steps": int(traces.lengths.sum()),
            "right": verdicts[True],
            "wrong": verdicts[False],
            "cut_off": int(traces.cut_off.sum()),
        }

    names = np.array(fields[writer] if writer else [], object)
    writers = [*in_order(name for name in names if name is not None), *{None}.intersection(names)]
    return {
        "all": counted(None, np.ones(len(results.traces.numbers), bool)),
        "writers": [counted(name, names == name) for name in writers],
    }


def findings(results: Results, config: PageConfig) -> dict[str, Any]:
    """The comparison that was asked for comes first, and then those with the most discoveries."""
    fields = _short_fields(results)
    comparisons, statistics = _comparisons(results, config, fields), []
    if results.legend:
        axes = [name for name, values in fields.items() if _is_axis(values)][:_MOST_TRENDS]
        names = dict.fromkeys([*(found.by for found in comparisons if found.by in fields), *axes])
        tallies = tally(results.traces)
        statistics = [statistics_of(tallies, name, (ALL_STEPS, *PARTS)) for name in (None, *names)]
    comparisons, statistics = _pooled(comparisons, statistics)
    comparisons.sort(key=lambda found: (not found.is_asked, -sum(row.significant for row in found.rows)))
    return {
        "census": _census(results, fields),
        "comparisons": [_shown(found, results.behaviours) for found in comparisons],
        "tests": sum(len(found.rows) for found in comparisons) + sum(len(each.trends) for each in statistics),
        "statistics": statistics or None,
    }
