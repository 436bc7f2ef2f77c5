"""The steps and traces that are least like those that the model was fitted to, and what sets each apart."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ssae.analysis.discovery.step_vectors import step_rows
from ssae.store.selection import Selection

_MOST_LISTED = 5
_PRIOR_STEPS = 3
"""Traces are ranked as if they had so many more familiar steps, or one odd line would come first."""
_WORD = re.compile(r"[^\W\d_]{3,}")
_REPEATS = re.compile(r"(\S.{0,30}?)\1{5,}", re.S)
_READ_LETTERS = 2000


class Novelties(NamedTuple):
    """Each array has an entry per step that counts."""

    places: np.ndarray
    """Of the step's trace in the selection."""
    values: np.ndarray
    """NaN in a store that has no vectors."""

    @staticmethod
    def of(traces: Selection, thinking_only: bool) -> "Novelties":
        places, values = [np.zeros(0, int)], [np.zeros(0)]
        for of_rows, rows in step_rows(traces, ["novelty"], thinking_only, "Reading novelty"):
            places.append(of_rows)
            values.append(rows["novelty"].to_numpy())
        return Novelties(np.concatenate(places), np.concatenate(values))

    def strangeness(self, traces: int, prior_steps: int = 0) -> np.ndarray:
        """[traces]: the share of each one's steps whose novelty is above 1. NaN where none is known."""
        known = np.bincount(self.places, np.isfinite(self.values), traces)
        return np.bincount(self.places, self.values > 1, traces) / np.where(
            known, known + prior_steps, np.nan
        )

    def strangest(self, questions: np.ndarray) -> tuple[list[int], list[int]]:
        """The strangest step of each of the strangest traces, and the strangest steps of other traces.

        In each list a question comes once. `questions` is [traces].
        """
        novel = np.flatnonzero(self.values > 1)
        by_novelty = novel[np.argsort(-self.values[novel], kind="stable")]
        strangeness = self.strangeness(len(questions), _PRIOR_STEPS)

        def first_of_questions(steps: np.ndarray) -> np.ndarray:
            firsts = np.unique(questions[self.places[steps]], return_index=True)[1]
            return steps[np.sort(firsts)[:_MOST_LISTED]]

        by_trace = by_novelty[np.argsort(-strangeness[self.places[by_novelty]], kind="stable")]
        of_traces = first_of_questions(by_trace)
        others = by_novelty[~np.isin(self.places[by_novelty], self.places[of_traces])]
        return of_traces.tolist(), first_of_questions(others).tolist()


def words_in(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def reason(text: str, usual_words: Collection[str]) -> str:
    """What can be seen to set a step apart. The model's own grounds may be others."""
    text = text[:_READ_LETTERS]
    letters = [letter for letter in text if letter.isalpha()]
    scripts = Counter(unicodedata.name(letter, "unknown").split()[0] for letter in letters)
    others = [(script, count) for script, count in scripts.most_common() if script != "LATIN"]
    if others and others[0][1] >= len(letters) / 4:
        return f"{others[0][1] / len(letters):.0%} of its letters are {others[0][0]}"
    if (repeats := _REPEATS.search(text)) and len(repeats[0]) >= len(text) / 2:
        return f"it repeats “{repeats[1].strip()}”"
    if len(letters) < (signs := len("".join(text.split()))) / 2:
        return f"{1 - len(letters) / signs:.0%} of it is digits and signs"
    if rare := [word for word in dict.fromkeys(words_in(text)) if word not in usual_words]:
        return "it has words that are rare here: " + ", ".join(f"“{word}”" for word in rare[:4])
    return "its words and signs do not show why"
