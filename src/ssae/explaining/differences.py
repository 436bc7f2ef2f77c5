"""Which kinds of event are more frequent in one set of traces than in another, beyond chance."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ssae import resampling
from ssae.explaining.results import LabelCheck

_LEAST_TRACES = 3
"""An event of fewer traces cannot be a discovery, and testing it would only cost the others their power."""


@dataclass(frozen=True)
class Difference:
    """How often one feature is active in each of two sets of traces."""

    feature: int
    label: str | None
    rate_a: float
    """The share of the first set's steps in which it is active."""
    rate_b: float
    difference: float
    """`rate_a` less `rate_b`."""
    interval: tuple[float, float] | None
    """The 95% interval of the difference, from resampling questions. None if a set has one question."""
    effect_size: float
    """Cohen's h."""
    p: float
    q: float
    """The lowest false discovery rate at which it is a discovery."""
    significant: bool
    label_check: LabelCheck | None = None
    """If the label was found on other traces, how it fares in the set where the feature is more frequent.
    Where it fails, `label` is None."""

    @property
    def shown_label(self) -> str | None:
        """The label with how well it fits here, or in place of one that fails, the words that do fit."""
        if (check := self.label_check) is None:
            return self.label
        if check.holds:
            return f"{self.label} (fits {check.step_share:.0%} of its steps)"
        return f"(label fails here; goes with {', '.join(f'“{word}”' for word in check.words) or 'no word'})"


@dataclass(frozen=True)
class Counts:
    """The traces of both sets, a row each."""

    events: sparse.csr_array
    """[traces, kinds]: how many steps have each kind of event, such as a feature being active."""
    steps: np.ndarray
    questions: np.ndarray
    in_a: np.ndarray


def differences(counts: Counts, fdr: float) -> list[Difference]:
    """Test each column of `counts.events`. The discoveries come first, by effect size; none has a label."""
    tested = np.flatnonzero(np.diff(counts.events.tocsc().indptr) >= _LEAST_TRACES)
    if not len(tested):
        return []
    rates, in_a, questions = (
        resampling.rates(counts.events[:, tested], counts.steps),
        counts.in_a,
        counts.questions,
    )
    random = np.random.default_rng(0)
    p = resampling.permutation_p_values(questions, in_a, lambda drawn: rates(drawn) - rates(~drawn), random)
    q = resampling.q_values(p)
    draws = resampling.bootstrap(questions, lambda times: rates(times * in_a) - rates(times * ~in_a), random)
    has_interval = len(set(questions[in_a])) > 1 and len(set(questions[~in_a])) > 1
    # Whole counts are summed before they are divided, so that no rate passes 1 by rounding.
    rates_a, rates_b = (
        side.astype(float) @ counts.events / counts.steps[side].sum() for side in (in_a, ~in_a)
    )
    effects = 2 * (np.arcsin(np.sqrt(rates_a)) - np.arcsin(np.sqrt(rates_b)))

    def difference(at: int, column: int) -> Difference:
        gap = resampling.estimate(draws[:, at])
        return Difference(
            feature=column,
            label=None,
            rate_a=float(rates_a[column]),
            rate_b=float(rates_b[column]),
            difference=float(rates_a[column] - rates_b[column]),
            interval=(gap.low, gap.high) if has_interval else None,
            effect_size=float(effects[column]),
            p=float(p[at]),
            q=float(q[at]),
            significant=bool(q[at] <= fdr),
        )

    found = [difference(at, column) for at, column in enumerate(tested.tolist())]
    return sorted(found, key=lambda row: (0 if row.significant else row.p, -abs(row.effect_size)))
