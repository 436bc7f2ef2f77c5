"""Names for behaviour features, from what their strongest steps do, and the evidence for each name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssae.features.profiles import Profile
from ssae.store.explanations.acts import ACTS, MANNERS, Act
from ssae.store.explanations.label_checks import LEAST_FIRINGS, strongest_rows
from ssae.store.explanations.record import Behaviour, Example, Feature
from ssae.store.explanations.steps import Steps
from ssae.store.explanations.words import typical_words

FOLLOWS = 0.2
"""A feature follows topic or layout if that explains more than this share of when it is on."""
_MOSTLY, _OFTEN = 0.5, 0.25
"""A name claims outright what holds in half of the steps. It says "often" from a quarter on."""
_LEAST_LIFT = 1.3
"""A claim says something of a feature only if it holds so many times as often as in all steps."""
_SHOWN = 6
_TYPICAL_STEPS = 20
_MIXED = "does various things"
_VAGUE = 0.6
"""The weight of what tells a reader less: a vague act, a move, a quotation, a claim that only often holds."""


class _Name(NamedTuple):
    telling: float
    text: str
    claims: tuple[str, ...]


def typical_steps(steps: Steps, number: int, bound: float) -> tuple[Example, ...]:
    """A feature's strongest steps, each from another question. Weak ones serve if none is above `bound`."""
    rows = strongest_rows(steps, number, bound if steps.dense(number).max(initial=0) > bound else 0)
    firsts = np.sort(np.unique(steps.questions[rows], return_index=True)[1])
    return Profile(steps, number, ()).examples_at(rows[firsts[:_SHOWN]])


