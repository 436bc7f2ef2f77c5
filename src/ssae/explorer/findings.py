"""What the overview leads with: the statistics of moves, and comparisons by each field of the data."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import combinations, islice
from typing import Any

from ssae.analysis.compare import compare_stored
from ssae.analysis.stats import statistics_of
from ssae.analysis.tallies import tally
from ssae.console import progress
from ssae.explorer.explorer_config import PageConfig
from ssae.explorer.results import Results
from ssae.explorer.text import rich
from ssae.store.sets import BUILT_IN_FIELDS, as_text, in_order, spelled_alike, stored_fields

_LEAST_RIGHT_AND_WRONG = 10
_LEAST_TRACES = 3
"""A value that fewer traces have is no group to compare."""
_MOST_VALUES, _MOST_VALUE_LETTERS = 12, 60
"""A field with more values, or longer ones, holds ids, measurements or prose."""
_MOST_VALUES_IN_PAIRS = 3
_MOST_FIELDS, _MOST_COMPARISONS = 8, 16
"""Each comparison reads the store and tests each feature, and the report should take seconds."""
_EXAMPLE_LETTERS = 400


def groupings(results: Results) -> dict[str, list[str]]:
    """The fields that divide the traces into a few groups, with those groups. The data's own come first."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for fields in stored_fields(results.store, "correct"):
        for name, value in fields.items():
            if isinstance(value, str | int | float) and len(seen[name]) <= _MOST_VALUES:
                seen[name][as_text(value)] += 1
    for name, values in seen.items():
        seen[name] = Counter(map(str, spelled_alike(list(values.elements()))))
    found = {
        name: in_order(value for value, traces in values.items() if traces >= _LEAST_TRACES)
        for name, values in seen.items()
        if len(values) <= _MOST_VALUES and max(map(len, values)) <= _MOST_VALUE_LETTERS
    }
    names = sorted((name for name in found if len(found[name]) > 1), key=lambda name: name in BUILT_IN_FIELDS)
    return {name: found[name][:: -1 if found[name] == ["false", "true"] else 1] for name in names}


def _offered(fields: Mapping[str, list[str]]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Fields with few values come first, so that one with many does not crowd them out."""
    for name, values in sorted(fields.items(), key=lambda field: len(field[1]) > 2):
        size = 2 if len(values) <= _MOST_VALUES_IN_PAIRS else 1
        yield from ((name, groups) for groups in combinations(values, size))


def _comparison(results: Results, by: str, groups: tuple[str, ...] | None, is_whole: bool) -> dict[str, Any]:
    """Unless it `is_whole`, it keeps only behaviours and discoveries, under the labels of the whole store."""
    found = asdict(compare_stored(results.traces, by, groups, results.explanation if is_whole else None))
    if not is_whole:
        found["tested"] = len(found["differences"])
        found["differences"] = [
            row | {"label": results.explanation[row["feature"]].as_shown().label}
            for row in found["differences"]
            if row["significant"] or row["feature"] in results.behaviours
        ]
    for row in (*found["moves"], *found["differences"]):
        for example in (*row["examples_a"], *row["examples_b"]):
            example["text"] = rich(example["text"], _EXAMPLE_LETTERS)
    return found | {"by": by}


def findings(results: Results, config: PageConfig) -> dict[str, Any]:
    """`--by` comes first. Without it or moves, right and wrong traces are compared if both are many."""
    verdicts = Counter(results.traces.correct)
    has_verdicts = min(verdicts[True], verdicts[False]) >= _LEAST_RIGHT_AND_WRONG
    by = config.by or ("correct" if has_verdicts and not results.legend else None)
    comparisons = [_comparison(results, by, config.groups, is_whole=True)] if by else []
    if not results.legend:
        return {"comparisons": comparisons, "statistics": None}

    fields = groupings(results)
    done = [(found["by"], {found["a"]["name"], found["b"]["name"]} - {"the rest"}) for found in comparisons]
    offered = ((name, groups) for name, groups in _offered(fields) if (name, set(groups)) not in done)
    others = list(islice(offered, _MOST_COMPARISONS))
    with progress("Comparing", len(others)) as advance:
        for name, groups in others:
            comparisons.append(_comparison(results, name, groups, is_whole=False))
            advance(1)
    names = list(dict.fromkeys(found["by"] for found in comparisons))[:_MOST_FIELDS]
    tallies = tally(results.traces)
    statistics = [asdict(statistics_of(tallies, name)) for name in (None, *names) if name in (None, *fields)]
    comparisons = [found for found in comparisons if found["by"] in names]
    return {"comparisons": comparisons, "statistics": statistics}
