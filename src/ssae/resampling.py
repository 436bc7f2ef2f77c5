"""Intervals, tests and false-discovery control.

Steps and traces of one question are not independent, so the question is the unit of evidence. A row is
whatever the caller counts: a step, a trace or a question.

Everything here rests on the jackknife: a figure is computed again without each question in turn. That gives
each question's influence on it, and a variance that stays honest when one question outweighs the others,
where that of a bootstrap collapses. Nothing is drawn at random, and a p-value can be as small as a correction
for thousands of tests needs.

No method can know of a kind of question that the data lacks. If a few questions hold most of a set's events
and a handful of questions meet none of them, the set's interval is too narrow.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse, special

LEVEL = 0.05
"""How often an interval may miss."""
_MOST_BLOCKS = 250
"""More questions than this are left out in so many blocks."""
_MOST_CELLS_AT_ONCE = 2**18
"""The size of an array that has a row for each row or question, which keeps it within 2 MB."""
_ROUNDING = 1e-10
"""An influence that is smaller than this share of its figure is a rounding error."""
_BORROWED_QUESTIONS = 3
"""In judging how a set's events cluster, the other set counts as so many of its questions."""

Name = TypeVar("Name")


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval. A figure without bounds that rests on one question has no width."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Metric:
    """A figure that can be computed on any weighting of some rows."""

    of: Callable[[np.ndarray], np.ndarray]
    """Takes how often each row counts, [weightings, rows], and gives the figures, [weightings]."""
    rows: np.ndarray
    """[rows]: whether the figure rests on each."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    is_share: bool = False

    def then(self, function: Callable[[np.ndarray], np.ndarray], bounds: tuple[float, float]) -> "Metric":
        """A function of this metric, such as its root."""
        return Metric(lambda counts: function(self.of(counts)), self.rows, bounds)


@dataclass(frozen=True)
class Jackknifed:
    """A figure, and how much it hangs on each question. Those of the same questions can be subtracted."""

    value: float
    """NaN if no row counts."""
    influence: np.ndarray
    """[questions]. The sum of the squares is the variance. NaN for a question that it cannot do without."""
    questions: int
    """How many questions it rests on."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    is_share: bool = False

    def __sub__(self, other: "Jackknifed") -> "Jackknifed":
        """The paired difference."""
        bounds = (self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0])
        return Jackknifed(
            self.value - other.value,
            self.influence - other.influence,
            min(self.questions, other.questions),
            (0, 0) if other is self else bounds,
        )

    def __rmul__(self, factor: float) -> "Jackknifed":
        """The figure in other units, such as percent."""
        low, high = sorted(factor * bound for bound in self.bounds)
        return replace(self, value=factor * self.value, influence=factor * self.influence, bounds=(low, high))


# Metrics.


def share(values: np.ndarray, among: np.ndarray | None = None) -> Metric:
    """As `mean`, for values that cannot leave the range from 0 to 1."""
    return replace(mean(values.astype(float), among), bounds=(0, 1), is_share=True)


def mean(values: np.ndarray, among: np.ndarray | None = None) -> Metric:
    """The mean of `values` over all rows, or over those where `among` is true."""
    if values.dtype == bool:
        return share(values, among)
    counted = np.ones(len(values)) if among is None else among.astype(float)
    lowest = 0 if (values >= 0).all() else -np.inf
    return Metric(
        lambda counts: counts @ (values * counted) / (counts @ counted), counted > 0, (lowest, np.inf)
    )


def rate(events: np.ndarray, steps: np.ndarray) -> Metric:
    """The share of steps that have an event, from each row's count of both."""
    return Metric(lambda counts: counts @ events / (counts @ steps), steps > 0, (0, 1), is_share=True)


def of_classes(of: Callable[[np.ndarray], np.ndarray], truth: np.ndarray) -> Metric:
    """A score from 0 to 1 that needs both classes of `truth`, and so is as certain as the rarer allows."""
    classes, sizes = np.unique(truth, return_counts=True)
    rows = truth == classes[sizes.argmin()] if len(classes) == 2 else np.ones(len(truth), bool)
    return Metric(of, rows, (0, 1), is_share=True)


