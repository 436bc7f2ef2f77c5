"""Token patterns, which predict a feature's activation (Neuron to Graph), and the index that finds them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

ANY, START, END, UNKNOWN = -1, -2, -3, -4

Shape = tuple[int, ...]
"""A pattern in the token numbers of one `TokenIndex`, with ANY, START and END."""


@dataclass(frozen=True)
class Pattern:
    """Tokens that follow each other within a step."""

    tokens: tuple[str | None, ...]
    """None stands for any one token. Every string is literal, also "*"."""
    at_start: bool = False
    at_end: bool = False
    activation: float = 1.0
    """What it predicts, as a share of the feature's maximum."""

    def __str__(self) -> str:
        """Literal tokens in quotes, _ for any token, and ^ and $ for the ends of the step."""
        shown = ["_" if token is None else json.dumps(token, ensure_ascii=False) for token in self.tokens]
        return " ".join(["^"] * self.at_start + shown + ["$"] * self.at_end)


def trimmed(shape: Iterable[int]) -> Shape:
    """`shape` without the wildcards at its ends; empty if it has no literal token, and so says nothing."""
    shape = tuple(shape)
    kept = [place for place, token in enumerate(shape) if token != ANY]
    return shape[kept[0] : kept[-1] + 1] if any(token >= 0 for token in shape) else ()


class TokenIndex:
    """The tokens of many steps end to end, each step between START and END, and where each token occurs."""

    def __init__(self, steps: Iterable[Sequence[str]]) -> None:
        self.numbers: dict[str, int] = {}
        flat = []
        for tokens in steps:
            flat += [START, *(self.numbers.setdefault(token, len(self.numbers)) for token in tokens), END]
        self.texts = list(self.numbers)
        self.flat = np.array(flat, np.int32)
        self.starts = np.append(np.flatnonzero(self.flat == START), len(flat))
        self.step_at = np.cumsum(self.flat == START, dtype=np.int32) - 1
        self._order = self.flat.argsort(kind="stable").astype(np.int32)
        self._bounds = np.searchsorted(self.flat[self._order], np.arange(UNKNOWN, len(self.texts) + 1))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def step(self, row: int) -> list[int]:
        """A step's token numbers, with its START and END."""
        return self.flat[self.starts[row] : self.starts[row + 1]].tolist()

    def tokens(self, row: int) -> list[str]:
        return [self.texts[number] for number in self.step(row)[1:-1]]

    def places_of(self, token: int) -> np.ndarray:
        """The places in `flat` that hold `token`."""
        if token == ANY:
            return self._order[self._bounds[-UNKNOWN] :]
        return self._order[self._bounds[token - UNKNOWN] : self._bounds[token - UNKNOWN + 1]]

    def _followed_by(self, places: np.ndarray, distance: int, token: int) -> np.ndarray:
        """Those `places` that have `token` so far after them. No wildcard matches the end of a step."""
        found = self.flat.take(places + distance, mode="clip")
        return places[found >= 0 if token == ANY else found == token]

    def matches(self, shape: Shape) -> np.ndarray:
        """The places in `flat` where `shape` begins."""
        rarest = min(range(len(shape)), key=lambda at: len(self.places_of(shape[at])))
        places = self.places_of(shape[rarest]) - rarest
        places = places[places >= 0]
        for distance, token in enumerate(shape):
            places = places if distance == rarest else self._followed_by(places, distance, token)
        return places

    def steps_with(self, shape: Shape) -> np.ndarray:
        """[steps]: whether `shape` occurs in each."""
        return np.bincount(self.step_at[self.matches(shape)], minlength=len(self)) > 0

    def predict(self, patterns: Iterable[Pattern]) -> np.ndarray:
        """[steps]: the largest activation that any matching pattern predicts, or 0."""
        predicted = np.zeros(len(self))
        for pattern in patterns:
            rows = self.step_at[self.matches(self.shape_of(pattern))]
            predicted[rows] = np.maximum(predicted[rows], pattern.activation)
        return predicted

    def shape_of(self, pattern: Pattern) -> Shape:
        inner = [ANY if token is None else self.numbers.get(token, UNKNOWN) for token in pattern.tokens]
        return tuple([START] * pattern.at_start + inner + [END] * pattern.at_end)

    def pattern_of(self, shape: Shape, activation: float) -> Pattern:
        tokens = tuple(None if token == ANY else self.texts[token] for token in shape if token >= ANY)
        return Pattern(tokens, shape[0] == START, shape[-1] == END, activation)

    @cached_property
    def words(self) -> tuple[list[str], sparse.csr_array]:
        """The tokens without their case and spaces, and [steps, words]: 1 where a step has the word."""
        words, numbers = np.unique([text.strip().casefold() for text in self.texts], return_inverse=True)
        places = self.places_of(ANY)
        cells = (self.step_at[places], numbers[self.flat[places]])
        counts = sparse.csr_array((np.ones(len(places), np.float32), cells), (len(self), len(words)))
        return words.tolist(), counts.sign()

    @cached_property
    def word_counts(self) -> np.ndarray:
        """How many steps have each word."""
        return self.words[1].sum(0)

    @cached_property
    def is_word(self) -> np.ndarray:
        """Which of `words` are more than white space."""
        return np.array([bool(word) for word in self.words[0]], bool)

    def with_word(self, word: str | None) -> np.ndarray:
        """[steps]: whether each has `word`."""
        words, matrix = self.words
        return matrix @ np.array([known == word for known in words], np.float32) > 0
