"""The words, pairs of words and openings of some steps, as a matrix."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

OPENING = "^"
"""The word that stands before a step's first, so that "^ so" is the term of steps that open with "so"."""


class Terms:
    """`texts` are in lower case. A term is a word, or two that have no other word and no digit between."""

    def __init__(self, texts: pa.Array) -> None:
        spaced = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"'*[^\pL\d']+'*", " "))
        pieces = pc.split_pattern(pc.replace_substring_regex(spaced, "^", f"{OPENING} "), " ")
        encoded, rows = pieces.flatten().dictionary_encode(), pieces.value_parent_indices().to_numpy()
        words, numbers = encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)
        is_word = np.array([word.replace("'", "").isalpha() for word in words], bool)[numbers]
        is_start = np.diff(rows, prepend=-1) != 0

        seconds = np.flatnonzero(is_word[1:] & (is_word | is_start)[:-1]) + 1
        pairs, pair = np.unique(numbers[seconds - 1] * len(words) + numbers[seconds], return_inverse=True)
        self.names: list[str] = words + [
            f"{words[code // len(words)]} {words[code % len(words)]}" for code in pairs.tolist()
        ]
        cells = np.r_[rows[is_word], rows[seconds]], np.r_[numbers[is_word], len(words) + pair]
        counts = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), (len(texts), len(self.names)))
        self.matrix = counts.sign()
        """[steps, terms]: 1 where a step has the term."""
        self.shares = self.matrix.sum(0) / max(len(texts), 1)
        """[terms]: the share of steps that have each."""
        self._by_term = self.matrix.tocsc()
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def steps_with(self, term: str) -> np.ndarray:
        """[steps]: whether each has `term`."""
        has = np.zeros(self.matrix.shape[0], bool)
        if (number := self._numbers.get(term)) is not None:
            has[self._by_term.indices[slice(*self._by_term.indptr[number : number + 2])]] = True
        return has

    def common_in(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the terms that several of `rows` have, and [rows, those terms]: which have them."""
        of_rows = self.matrix[rows]
        numbers, counts = np.unique(of_rows.indices, return_counts=True)
        numbers = numbers[counts > 1]
        return numbers, of_rows[:, numbers].toarray() > 0
