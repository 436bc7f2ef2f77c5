"""The claims that a name can make about a step, and which steps bear each one out."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssae.sae.formatting import formatting
from ssae.store.explanations.acts import ACTS, MANNERS, MARK_NAMES, MOVE_NAMES, Act
from ssae.store.explanations.terms import OPENING, Terms

_DECORATION = r"^(\s|[#*_>•]|- |\d+[.)]\s)+"
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_OPENING = re.compile(rf"{_WORD.pattern}(?:,? {_WORD.pattern})?")
_QUOTING = re.compile(r"(opening|with) “([^”]+)”")
_CANDIDATES = 8
"""Of openings and of words, so many of the commonest are tried as claims."""


def quoting(terms: Sequence[str]) -> str:
    """The claim that a step has one of these `terms`."""
    return " or ".join(
        f"opening “{term.split()[1]}”" if term.startswith(OPENING) else f"with “{term}”" for term in terms
    )


class Claims:
    """Some steps. A claim is an act, a manner, a move's or mark's name, `opening “so”` or `with “total”`.

    Quotations can be joined by "or". A step whose move is not known has None in `moves`.
    """

    def __init__(self, texts: Sequence[str], moves: Sequence[str | None], marks: Sequence[Collection[str]]):
        self.texts = texts
        self._plain = pc.replace_substring_regex(
            pc.replace_substring(pc.utf8_lower(pa.array(texts, pa.large_string())), "’", "'"), _DECORATION, ""
        )
        self.moves = {move: np.array(moves) == move for move in sorted(set(filter(None, moves)))}
        """For each move, which steps make it. Empty if moves are not known."""
        self.marks = {
            mark: np.array([mark in found for found in marks]) for mark in sorted(set().union(*marks))
        }
        self._fits = {MOVE_NAMES.get(move, f"makes the move “{move}”"): at for move, at in self.moves.items()}
        self._fits |= {MARK_NAMES.get(mark, f"is marked “{mark}”"): at for mark, at in self.marks.items()}
        self.of_labels = list(self._fits)
        """The claims that rest on moves and marks."""

    @cached_property
    def formats(self) -> np.ndarray:
        return formatting(self.texts)

    @cached_property
    def terms(self) -> Terms:
        return Terms(self._plain)

    def _quoted(self, place: str, words: str) -> np.ndarray:
        if place == "with":
            return self.terms.steps_with(words)
        if " " not in words:
            return self.terms.steps_with(f"{OPENING} {words}")
        return np.asarray(pc.match_substring_regex(self._plain, rf"^{words}([^\pL']|$)"))

    def bearing_out(self, claims: Sequence[str]) -> np.ndarray | None:
        """[steps]: whether each bears out all the claims. None if there are none, or one cannot be tested."""
        fits = [fits for claim in claims if (fits := self.fits(claim)) is not None]
        return np.all(fits, axis=0) if fits and len(fits) == len(claims) else None

    def fits(self, claim: str) -> np.ndarray | None:
        """[steps]: whether each bears the claim out. None if that takes moves which are not known."""
        if claim in self._fits:
            return self._fits[claim]
        if _QUOTING.match(claim):
            return np.any([self._quoted(*quotation) for quotation in _QUOTING.findall(claim)], axis=0)
        if claim not in ACTS and claim not in MANNERS:
            return None
        act = ACTS.get(claim) or Act(MANNERS[claim])
        fits = np.asarray(pc.match_substring_regex(self._plain, act.wording))
        if act.needs_moves:
            if (making := self.making(act)) is None:
                return None
            fits = fits & making
        return self._fits.setdefault(claim, fits)

    def making(self, act: Act) -> np.ndarray | None:
        """[steps]: whether each makes one of an act's moves. None if no step does."""
        of_moves = [self.moves[move] for move in act.moves.split() if move in self.moves]
        return np.any(of_moves, axis=0) if of_moves else None

    def openings(self, rows: np.ndarray) -> Counter[str]:
        """How many of the steps in `rows` open with each word, and with each pair of words."""
        found = (_OPENING.match(text) for text in self._plain.take(rows).to_pylist())
        pairs = [match[0] for match in found if match]
        return Counter(
            opening for pair in pairs for opening in dict.fromkeys([re.split(",? ", pair)[0], pair])
        )

    def quotations(self, rows: np.ndarray, words: Sequence[str]) -> list[str]:
        """Claims that quote the commonest openings of `rows`, or one of the longer `words`."""
        openings = [f"opening “{opening}”" for opening, _ in self.openings(rows).most_common(_CANDIDATES)]
        return openings + [f"with “{word}”" for word in words if len(word) > 3 and _WORD.fullmatch(word)]
