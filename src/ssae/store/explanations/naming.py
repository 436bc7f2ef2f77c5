"""Naming a set of steps by what they share, with no language model.

A name is one or two claims that most of the steps bear out and few others do. It can therefore be tested on
any other steps. Each question has one vote, so that a trace which repeats itself does not name the set.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ssae.store.explanations.acts import ACTS, MANNERS
from ssae.store.explanations.claims import Claims, quoting
from ssae.store.explanations.terms import OPENING

FITTING = 0.7
"""A name must fit this share of the steps that it stands for."""
FEWEST_QUESTIONS = 3
_FEWEST_STEPS = 5
_MOST_STEPS = 400
"""Of a larger set, so many steps are read."""
_LEAST_LIFT = 4.0
"""A name must fit the steps so many times as often as it fits any step."""
_LEAST_NARROWING = 2.0
"""A second claim must make the name fit so many times fewer of all steps."""
_VAGUE = 0.6
_TRIED_TERMS = 6
_MOST_CUES = 6
_FILLERS = frozenset(
    (OPENING, "a", "an", "the", "is", "are", "of", "to", "in", "and", "that", "it", "this", "be", "i", "we")
)
"""These words alone tell a reader nothing."""


class SharedName(NamedTuple):
    text: str
    claims: tuple[str, ...]
    """What a step must bear out for the name to fit it. `Claims.bearing_out` tests them."""
    fit: float
    """The share of the named steps that it fits."""
    usual_fit: float
    """The share of all steps that it fits."""


class _Voters(NamedTuple):
    rows: np.ndarray
    questions: np.ndarray
    votes: np.ndarray
    """They add up to 1."""


def _voters(rows: np.ndarray, questions: np.ndarray) -> _Voters | None:
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_STEPS]
    _, question, sizes = np.unique(questions[rows], return_inverse=True, return_counts=True)
    if len(rows) < _FEWEST_STEPS or len(sizes) < FEWEST_QUESTIONS:
        return None
    return _Voters(rows, question, 1 / sizes[question] / len(sizes))


def _telling(share: np.ndarray | float, usual: np.ndarray | float) -> np.ndarray:
    """How much a claim says: more the more of the steps it fits, and the rarer it is elsewhere."""
    return np.square(share) * np.log(np.maximum(share, 1e-9) / np.maximum(usual, 1e-9))


def _share(has: np.ndarray, voters: _Voters) -> np.ndarray:
    """`has` is [voters] or [voters, n]. A claim must hold both by steps and by questions."""
    return np.minimum(voters.votes @ has, has.mean(0))


def _doings(claims: Claims, voters: _Voters) -> Iterator[tuple[str, float]]:
    """What the steps may be said to do, with weights. Acts that their moves deny are left out."""
    for name, act in ACTS.items():
        fits = claims.fits(name)
        if fits is not None and _share(fits[voters.rows], voters) >= FITTING:
            making = claims.making(act)
            if making is None or making[voters.rows].mean() >= 0.5:
                yield name, _VAGUE if act.is_vague else 1.0
    yield from ((label, _VAGUE) for label in claims.of_labels)


def _quotations(claims: Claims, voters: _Voters) -> list[str]:
    terms = claims.terms
    numbers, has = terms.common_in(voters.rows)
    shares = _share(has, voters)
    order = np.argsort(-_telling(shares, terms.shares[numbers]), kind="stable")
    common = [terms.names[number] for number in numbers[order[shares[order] >= FITTING]]]
    return [quoting([term]) for term in common if not _FILLERS.issuperset(term.split())][:_TRIED_TERMS]


def _scored(claims: Claims, voters: _Voters, text: str, *made: str) -> SharedName | None:
    """The name, if it fits enough of the steps."""
    fits = claims.bearing_out(made)
    if fits is None or _share(fits[voters.rows], voters) < FITTING:
        return None
    return SharedName(text, made, float(fits[voters.rows].mean()), float(fits.mean()))


def shared_name(claims: Claims, rows: np.ndarray, questions: np.ndarray) -> SharedName | None:
    """Name the steps in `rows` by what they share. None if they are too few, or share nothing that is rare.

    Args:
        claims: All the steps, from which those in `rows` are to be told.
        rows: The places of the steps to name.
        questions: [steps]: a key for each step's question.
    """
    if (voters := _voters(rows, questions)) is None:
        return None
    quotations = _quotations(claims, voters)
    firsts = [(claim, claim, weight) for claim, weight in _doings(claims, voters)]
    firsts += [(f"steps {claim}", claim, _VAGUE / 2) for claim in quotations]
    names = [
        (float(weight * _telling(name.fit, name.usual_fit)), name)
        for text, claim, weight in firsts
        if (name := _scored(claims, voters, text, claim))
    ]
    if not names:
        return None
    name = max(names)[1]
    longer = [
        (float(_telling(both.fit, both.usual_fit)), both)
        for claim in (*quotations, *MANNERS)
        if _share(claims.bearing_out([claim])[voters.rows], voters) >= FITTING  # type: ignore[index]
        and (both := _scored(claims, voters, f"{name.text}, {claim}", *name.claims, claim))
        and both.usual_fit * _LEAST_NARROWING <= name.usual_fit
    ]
    name = max(longer)[1] if longer else name
    return name if name.fit >= _LEAST_LIFT * name.usual_fit else None


def cues(claims: Claims, rows: np.ndarray, questions: np.ndarray) -> SharedName | None:
    """A few words, of which most of the steps in `rows` have one. The arguments are `shared_name`'s.

    They stand in for a name that a language model wrote, which no rule can test: where a feature's steps no
    longer have them, it has moved on to other steps than were named.
    """
    if (voters := _voters(rows, questions)) is None:
        return None
    terms = claims.terms
    numbers, has = terms.common_in(voters.rows)
    by_question = np.eye(voters.questions.max() + 1, dtype=np.float32)[voters.questions].T @ has
    is_general = (by_question > 0).sum(0) >= FEWEST_QUESTIONS
    is_telling = is_general & (voters.votes @ has >= _LEAST_LIFT * terms.shares[numbers])
    numbers, has = numbers[is_telling], has[:, is_telling]

    chosen, votes_left = list[str](), voters.votes.copy()
    while len(numbers) and len(chosen) < _MOST_CUES:
        gains = votes_left @ has - _LEAST_NARROWING * terms.shares[numbers]
        if gains.max() < 0.05:
            break
        chosen.append(terms.names[numbers[gains.argmax()]])
        votes_left[has[:, gains.argmax()]] = 0
    if (fits := claims.bearing_out([quoting(chosen)]) if chosen else None) is None:
        return None
    return SharedName(quoting(chosen), (quoting(chosen),), float(fits[rows].mean()), float(fits.mean()))
