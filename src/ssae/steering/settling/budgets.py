"""Accuracy against the tokens of thinking, and how much thinking comes after the answer has settled."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache

import numpy as np

from ssae import resampling
from ssae.resampling import Estimate
from ssae.steering.settling.settling import Budget, SettledTrace
from ssae.traces import same_answer

_LIMITS = 24


def budgets(traces: Sequence[SettledTrace], questions: np.ndarray) -> tuple[Budget, ...]:
    """From no thinking to all of it. The limits are quantiles of the cuts, so each adds about as many."""
    is_same = cache(lambda first, second: first == second or same_answer(first, second))
    has_gold = np.array([trace.gold is not None for trace in traces])
    lengths = [cut.tokens for trace in traces for cut in trace.cuts]
    found = []
    for limit in np.unique(np.quantile(lengths, np.linspace(0, 1, _LIMITS), method="nearest")).tolist():
        cuts = [one.cuts[bisect_right(one.cuts, limit, key=lambda cut: cut.tokens) - 1] for one in traces]
        right, same = np.array(
            [
                (is_same(trace.gold, cut.answer), is_same(trace.cuts[-1].answer, cut.answer))
                for trace, cut in zip(traces, cuts, strict=True)
            ]
        ).T
        accuracy, agreement = (
            resampling.estimate(resampling.jackknife(questions, resampling.share(hits, among)))
            if among.any()
            else None
            for hits, among in ((right, has_gold), (same, np.ones(len(traces), bool)))
        )
        assert agreement is not None
        found.append(Budget(limit, float(np.mean([cut.tokens for cut in cuts])), accuracy, agreement))
    return tuple(found)


def share_after_settling(traces: Sequence[SettledTrace], questions: np.ndarray) -> Estimate | None:
    tokens = np.array([0 if trace.settled_step is None else trace.tokens for trace in traces])
    after = tokens - np.array([trace.settled_tokens or 0 for trace in traces])
    if not tokens.any():
        return None
    return resampling.estimate(resampling.jackknife(questions, resampling.rate(after, tokens)))
