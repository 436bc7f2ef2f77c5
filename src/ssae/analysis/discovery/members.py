"""Which steps each fitted feature has, and how near it is to the model's own concept features."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssae.analysis.discovery.contrasts import ALIKE
from ssae.analysis.discovery.directions import distinct, memberships
from ssae.analysis.discovery.step_vectors import CentredVectors, one_hot
from ssae.sae.dictionary import HEIGHT
from ssae.store.explanations.record import CONCEPT

_NEW = 0.65
"""A feature is new if its cosine to every concept is lower."""
_FEWEST_QUESTIONS, _COHERENT = 8, 0.5
"""What a new feature needs. A few steps can be somewhat close by chance."""


class Members(NamedTuple):
    """Steps are numbered in the order in which `CentredVectors` gives them."""

    cosines: sparse.csc_array
    """[steps, features], where a step is of that kind."""
    places: np.ndarray
    """[steps]: the place of each one's trace."""
    counts: sparse.csr_array
    """[traces, features]."""
    questions: np.ndarray
    """[features]: how many have a step of that kind."""
    coherences: np.ndarray
    """[features]: the root of the mean cosine between two of its steps."""
    concepts: np.ndarray
    """[features]: the number of the nearest concept."""
    similarities: np.ndarray
    """[features]: the cosine of the mean of its steps to that concept."""

    @staticmethod
    def of(vectors: CentredVectors, directions: np.ndarray) -> "Members":
        store = vectors.traces.store
        first, stop = store.info.groups[CONCEPT]
        blocks, places = [], []
        sums, concept_sums = np.zeros(directions.shape), np.zeros((len(directions), stop - first))
        for batch in vectors.batches("Counting", ["features", "values", "norm"]):
            blocks.append(memberships(batch.centred, directions))
            places.append(batch.places)
            is_member = blocks[-1].sign().T
            activations = store.codes_of(batch.rows)[:, first:stop] * batch.rows["norm"].to_numpy()[:, None]
            sums += is_member @ batch.stored
            concept_sums += (is_member @ activations).toarray()
        cosines = sparse.vstack(blocks, "csr")
        counts = one_hot(np.concatenate(places), len(vectors.steps)) @ cosines.sign()
        by_question = one_hot(vectors.questions, int(vectors.questions.max()) + 1) @ counts

        # The length of a sum of unit vectors overstates what they share, by each one's product with itself.
        sizes = counts.sum(0).clip(min=2)
        coherences = np.sqrt((np.square(sums).sum(1) - sizes).clip(min=1e-6) / sizes / (sizes - 1))
        return Members(
            cosines.tocsc(),
            np.concatenate(places),
            counts,
            by_question.sign().sum(0).astype(int),
            coherences,
            first + concept_sums.argmax(1),
            (concept_sums.max(1) / HEIGHT / sizes / coherences).clip(max=1),
        )

    def steps_of(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """Its steps and their cosines."""
        span = slice(*self.cosines.indptr[feature : feature + 2])
        return self.cosines.indices[span], self.cosines.data[span]

    def rate(self, feature: int) -> float:
        return len(self.steps_of(feature)[0]) / len(self.places)

    def newest(self, directions: np.ndarray, most: int) -> list[int]:
        """Distinct features that no concept is near. Those of many questions come first."""
        is_clear = (self.questions >= _FEWEST_QUESTIONS) & (self.coherences >= _COHERENT)
        gains = self.coherences * (1 - self.similarities) * np.sqrt(self.questions)
        new = np.flatnonzero(is_clear & (self.similarities < _NEW))
        return distinct(new[np.argsort(-gains[new], kind="stable")], directions, ALIKE, most)
