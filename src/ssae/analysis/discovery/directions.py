"""Fitting features to the user's own steps. A feature is a direction, and its steps are those near it.

Common kinds of step are the directions of a `Dictionary`. It mixes a kind that occurs in one step of
thousands with others, so rare kinds are sought apart, among the steps that it fits worst. Each of those is
linked to its nearest steps in other questions. Where a step's neighbours are also each other's, they seed a
feature, which then moves to the middle of the steps near it.
"""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse

from ssae.analysis.discovery.step_vectors import VectorSample, one_hot, unit
from ssae.console import progress
from ssae.sae.dictionary import Dictionary

COMMON_FEATURES = 384
_STEPS_PER_FEATURE = 40
"""There is at most one common feature for so many steps, and one seed for so many searched steps."""
_DICTIONARY_STEPS = 40_000
_FEWEST_SEARCHED = 12_000
"""Rare kinds are sought in the worst-fitted third of the steps, or else in so many."""
_NEIGHBOURS = 8
_MOST_SHARED = 2
"""A seed may have so many of its neighbours in common with earlier ones."""
_ROUNDS = 3
_NEAR, _WITHIN_REACH = 0.44, 0.38
"""From the first cosine on a step is of a kind, and from the second it pulls a seed. Most pairs have 0."""
_NEARLY_BEST = 0.75
"""Its cosine must also be this share of its best, so a step is not counted for every kind that is akin."""
_SAME = 0.9
"""Directions with a higher cosine are one feature."""
_FEWEST_QUESTIONS = 4
_STEPS_AT_ONCE = 1024


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_STEPS_AT_ONCE, len(rows), _STEPS_AT_ONCE))


def _near(
    vectors: np.ndarray, directions: np.ndarray, least: float, fits: np.ndarray | None
) -> sparse.csr_array:
    """`fits` are the steps' best cosines, if those are to other directions than these."""
    blocks = []
    for rows in _chunks(np.arange(len(vectors))):
        cosines = vectors[rows] @ directions.T
        best = cosines.max(1, initial=0) if fits is None else fits[rows]
        at = np.nonzero(cosines >= np.maximum(_NEARLY_BEST * best, least)[:, None])
        blocks.append(sparse.csr_array((cosines[at], at), cosines.shape))
    return sparse.vstack(blocks, "csr")


def memberships(vectors: np.ndarray, directions: np.ndarray) -> sparse.csr_array:
    """[steps, features]: the cosine where a step is of that kind, and else 0. Kinds can overlap."""
    return _near(vectors, directions, _NEAR, None)


def distinct(order: Iterable[int], directions: np.ndarray, alike: float, most: int) -> list[int]:
    """The first `most` features of `order`, without any whose cosine to an earlier one is above `alike`."""
    kept: list[int] = []
    for feature in order:
        if len(kept) == most:
            break
        if not (directions[kept] @ directions[feature] > alike).any():
            kept.append(int(feature))
    return kept


def _common(sample: VectorSample) -> np.ndarray:
    drawn = np.random.default_rng(0).permutation(len(sample.vectors))[:_DICTIONARY_STEPS]
    count = min(COMMON_FEATURES, len(drawn) // _STEPS_PER_FEATURE + 1)
    dictionary = Dictionary(sample.vectors.shape[1], count, active=1)
    dictionary.fit(torch.from_numpy(sample.vectors[drawn]), torch.from_numpy(sample.questions[drawn]))
    return dictionary.encoder.numpy()


def _neighbours(vectors: np.ndarray, questions: np.ndarray) -> np.ndarray:
    """[steps, neighbours]: each step's nearest in other questions. `questions` are sorted."""
    starts, stops = questions.searchsorted(questions), questions.searchsorted(questions, "right")
    nearest = []
    with progress("Looking for rare kinds of step", len(vectors)) as advance:
        for rows in _chunks(np.arange(len(vectors))):
            cosines = vectors[rows] @ vectors.T
            for of_step, start, stop in zip(cosines, starts[rows], stops[rows], strict=True):
                of_step[start:stop] = -1
            nearest.append(torch.from_numpy(cosines).topk(min(_NEIGHBOURS, len(vectors))).indices.numpy())
            advance(len(rows))
    return np.concatenate(nearest)


def _seeds(sample: VectorSample, fits: np.ndarray) -> np.ndarray:
    """The means of some neighbourhoods, the most closely knit first."""
    worst = np.argsort(fits)[: max(len(fits) // 3, _FEWEST_SEARCHED)]
    worst = worst[np.argsort(sample.questions[worst], kind="stable")]
    vectors, questions = sample.vectors[worst], sample.questions[worst]
    neighbours = _neighbours(vectors, questions)
    starts = np.arange(len(worst) + 1) * neighbours.shape[1]
    links = sparse.csr_array((np.ones(neighbours.size), neighbours.ravel(), starts), (len(worst),) * 2)
    triangles = ((links @ links) * links).sum(1)
    # Neighbours that are all of one other question show only that the two questions are alike.
    spread = 1 + np.count_nonzero(np.diff(np.sort(questions[neighbours])), axis=1)
    is_taken, seeds = np.zeros(len(worst), bool), []
    for step in np.argsort(-triangles, kind="stable"):
        is_free = not is_taken[step] and is_taken[neighbours[step]].sum() <= _MOST_SHARED
        if is_free and spread[step] >= _FEWEST_QUESTIONS:
            is_taken[[step, *neighbours[step]]] = True
            seeds.append(step)
    seeds = seeds[: len(worst) // _STEPS_PER_FEATURE + 1]
    return unit(vectors[neighbours[seeds]].sum(1) + vectors[seeds])


def _by_question(sample: VectorSample, members: sparse.sparray) -> sparse.csr_array:
    """[questions, features]: how many steps each has."""
    return one_hot(sample.questions, int(sample.questions.max()) + 1) @ members.sign()


def _moved(sample: VectorSample, seeds: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """As in the dictionary, a question's steps count together as the root of their number."""
    members = _near(sample.vectors, seeds, _WITHIN_REACH, fits).tocoo()
    if members.nnz:
        members.data = _by_question(sample, members)[sample.questions[members.row], members.col] ** -0.5
    return unit(members.T @ sample.vectors)


def fit_directions(sample: VectorSample) -> np.ndarray:
    """[features, width], the common ones first. Each has steps of several questions, so there may be none."""
    with progress("Fitting features", None):
        common = _common(sample)
    fits = np.concatenate([(rows @ common.T).max(1) for rows in _chunks(sample.vectors)])
    rare = _seeds(sample, fits)
    with progress("Fitting rare features", _ROUNDS) as advance:
        for _ in range(_ROUNDS):
            rare = _moved(sample, rare, fits)
            advance(1)
    directions = np.concatenate([common, rare])
    questions = _by_question(sample, memberships(sample.vectors, directions)).sign().sum(0)
    general = np.flatnonzero(questions >= _FEWEST_QUESTIONS)
    return directions[distinct(general, directions, _SAME, len(general))]
