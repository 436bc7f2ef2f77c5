"""Changes to a model's own solutions that a vector should bring about: a step put in, or one left out.

Labelled traces are often another model's, in another style. A vector that is trained on them in their own
context learns that style. So only the words that open a move are taken from them, and the places where it
comes, and these are put into the steered model's text.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from ssae.errors import SSAEError
from ssae.store.step_labels import Labelled
from ssae.traces import question_hash

_WORD_ENDS = re.compile(r"(?<=\S)(?=\s|\Z)")
_MOST_WORDS = 8
_FEWEST_WORDS = 3
_LONGEST_RUN = 8
"""A longer run counts as this long, so that no loop outweighs the rest."""
_FEWEST_OPENINGS = 5
_PRECISION = 0.7
"""Words open a move if this share of the steps that start with them show it."""
_PARAGRAPH = "\n\n"


class SolutionEdit(NamedTuple):
    """After the first `kept` characters of a solution, it goes on with `text`."""

    kept: int
    text: str


Editor = Callable[[Labelled, random.Random], SolutionEdit | None]
"""Draws an edit of a solution, if it has a place for one."""


def _beginnings(text: str) -> list[str]:
    """The first three words, the first four, and so on. A shorter step is its own beginning.

    A full stop is left off. A model that finishes the sentence itself says what it will check, and then does.
    """
    ends = [match.start() for match in _WORD_ENDS.finditer(text)][:_MOST_WORDS]
    return [text[:end].rstrip(".") for end in ends[min(_FEWEST_WORDS, len(ends)) - 1 :]]


def openings(traces: Sequence[Labelled], name: str) -> Counter[str]:
    """The words that open a run of steps of the move, each with the number of steps in such runs.

    They are the longest beginning of the run that recurs under another question, so that it says nothing of
    its own, and that is mostly followed by the move.
    """
    steps, showing = Counter[str](), Counter[str]()
    questions: dict[str, set[int]] = defaultdict(set)
    runs: list[tuple[list[str], int]] = []
    for trace, shows in traces:
        question = question_hash(trace.question)
        labelled = [
            (_beginnings(s.text), name in labels)
            for s, labels in zip(trace.steps, shows, strict=True)
            if labels
        ]
        for is_shown, group in groupby(labelled, lambda one: one[1]):
            run = [beginnings for beginnings, _ in group]
            steps.update(chain(*run))
            if is_shown:
                runs.append((run[0], min(len(run), _LONGEST_RUN)))
                showing.update(chain(*run))
                for beginning in chain(*run):
                    questions[beginning].add(question)
    if len(runs) < _FEWEST_OPENINGS:
        raise SSAEError(
            f"{len(runs)} steps of the data enter {name}, and a vector needs {_FEWEST_OPENINGS}. "
            "Give more traces, or those of a model that shows it."
        )

    def is_typical(beginning: str) -> bool:
        return len(questions[beginning]) > 1 and showing[beginning] >= _PRECISION * steps[beginning]

    found = [(typical[-1], count) for first, count in runs if (typical := list(filter(is_typical, first)))]
    if len(found) < _FEWEST_OPENINGS:
        found = [(first[0], count) for first, count in runs if first]
    return Counter(opening for opening, count in found for _ in range(count))


def _entry_rates(traces: Sequence[Labelled], name: str) -> Callable[[frozenset[str] | None], float]:
    """How often the move is entered after a step with given labels, or (for None) at the start."""
    places, entries = Counter[str | None](), Counter[str | None]()
    for _, shows in traces:
        for before, now in zip([frozenset([None]), *shows], shows, strict=False):
            if now and name not in before:
                places.update(before)
                entries.update(before if name in now else ())
    usual = entries.total() / max(places.total(), 1)

    def rate(before: frozenset[str] | None) -> float:
        known = [label for label in ([None] if before is None else before) if places[label]]
        return max(((entries[label] + usual) / (places[label] + 1) for label in known), default=usual)

    return rate


def _place(solution: Labelled, number: int) -> tuple[int, str]:
    """Where the text before step `number` ends, and the white space that leads on to a step."""
    steps, text = solution.trace.steps, solution.trace.text
    if number == 0:
        return steps[0].start or 0, ""
    end = steps[number - 1].end or 0
    between = text[end : steps[number].start] if number < len(steps) else ""
    return end, between if between.isspace() else _PARAGRAPH


def inserting(traces: Sequence[Labelled], name: str, at_paragraphs: bool) -> Editor:
    """Opens the move at a boundary or at the end, mostly after such steps as it follows in `traces`."""
    found, rate = list(openings(traces, name).elements()), _entry_rates(traces, name)

    def edit(solution: Labelled, draw: random.Random) -> SolutionEdit | None:
        if not solution.shows:
            return None
        before = [None, *solution.shows][: len(solution.shows) + (not solution.trace.cut_off)]
        weights = [0 if labels and name in labels else rate(labels) ** 2 for labels in before]
        places = [_place(solution, number) for number in range(len(before))]
        if at_paragraphs:  # The model is not steered where it ends its reply.
            weights = [
                w * (_PARAGRAPH in space)
                for w, (_, space) in zip(weights, places[: len(solution.shows)], strict=False)
            ]
        if not any(weights):
            return None
        kept, space = draw.choices(places[: len(weights)], weights)[0]
        return SolutionEdit(kept, space + draw.choice(found))

    return edit


def skipping(name: str) -> Editor:
    """Goes from the start of a step of the move to the next that is none, or to the thinking's end."""

    def edit(solution: Labelled, draw: random.Random) -> SolutionEdit | None:
        others = [number for number, labels in enumerate(solution.shows) if name not in labels]
        skipped = [
            n for n, labels in enumerate(solution.shows) if name in labels and n < max(others, default=0)
        ]
        if not skipped:
            return None
        number = draw.choice(skipped)
        kept, space = _place(solution, number)
        steps, target = solution.trace.steps, next(n for n in others if n > number)
        if number and steps[number - 1].thinking and not steps[target].thinking:
            first = next(n for n in range(number, target + 1) if not steps[n].thinking)
            return SolutionEdit(kept, solution.trace.text[steps[first - 1].end : steps[first].end])
        return SolutionEdit(kept, space + steps[target].text)

    return edit