def question_dependence(on: np.ndarray, questions: np.ndarray) -> float | None:
    """1 - the variance of `on` [steps] within questions / its whole variance. None if that is undefined."""
    _, question, sizes = np.unique(questions, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(on) or not on.var():
        return None
    within = np.square(on - (np.bincount(question, on) / sizes)[question]).sum() / (len(on) - len(sizes))
    return float(1 - within / on.var(ddof=1))


def layout_dependence(on: np.ndarray, formats: np.ndarray) -> float | None:
    """The R² of `on` [steps] regressed on `formats` [steps, n]. None if `on` never varies."""
    if not on.var():
        return None
    centred, formats = on - on.mean(), formats - formats.mean(0, dtype=np.float64)
    return float(1 - (centred - formats @ np.linalg.lstsq(formats, centred, rcond=None)[0]).var() / on.var())


def _share(steps: Steps, claims: Sequence[str], rows: np.ndarray | slice = slice(None)) -> float:
    fits = steps.claims.bearing_out(claims)
    return 0.0 if fits is None else float(fits[rows].mean())


def _telling(share: float, usual: float) -> float:
    """How much a claim says: more the more of the steps it fits, and the rarer it is elsewhere."""
    return share**2 * float(np.log(share / usual)) if share >= _LEAST_LIFT * usual > 0 else 0.0


def _doings(steps: Steps, rows: np.ndarray) -> dict[str, float]:
    """What the steps in `rows` may be said to do, with weights. Acts that their moves deny are left out."""
    labelled = sum(at[rows].sum() for at in steps.claims.moves.values())

    def is_plausible(act: Act) -> bool:
        making = steps.claims.making(act)
        return making is None or making[rows].sum() >= _MOSTLY * labelled

    acts = {name: _VAGUE if act.is_vague else 1 for name, act in ACTS.items() if is_plausible(act)}
    return acts | dict.fromkeys(steps.claims.of_labels, _VAGUE)


def _plain_names(steps: Steps, rows: np.ndarray) -> list[_Name]:
    """The names of one claim that suit the steps in `rows`, the best first."""
    names = []
    for claim, weight in _doings(steps, rows).items():
        share = _share(steps, [claim], rows)
        if share >= _OFTEN and (telling := _telling(share, _share(steps, [claim]))):
            hedge, weight = ("", weight) if share >= _MOSTLY else ("often ", weight * _VAGUE)
            names.append(_Name(weight * telling, hedge + claim, (claim,)))
    return sorted(names, reverse=True) or [_Name(0, _MIXED, ())]


def _longer_names(steps: Steps, rows: np.ndarray, name: _Name) -> list[_Name]:
    """`name` with each claim that tells `rows` from the other steps that it fits, the best first."""
    doings, quotations = _doings(steps, rows), steps.claims.quotations(rows, typical_words(steps, rows))
    usual = _share(steps, name.claims) if name.claims else 1
    enough = _OFTEN if name.text.startswith("often") else _MOSTLY
    names = []
    for claim, weight in (doings | dict.fromkeys(MANNERS, 1.0) | dict.fromkeys(quotations, _VAGUE)).items():
        both = (*name.claims, claim)
        share = _share(steps, both, rows)
        is_stray_word = claim.startswith("with “") and share < _OFTEN  # It is likely one question's.
        if not is_stray_word and (telling := _telling(share, _share(steps, both) / usual)):
            hedge = "" if share >= enough else "often " if share >= _OFTEN else "sometimes "
            text = f"{name.text}{' and' if claim in doings else ','} {hedge}{claim}"
            names.append(_Name(weight * telling, text, name.claims if hedge else both))
    return sorted(names, reverse=True)


def _names(steps: Steps, rows: Mapping[int, np.ndarray]) -> dict[int, _Name]:
    """Each feature's name. Of those that would share one, the one that it says most of keeps it."""
    best = {number: _plain_names(steps, of_feature)[0] for number, of_feature in rows.items()}
    names, taken = {}, {_MIXED}
    for number in sorted(best, key=lambda number: -best[number].telling):
        name = best[number]
        longer = [each for each in _longer_names(steps, rows[number], name) if each.text not in taken]
        is_of_labels = not set(name.claims).isdisjoint(steps.claims.of_labels)
        # A move is made in many ways, so its name says which, if one stands out.
        if longer and (name.text in taken or (is_of_labels and "sometimes" not in longer[0].text)):
            name = longer[0]
        names[number] = name
        taken.add(name.text)
    return names


def _shares(kinds: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, float]:
    shares = {name: round(float(at[rows].mean()), 4) for name, at in kinds.items() if at[rows].any()}
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def name_behaviours(
    features: Sequence[Feature], fitted: Steps, held_out: Steps, threshold: float
) -> list[Feature]:
    """`features`, each live behaviour among them with its `behaviour` and a label."""
    live = [feature for feature in features if feature.is_behaviour and not feature.dead]
    rows = {each.number: strongest_rows(fitted, each.number, threshold * each.maximum) for each in live}
    named = list(features)
    for number, (_, name, claims) in _names(fitted, rows).items():
        bound, strongest = threshold * features[number].maximum, rows[number]
        on, tested = fitted.dense(number) > bound, strongest_rows(held_out, number, bound)
        by_question = question_dependence(on, fitted.questions)
        by_layout = layout_dependence(on, fitted.claims.formats)
        openings = fitted.claims.openings(strongest).most_common(_SHOWN)
        behaviour = Behaviour(
            name=name,
            claims=claims,
            steps=len(strongest),
            fit=_share(fitted, claims, strongest) if claims else None,
            usual_fit=_share(fitted, claims) if claims else None,
            held_out_fit=_held_out_fit(held_out, claims, tested),
            moves=_shares(fitted.claims.moves, strongest),
            marks=_shares(fitted.claims.marks, strongest),
            openings={opening: round(count / len(strongest), 4) for opening, count in openings},
            typical_steps=typical_steps(fitted, number, bound),
            question_dependence=by_question,
            layout_dependence=by_layout,
            follows=tuple(
                what
                for what, share in (("topic", by_question), ("layout", by_layout))
                if (share or 0) > FOLLOWS
            ),
        )
        named[number] = replace(
            features[number], behaviour=behaviour, label=name, label_source="rule-derived"
        )
    return named


def _held_out_fit(held_out: Steps, claims: Sequence[str], rows: np.ndarray) -> float | None:
    can_tell = len(rows) >= LEAST_FIRINGS and held_out.claims.bearing_out(claims) is not None
    return _share(held_out, claims, rows) if can_tell else None


def with_final_labels(features: Sequence[Feature]) -> list[Feature]:
    """`features` with no behaviour's label twice, and each saying whether it follows topic or layout."""
    final, uses = list(features), defaultdict[str, int](int)
    for feature in features:
        if feature.behaviour:
            label = feature.label or feature.behaviour.name
            uses[label.casefold()] += 1
            notes = [f"variant {uses[label.casefold()]}"] if uses[label.casefold()] > 1 else []
            notes += (
                [f"follows {' and '.join(feature.behaviour.follows)}"] if feature.behaviour.follows else []
            )
            final[feature.number] = replace(
                feature,
                label=f"{label} ({', '.join(notes)})" if notes else label,
                label_source=feature.label_source if feature.label else "rule-derived",
            )
    return final


def move_behaviours(steps: Steps) -> dict[str, tuple[float, ...]]:
    """For each move, the activations of the behaviour features in a step that is typical of it.

    The mean over all its steps would blur its kinds into something that no step has. So this is the mean over
    the 20 that lean most its way, with no more features active than they have.
    """
    if not steps.behaviours:
        return {}
    values, typical = steps.activations[:, steps.behaviours.start : steps.behaviours.stop].toarray(), {}
    for move, makes_it in steps.claims.moves.items():
        of_move = values[makes_it]
        leaning = of_move @ (of_move.mean(0) - values.mean(0))
        chosen = of_move[np.argsort(-leaning, kind="stable")[:_TYPICAL_STEPS]]
        mean = chosen.mean(0, dtype=np.float64)
        mean[np.argsort(-mean)[np.count_nonzero(chosen, axis=1).max() :]] = 0
        typical[move] = tuple(mean.round(4).tolist())
    return typical
