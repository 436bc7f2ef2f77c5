"""Pools as flat arrays, and Eq. 10 over them."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ssae.checking.steps.readings import steps_with_text
from ssae.checking.voting.samples import Samples, Voter
from ssae.console import Advance, log, progress
from ssae.files import digest
from ssae.traces import FOLDS, Trace, group_answers, question_hash, same_answer

ABSTAINS = -1
"""The answer of a sample that gives none, and of a pool in which none does."""

_BALLOT = np.dtype(
    [
        ("place", np.int32),  # Among the `Samples`.
        ("pool", np.int32),
        ("answer", np.int32),  # A place in `Ballots.answers`, or ABSTAINS.
        ("text", np.uint64),  # A hash, which copies of a solution share.
        ("characters", np.int32),
        ("author", np.int32),
        ("reward", np.float64),
    ]
)


def _gold(traces: Sequence[Trace]) -> str | None:
    golds = Counter(sorted(trace.gold for trace in traces if trace.gold is not None))
    if len(golds) > 1 and len(set(group_answers(list(golds)))) > 1:
        log.warning("Some questions come with different gold answers. The commonest is used.")
    return golds.most_common(1)[0][0] if golds else None


def _first_largest(values: np.ndarray, pools: np.ndarray, pool_count: int) -> np.ndarray:
    """[pools]: the place of each pool's largest value, the first among equals, or -1 if all are -inf."""
    largest = np.full(pool_count, -np.inf)
    np.maximum.at(largest, pools, values)
    winners = np.flatnonzero((values == largest[pools]) & (values > -np.inf))
    decided, firsts = np.unique(pools[winners], return_index=True)
    places = np.full(pool_count, -1)
    places[decided] = winners[firsts]
    return places


class Ballots:
    """A row of `samples` for each solution, pool after pool. No solution's text is held."""

    def __init__(self, samples: Samples) -> None:
        self.questions: list[str] = []
        self.golds: list[str | None] = []
        self.answers: list[str] = []
        """One for each group of equal answers. Their order in a pool, arbitrary but fixed, breaks ties."""
        self._pool_of_answer, self._authors = array("q"), dict[str, int]()
        with progress("Grouping answers", len(samples.numbers)) as advance:
            rows = (row for pool in samples.pools() for row in self._add_pool(pool, advance))
            self.samples = np.fromiter(rows, _BALLOT).view(np.recarray)
        self.sizes = np.bincount(self.samples.pool, minlength=len(self))
        self.hashes = np.array([question_hash(question) for question in self.questions], np.uint64)
        self.folds = (self.hashes % np.uint64(FOLDS)).astype(int)
        self.has_gold = np.array([gold is not None for gold in self.golds])
        self.is_contested = np.bincount(self._pool_of_answer, minlength=len(self)) > 1
        """[pools]: whether weights could change the vote."""
        golds = (self.golds[pool] for pool in self._pool_of_answer)
        # ABSTAINS points at the spare last entry.
        self._is_right = np.array([*map(same_answer, golds, self.answers), False])

    def _add_pool(self, members: Sequence[Voter], advance: Advance) -> Iterator[tuple[float, ...]]:
        """Note the pool's question and answers, and yield a ballot for each of its solutions."""
        pool, question = len(self), members[0].trace.question
        solved = sorted((m for m in members if steps_with_text(m.trace)), key=lambda member: member.rank)
        leaders, asked = group_answers([member.trace.answer for member in solved]), question_hash(question)
        answers = sorted((a for a in set(leaders) if a is not None), key=lambda a: digest([asked, a]))
        numbers = {answer: number for number, answer in enumerate(answers, len(self.answers))}
        self.questions.append(question)
        self.golds.append(_gold([member.trace for member in members]))
        self.answers += answers
        self._pool_of_answer.extend([pool] * len(answers))
        for member, leader in zip(solved, leaders, strict=True):
            texts = [step.text for step in member.trace.steps]
            text = int(digest([member.trace.question, member.trace.text, texts]), 16)
            answer = ABSTAINS if leader is None else numbers[leader]
            author = self._authors.setdefault(member.author, len(self._authors))
            yield member.place, pool, answer, text, sum(map(len, texts)), author, member.reward
        advance(len(members))

    def __len__(self) -> int:
        return len(self.questions)

    @property
    def can_change_a_vote(self) -> np.ndarray:
        """[samples]: those that give an answer, in pools with several answers."""
        return (self.samples.answer != ABSTAINS) & self.is_contested[self.samples.pool]

    def is_right(self, answers: np.ndarray) -> np.ndarray:
        return self._is_right[answers]

    def count(self, chosen: np.ndarray) -> np.ndarray:
        """[pools]: how many of each pool's samples are `chosen`."""
        return np.bincount(self.samples.pool[chosen], minlength=len(self))

    def tally(self, log_weights: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """Eq. 10: the answer with the most weight in each pool. A weight that cannot matter may be NaN."""
        voters = (self.samples.answer != ABSTAINS) & among
        pools, log_weights = self.samples.pool[voters], np.nan_to_num(log_weights[voters])
        largest = np.full(len(self), -np.inf)
        np.maximum.at(largest, pools, log_weights)
        weights = np.exp(log_weights - largest[pools])
        totals = np.bincount(self.samples.answer[voters], weights, len(self.answers))
        totals = np.where(totals > 0, totals, -np.inf)
        return _first_largest(totals, np.asarray(self._pool_of_answer), len(self))

    def best(self, scores: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """The answer of each pool's best sample."""
        voters = (self.samples.answer != ABSTAINS) & among
        best = _first_largest(np.where(voters, np.nan_to_num(scores), -np.inf), self.samples.pool, len(self))
        return np.where(best >= 0, self.samples.answer[best], ABSTAINS)
