"""Which moves, marks and features go with a flip of the answer.

The steps between two cuts are a stretch. Stretches over which the answer flips are set against those over
which it holds. Those after a trace's last flip are left out, or whatever comes late in thinking would seem to
keep an answer as it is.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ssae import resampling
from ssae.resampling import Estimate
from ssae.steering.settling.settling import FlipEvent, SettledTrace
from ssae.store.events import Events
from ssae.store.explanations.checked_labels import CheckedLabels
from ssae.store.explanations.record import Explanation
from ssae.store.selection import Selection

FDR = 0.05
_LEAST_TRACES = 3
"""A feature that fewer traces have is not tested."""


def _sides(trace: SettledTrace, steps: np.ndarray) -> np.ndarray:
    """[steps, 2]: whether each step is in a stretch that flips, and in one that holds before a later flip."""
    ends = np.array([cut.step for cut in trace.cuts])
    flips = np.isin(ends.take(ends.searchsorted(steps), mode="clip"), trace.flips)
    return np.column_stack([flips, ~flips]) & (steps <= max(trace.flips))[:, None]


def flip_events(
    traces: Selection, settled: Mapping[int, SettledTrace], explanation: Explanation | None
) -> tuple[FlipEvent, ...]:
    """`settled` has what was found in some of `traces`, by their numbers. The largest rises come first."""
    flipping = traces.where(np.isin(traces.numbers, [n for n, trace in settled.items() if trace.flips]))
    if len(set(flipping.keys)) < 2:
        return ()
    events, counts, steps = Events.of(traces.store).as_named_by(explanation), [], []
    for batch in events.batches(flipping, ["step"], False, "Counting"):
        numbers, has = batch.rows["trace"].to_numpy(), events.strengths(batch.rows).sign()
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero((numbers == number) & batch.counted)
            sides = _sides(settled[number], batch.rows["step"].to_numpy()[rows])
            counts.append(sparse.csr_array(sides.T.astype(np.float32)) @ has[rows])
            steps += sides.sum(0).tolist()
    table, at_flip = sparse.vstack(counts, "csr"), np.arange(len(steps)) % 2 == 0
    if not (any(steps[::2]) and any(steps[1::2])):
        return ()
    is_named = np.array([kind.feature is None for kind in events.kinds])
    tested = np.flatnonzero(is_named | ((table[::2] + table[1::2]).sign().sum(0) >= _LEAST_TRACES))
    found = resampling.rate_differences(
        flipping.keys.repeat(2), table[:, tested], np.array(steps, float), at_flip, ~at_flip
    )
    q, differences = resampling.family_q_values(found.p, is_named[tested]), found.first - found.second
    labels, kinds, rows_found = CheckedLabels.on(explanation, flipping), events.kinds, []
    for at in np.argsort(-differences, kind="stable"):
        group, feature, label = kinds[tested[at]]
        if (feature is None or q[at] <= FDR) and np.isfinite(found.low[at]):
            figures = (found.first[at], found.second[at], differences[at], found.low[at], found.high[at])
            first, second, *difference = map(float, figures)
            label = label if feature is None else labels.label(feature)
            rows_found.append(
                FlipEvent(group, feature, label, first, second, Estimate(*difference), float(q[at]))
            )
    return tuple(rows_found)
