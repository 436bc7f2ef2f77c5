"""Pools as arrays, and Eq. 10 over them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ssae.console import log, progress
from ssae.files import digest
from ssae.traces import FOLDS, Trace, group_answers, question_hash, same_answer

ABSTAINS = -1


@dataclass(frozen=True)
class Pool:
    question: str
    gold: str | None
    samples: list[Trace]
    """In an order that owes nothing to the file's."""
    answers: list[str]
    """One for each group of equal answers, in the order that breaks ties: arbitrary, and fixed."""
    groups: list[int]
    """Each sample's place in `answers`."""

    @staticmethod
    def of(traces: Sequence[Trace]) -> "Pool":
        asked = question_hash(traces[0].question)
        samples = [trace for trace in traces if trace.steps]
        samples.sort(
            key=lambda own: digest([asked, [step.text for step in own.steps], repr(own.answer), _who(own)])
        )
        leaders = group_answers([trace.answer for trace in samples])
        answers = sorted({own for own in leaders if own is not None}, key=lambda own: digest([asked, own]))
        golds = Counter(sorted(trace.gold for trace in traces if trace.gold is not None))
        if len(golds) > 1 and len(set(group_answers(list(golds)))) > 1:
            log.warning("Some questions come with different gold answers. The commonest is used.")
        gold = golds.most_common(1)[0][0] if golds else None
        groups = [ABSTAINS if own is None else answers.index(own) for own in leaders]
        return Pool(traces[0].question, gold, samples, answers, groups)


def _who(trace: Trace) -> str:
    """Tells copies of one text apart, by all but their place in the file."""
    return repr(sorted((name, repr(value)) for name, value in trace.metadata.items() if name != "sample"))


def pools_of(traces: Iterable[Trace]) -> list[Pool]:
    """Samples of one question need not be next to each other, nor in one file."""
    by_question: dict[int, list[Trace]] = {}
    for trace in traces:
        by_question.setdefault(question_hash(trace.question), []).append(trace)
    pools = []
    with progress("Grouping answers", len(by_question)) as advance:
        for own in by_question.values():
            pools.append(Pool.of(own))
            advance(1)
    return pools


class Ballots:
    """Arrays are [pools, samples], padded to the largest pool."""

    def __init__(self, pools: Sequence[Pool]) -> None:
        self.pools = pools
        sizes = np.array([len(pool.samples) for pool in pools])
        self.present = np.arange(max(sizes.max(), 1)) < sizes[:, None]
        self.groups = self.spread([group for pool in pools for group in pool.groups], ABSTAINS).astype(int)
        self.questions = np.array([question_hash(pool.question) for pool in pools], np.uint64)
        self.folds = (self.questions % np.uint64(FOLDS)).astype(int)
        self.has_gold = np.array([pool.gold is not None for pool in pools])
        self.is_open = np.array([len(pool.answers) > 1 for pool in pools])
        """Whether weights could change the pool's vote."""
        # The spare last column is where ABSTAINS points.
        self._is_right = np.zeros((len(pools), self.groups.max() + 2), bool)
        for row, pool in zip(self._is_right, pools, strict=True):
            row[: len(pool.answers)] = [same_answer(pool.gold, answer) for answer in pool.answers]

    def spread(self, values: Sequence[float], padding: float = np.nan) -> np.ndarray:
        """From a value for each sample of each pool, in order."""
        array = np.full(self.present.shape, padding, float)
        array[self.present] = values
        return array

    def is_right(self, groups: np.ndarray) -> np.ndarray:
        """Of an answer for each pool [pools], or for each sample [pools, samples]."""
        return self._is_right[np.arange(len(groups)).reshape(-1, *[1] * (groups.ndim - 1)), groups]

    def tally(self, log_weights: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Eq. 10: the answer with the most weight in each pool, or ABSTAINS. NaN stands for any weight."""
        votes = (self.groups != ABSTAINS) & among
        log_weights = np.where(votes, np.nan_to_num(log_weights), -np.inf)
        largest = np.where(votes.any(1), log_weights.max(1), 0)
        totals, rows = np.zeros(self._is_right.shape), np.nonzero(votes)[0]
        np.add.at(totals, (rows, self.groups[votes]), np.exp(log_weights[votes] - largest[rows]))
        return np.where(votes.any(1), totals.argmax(1), ABSTAINS)

    def best(self, scores: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """The answer of each pool's best sample."""
        votes = (self.groups != ABSTAINS) & among
        chosen = np.where(votes, np.nan_to_num(scores), -np.inf).argmax(1)
        return np.where(votes.any(1), self.groups[np.arange(len(chosen)), chosen], ABSTAINS)
