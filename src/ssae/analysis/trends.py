"""How rates change along a numeric field, such as the checkpoint of a training run.

Each rate gets two tests, as differences between weighted sets of traces: late against early, and the middle
against the ends. The weights go by the order of the field's values, so their spacing does not matter, and
each value counts alike however long its traces are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssae import resampling
from ssae.analysis.stats_tables import Change, CurvePoint, Trend
from ssae.analysis.tallies import total
from ssae.analysis.trace_table import TraceTable

LEAST_POINTS = 3
FDR = 0.05


class _Measure(NamedTuple):
    """A ratio of two sums, with each trace's part of them."""

    kind: str
    name: str
    over: np.ndarray
    under: np.ndarray

    @property
    def is_share(self) -> bool:
        return self.kind != "length"

    def weighted(self, question: np.ndarray, weights: np.ndarray) -> resampling.Jackknifed:
        over, under = (np.bincount(question, weights * part) for part in (self.over, self.under))
        return resampling.ratio(over, under, self.is_share)


def _measures(table: TraceTable) -> Iterator[_Measure]:
    events, verdicts = table.events, table.traces.correct
    counts, steps = table.sums["thinking", "steps"].toarray(), total(table, ("thinking", "steps"))
    for kind, count in zip(events.kinds, counts.T, strict=True):
        yield _Measure(str(kind.group), str(kind.label), count, steps)
    judged, all_traces = np.array([verdict is not None for verdict in verdicts], float), np.ones(len(steps))
    yield _Measure("outcome", "right", verdicts.astype(bool).astype(float), judged)
    yield _Measure("outcome", "cut off", table.traces.cut_off.astype(float), all_traces)
    yield _Measure("outcome", "looping", table.column("loops"), all_traces)
    tokens = table.column(("thinking", "all tokens"))
    yield _Measure("length", "tokens of thinking", tokens, table.column("finished"))


def _p_value(measure: _Measure, question: np.ndarray, weights: np.ndarray) -> float:
    """Test the traces of positive `weights` against those of negative ones."""
    first, second = weights.clip(min=0), (-weights).clip(min=0)
    if not measure.is_share:
        return resampling.p_value(measure.weighted(question, first) - measure.weighted(question, second))
    events = sparse.csr_array(measure.over[:, None])
    return float(resampling.rate_differences(question, events, measure.under, first, second).p[0])


def _tested(
    measure: _Measure, question: np.ndarray, point: np.ndarray, values: np.ndarray
) -> tuple[float, Change]:
    """The p-value of any change, and its shape. `point` is each trace's place in `values`, or else -1."""
    line = np.arange(len(values)) - (len(values) - 1) / 2
    arch = np.square(line).mean() - np.square(line)
    is_on = point >= 0
    sizes = np.bincount(point[is_on], measure.under[is_on])
    # Doubled, since either test may show a change.
    p_line, p_arch = (
        min(2 * _p_value(measure, question, is_on * (contrast / sizes)[point]), 1.0)
        for contrast in (line, arch)
    )
    peaks, ends = arch @ values > 0, values[[0, -1]]
    turn = values.max() - ends.max() if peaks else ends.min() - values.min()
    # A curve that only levels off is arched too, but it does not turn back.
    turns_back = p_arch <= FDR and turn > abs(ends[1] - ends[0]) / 2
    shape: Change = "rises" if line @ values > 0 else "falls"
    if turns_back or p_line > max(FDR, p_arch):
        shape = "is higher in the middle" if peaks else "is lower in the middle"
    return min(p_line, p_arch), shape


def trends_of(
    table: TraceTable, along: np.ndarray, series: Mapping[str, np.ndarray]
) -> tuple[tuple[CurvePoint, ...], tuple[Trend, ...]]:
    """The curve of each measure in each series, and whether it changes.

    Args:
        table: What `tally` gives.
        along: [traces]: the field's value, or NaN.
        series: For each curve's name, which traces it has.
    """
    question = np.unique(table.traces.keys, return_inverse=True)[1]
    points, trends = [], []
    for measure in _measures(table):
        for name, chosen in series.items():
            counted = chosen & (measure.under > 0) & ~np.isnan(along)
            places = np.unique(along[counted])
            found = [
                resampling.estimate(measure.weighted(question, counted & (along == at))) for at in places
            ]
            about = (name, measure.kind, measure.name)
            points += [
                CurvePoint(*about, at, value) for at, value in zip(places.tolist(), found, strict=True)
            ]
            if len(places) >= LEAST_POINTS and measure.over[counted].any():
                point = np.where(counted, places.searchsorted(along), -1)
                p, shape = _tested(measure, question, point, np.array([each.value for each in found]))
                trends.append(Trend(*about, found[0], found[-1], shape, p, q=1))
    q_values = resampling.q_values(np.array([trend.p for trend in trends])).tolist() if trends else []
    return tuple(points), tuple(
        replace(trend, q=q, change=trend.change if q <= FDR else None)
        for trend, q in zip(trends, q_values, strict=True)
    )