def balanced_accuracy(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """The mean over classes of the share of their rows that are predicted rightly."""
    classes = (truth[:, None] == np.unique(truth)).astype(float)
    hits = classes * (truth == predicted)[:, None]

    def of(counts: np.ndarray) -> np.ndarray:
        recalls = counts @ hits / (counts @ classes)
        return np.nansum(recalls, 1) / np.isfinite(recalls).sum(1)

    return of_classes(of, truth)


def auroc(truth: np.ndarray, scores: np.ndarray) -> Metric:
    """How often a row whose truth is 1 scores above one whose truth is 0. Equal scores count half."""
    order = np.argsort(scores, kind="stable")
    tie_starts = np.unique(scores[order], return_index=True)[1]
    is_positive = truth[order] == 1

    def of(counts: np.ndarray) -> np.ndarray:
        counts = counts[:, order].astype(float)
        positives = np.add.reduceat(counts * is_positive, tie_starts, 1)
        negatives = np.add.reduceat(counts * ~is_positive, tie_starts, 1)
        negatives_below = negatives.cumsum(1) - negatives / 2
        return (positives * negatives_below).sum(1) / (positives.sum(1) * negatives.sum(1))

    return of_classes(of, truth)


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between the probabilities and the share of true labels, in ten bins of equal size."""
    bins = np.array_split(np.argsort(probabilities, kind="stable"), min(10, len(labels)))
    return float(np.mean([abs(probabilities[rows].mean() - labels[rows].mean()) for rows in bins]))


# One figure and its interval.


def _influence(value: Any, without: np.ndarray, units: int) -> np.ndarray:
    """From a figure and its values `without` each question, of which `units` take part."""
    change = value - without
    return np.where(np.abs(change) < _ROUNDING * np.abs(value), 0, change) * np.sqrt(1 - 1 / max(units, 1))


def jackknife(questions: np.ndarray, metric: Metric) -> Jackknifed:
    """Compute a metric on all rows, and without each of their `questions`, which are numbers or hashes."""
    question = np.unique(questions, return_inverse=True)[1]
    block = question % _MOST_BLOCKS
    left_out = np.arange(-1, block.max() + 1)  # No row is in block -1.
    at_once = max(_MOST_CELLS_AT_ONCE // len(block), 1)
    batches = np.split(left_out, range(at_once, len(left_out), at_once))
    with np.errstate(invalid="ignore", divide="ignore"):
        figures = np.concatenate([metric.of((block != batch[:, None]).astype(float)) for batch in batches])
    influence = _influence(figures[0], figures[1:], len(np.unique(block[metric.rows])))
    resting_on = len(np.unique(question[metric.rows]))
    return Jackknifed(float(figures[0]), influence, resting_on, metric.bounds, metric.is_share)


def jackknife_each(questions: np.ndarray, metrics: Mapping[Name, Metric]) -> dict[Name, Jackknifed]:
    """As `jackknife`, for metrics by any names."""
    return {name: jackknife(questions, metric) for name, metric in metrics.items()}


def ratio(over: np.ndarray, under: np.ndarray, is_share: bool = False) -> Jackknifed:
    """As `jackknife` but faster, for the ratio of two sums, from each question's part of them."""
    questions = int(np.count_nonzero(under))
    with np.errstate(invalid="ignore", divide="ignore"):
        value = over.sum() / under.sum()
        without = (over.sum() - over) / (under.sum() - under)
    influence = _influence(value, without, questions)
    return Jackknifed(float(value), influence, questions, (0, 1 if is_share else np.inf), is_share)


def _evidence(influence: np.ndarray) -> np.ndarray:
    """How many questions a variance rests on, in effect: 1 if one makes all of it, and 0 if it is 0."""
    squares = np.square(influence)
    return np.square(squares.sum(0)) / np.square(squares).sum(0).clip(min=1e-300)


def _freedom(influence: np.ndarray, most: Any) -> np.ndarray:
    """Satterthwaite's degrees of freedom for a variance, from how evenly the questions make it up."""
    evidence = _evidence(influence)
    unevenness = 1 / evidence.clip(min=1) - 1 / len(influence)
    return np.where(evidence > 0, np.minimum(2 / unevenness.clip(min=1e-12), most), most)


def _widening(freedom: Any) -> Any:
    """How much wider an interval is than if its variance were known."""
    return special.stdtrit(freedom, LEVEL / 2) / special.ndtri(LEVEL / 2)


def _share_interval(shares: Any, trials: Any) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval for shares of so many independent trials, which need not be whole."""
    hits, misses = shares * trials, (1 - shares) * trials
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, LEVEL / 2), 0)
    return low, np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - LEVEL / 2), 1)


def _interval(figure: Jackknifed) -> tuple[Any, Any]:
    value, influence, (lowest, highest) = figure.value, figure.influence, figure.bounds
    variance, is_bounded = np.square(influence).sum(), np.isfinite(highest - lowest)
    if figure.questions < 2 or not np.isfinite(variance):
        return figure.bounds if is_bounded else (value, value)
    if not variance:
        # All questions agree, but there may be this share of others, none of which was met.
        unseen = 1 - (LEVEL / 2) ** (1 / figure.questions)
        ends = [value + unseen * (bound - value) for bound in figure.bounds]
        return (ends[0], ends[1]) if is_bounded else (value, value)
    freedom = _freedom(influence, figure.questions - 1)
    if figure.is_share:
        # Korn and Graubard: as if from so many independent trials as would give this variance.
        width = highest - lowest
        part = (value - lowest) / width
        trials = part * (1 - part) * width**2 / variance
        # The variance is itself uncertain, but no question is worth less than one trial for that.
        trials = max(trials / _widening(freedom) ** 2, min(trials, figure.questions))
        low, high = _share_interval(part, trials)
        return lowest + width * low, lowest + width * high
    reach = -special.stdtrit(freedom, LEVEL / 2)
    # A skewed figure misses on its long side, which is lengthened by Cornish and Fisher's first term.
    skew = (influence**3).sum() / variance**1.5 * (2 * reach**2 + 1) / 6
    low, high = value + np.sqrt(variance) * np.array([min(skew, 0) - reach, max(skew, 0) + reach])
    if lowest == 0 < value:
        # A sample of amounts that misses their long tail also understates their variance.
        high = value + (high - value) * min(np.sqrt(high / value), 2)
    return max(low, lowest), min(high, highest)


def estimate(figure: Jackknifed) -> Estimate:
    """The figure with its 95% interval."""
    low, high = _interval(figure)
    return Estimate(figure.value, float(min(low, figure.value)), float(max(high, figure.value)))


def p_value(figure: Jackknifed) -> float:
    """The two-sided test of whether a figure, such as a difference, is 0."""
    error = np.sqrt(np.square(figure.influence).sum())
    if figure.questions < 2 or not np.isfinite(error) or not figure.value:
        return 1.0
    freedom = _freedom(figure.influence, figure.questions - 1)
    p = 2 * special.stdtr(freedom, -abs(figure.value) / error) if error else 0
    return max(float(p), _least_p(figure.questions))


def _least_p(questions: int) -> float:
    """The chance that so many questions all point one way, which no test can beat."""
    return 0.5 ** min(questions - 1, 1000)


def q_values(p_values: np.ndarray) -> np.ndarray:
    """The lowest false discovery rate at which each test is a discovery, by Benjamini and Hochberg."""
    from scipy import stats

    return stats.false_discovery_control(p_values)


def family_q_values(p_values: np.ndarray, families: np.ndarray) -> np.ndarray:
    """A discovery must be one among all tests, and also in its family, since each family is read alone."""
    q = q_values(p_values)
    for family in np.unique(families):
        members = families == family
        q[members] = np.maximum(q[members], q_values(p_values[members]))
    return q


# The rates of many kinds of event in two sets.


class RateDifferences(NamedTuple):
    """Each array has an entry per kind of event. The intervals are NaN if a set has only one question."""

    first: np.ndarray
    second: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


class _Rates:
    """The rates in one set, from each question's `events`, [questions, kinds], and `steps`, [questions]."""

    def __init__(self, events: np.ndarray, steps: np.ndarray) -> None:
        self.steps, self.questions = steps.sum(), int(np.count_nonzero(steps))
        self.length = np.square(steps).sum() / self.steps
        """The steps of the question that a typical step is in."""
        totals = events.sum(0)
        self.rates = (totals / self.steps).clip(0, 1)
        others = (self.steps - steps).clip(min=_ROUNDING)
        self.influence = _influence(self.rates, (totals - events) / others[:, None], self.questions)
        self.variance = np.square(self.influence).sum(0)
        binomial = self.rates * (1 - self.rates) / self.steps
        self.clustering = (self.variance / binomial.clip(min=1e-300)).clip(min=1)
        """The design effect: how many steps are worth one independent trial."""

    def clustering_beside(self, other: "_Rates") -> np.ndarray:
        """A set that shows an event in few questions cannot show its bursts, so the other set's count too."""
        grown = 1 + (other.clustering - 1) * max(self.length / other.length, 1)
        excess = (np.minimum(grown, self.length) - self.clustering).clip(min=0)
        borrowed = _BORROWED_QUESTIONS / (_BORROWED_QUESTIONS + _evidence(self.influence))
        return self.clustering + borrowed * excess


def _deviance(rates: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The likelihood ratio test of two binomial `rates`, [2, kinds], with Yates's correction."""
    hits = rates * trials
    expected = trials * hits.sum(0) / trials.sum(0)
    hits = hits - (hits - expected).clip(-0.5, 0.5)
    misses, expected_misses = (trials - hits).clip(min=0), (trials - expected).clip(min=0)
    return 2 * (special.kl_div(hits, expected) + special.kl_div(misses, expected_misses)).sum(0).clip(min=0)


def _welch_freedom(trials: np.ndarray, of_sets: np.ndarray) -> np.ndarray:
    """Welch's degrees of freedom from those `of_sets`, by the variances of alike sets of so many `trials`."""
    parts = (1 / trials) / (1 / trials).sum(0)
    return 1 / (np.square(parts) / of_sets).sum(0)


def _compared(a: _Rates, b: _Rates, questions: int) -> RateDifferences:
    if min(a.questions, b.questions) < 2:
        unknown = np.full(len(a.rates), np.nan)
        return RateDifferences(a.rates, b.rates, unknown, unknown, np.ones(len(a.rates)))
    influence, apart = a.influence - b.influence, a.variance + b.variance
    # What a question adds to both sets cancels.
    pairing = np.divide(np.square(influence).sum(0), apart, out=np.ones(len(apart)), where=apart > 0)
    clustering = np.stack([a.clustering_beside(b), b.clustering_beside(a)]) * pairing
    trials = np.array([[a.steps], [b.steps]]) / clustering.clip(min=1)
    rates = np.stack([a.rates, b.rates])

    # The other set vouches for a variance only as far as it clusters as much.
    vouching = (clustering[::-1].clip(min=1) / clustering.clip(min=1)).clip(max=1)
    sizes = np.array([[a.questions], [b.questions]])
    of_sets = sizes - 1 + _BORROWED_QUESTIONS * vouching
    # A few long traces may agree by chance and pass for many trials, so they are also counted as questions.
    welch = np.minimum(_welch_freedom(trials, of_sets), _welch_freedom(sizes, of_sets))
    freedom = _freedom(influence, np.minimum(welch, questions - 1))
    p = 2 * special.stdtr(freedom, -np.sqrt(_deviance(rates, trials)))

    # Newcombe's interval, from those of the two rates.
    lows, highs = _share_interval(rates, trials / _widening(freedom) ** 2)
    below, above, difference = rates - lows, highs - rates, a.rates - b.rates
    low, high = difference - np.hypot(below[0], above[1]), difference + np.hypot(above[0], below[1])
    # The two agree but for their approximations, and a reader must never see them disagree.
    p = np.where((low <= 0) & (high >= 0), np.maximum(p, np.nextafter(LEVEL, 1)), p)
    return RateDifferences(a.rates, b.rates, low, high, p.clip(min=_least_p(a.questions + b.questions)))


def rate_differences(
    questions: np.ndarray, events: sparse.sparray, steps: np.ndarray, first: np.ndarray, second: np.ndarray
) -> RateDifferences:
    """Test whether each kind of event takes another share of the steps in one set than in another.

    Each set's steps are reduced to as many independent trials as would give the jackknife's variance, and the
    two rates are then compared as binomial ones (Rao and Scott). Each set has its own variance, so the sets
    may differ in size and in the length of their traces, and may share any of their questions.

    Args:
        questions: Each row's question, as a number or a hash.
        events: [rows, kinds]: how many of a row's steps have each kind of event.
        steps: [rows].
        first: [rows]: whether a row is in the first set, or else its weight there. Some row must be.
        second: The same for the second set.
    """
    question = np.unique(questions, return_inverse=True)[1]
    sets = []
    for weights in (first.astype(float), second.astype(float)):
        weights *= (weights @ steps) / (np.square(weights) @ steps)  # Uneven weights are worth fewer steps.
        sets.append(sparse.csr_array((weights, (question, np.arange(len(steps))))))
    taking_part = int(np.count_nonzero((sets[0] + sets[1]) @ steps))
    events, at_once, parts = events.tocsc(), max(_MOST_CELLS_AT_ONCE // len(steps), 1), []
    for start in range(0, events.shape[1], at_once):
        some = events[:, start : start + at_once].toarray()
        a, b = (_Rates(by_question @ some, by_question @ steps) for by_question in sets)
        parts.append(_compared(a, b, taking_part))
    return RateDifferences(*map(np.concatenate, zip(*parts, strict=True)))
