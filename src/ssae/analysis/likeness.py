"""How like some examples a step is, by its code, and which features make it so.

It is the cosine between concept features. Reading them through the dictionary's decoder, or adding other
groups, found no more steps of the same kind (benchmarks/find_like.py), and this needs no file of the model.
A model without concepts has the mean of two cosines: of behaviour features, and of the roots of the head's
probabilities.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from ssae.store.events import probabilities
from ssae.store.explanations.record import BEHAVIOUR, CONCEPT
from ssae.store.tables import CodeStore

_DRIVERS = 3


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


class Likeness:
    """To the mean of some `examples`, each of which is the rows of one step in one or more contexts."""

    def __init__(self, store: CodeStore, examples: list[pa.Table]) -> None:
        self._store, groups = store, store.info.groups
        self._reads_moves = CONCEPT not in groups
        self._group = slice(*groups.get(CONCEPT, groups.get(BEHAVIOUR, (0, 0))))
        self._code = _unit(np.mean([_unit(self._codes(rows).mean(0)) for rows in examples], 0))
        if self._reads_moves:
            self._moves = _unit(np.mean([_unit(self._roots(rows).mean(0)) for rows in examples], 0))

    def _codes(self, rows: pa.Table) -> sparse.csr_array:
        """[rows, the group's features], each of unit length."""
        codes = self._store.codes_of(rows)[:, self._group]
        lengths = np.sqrt(codes.power(2).sum(1)).clip(min=1e-12)
        return sparse.csr_array(codes * (1 / lengths[:, None]))

    def _roots(self, rows: pa.Table) -> np.ndarray:
        return _unit(np.sqrt(probabilities(rows)))

    def __call__(self, rows: pa.Table) -> np.ndarray:
        """[rows], from 0 to 1."""
        cosines = [self._codes(rows) @ self._code] if len(self._code) else []
        if self._reads_moves:
            cosines.append(self._roots(rows) @ self._moves)
        return np.mean(cosines, 0)

    def drivers(self, row: pa.Table) -> dict[int, float]:
        """The features that add most to one step's likeness, with what each adds."""
        terms = self._codes(row).toarray()[0] * self._code / (2 if self._reads_moves else 1)
        largest = np.argsort(-terms, kind="stable")[:_DRIVERS].tolist()
        return {self._group.start + place: float(terms[place]) for place in largest if terms[place] > 0}
