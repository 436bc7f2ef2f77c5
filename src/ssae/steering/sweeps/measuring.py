"""Judged solutions to the figures of arms. All arms see the same questions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ssae import resampling
from ssae.llm.growing import token_ids
from ssae.llm.sample import is_solved
from ssae.resampling import Estimate
from ssae.steering.sweeps.rules import NAMES, shown_by_rules
from ssae.steering.sweeps.sweep_results import Arm, Measures
from ssae.store.inputs import Inputs
from ssae.store.step_labels import labelled_by_head
from ssae.traces import question_hash
from ssae.traces.steps.garbling import garbling

Figures = dict[str, resampling.Jackknifed]
"""For each field of `Measures`, what `resampling.jackknife` gives."""


class Key(NamedTuple):
    move: str
    method: Any
    strength: float


@dataclass(frozen=True)
class JudgedSolution:
    """What the figures need of one solution."""

    question: int
    by_model: list[frozenset[str]]
    """For each step, its move, its marks and the number of its strongest behaviour feature."""
    by_rules: list[set[str]]
    is_correct: bool | None
    tokens: int
    extra_tokens: int
    is_garbled: bool
    is_cut_off: bool


def judged(inputs: Inputs, tokenizer: Any) -> list[JudgedSolution]:
    """The solutions of `inputs`. Their moves are kept in the cache, for a later sweep in the same folder."""
    behaviours = inputs.groups.get("behaviour", range(0))
    solutions = []
    for stored in inputs.encoded():
        trace, shows = labelled_by_head(stored, behaviours)
        solution = JudgedSolution(
            question=question_hash(trace.question),
            by_model=[labels for labels in shows if labels],
            by_rules=shown_by_rules(trace),
            is_correct=is_solved(trace),
            tokens=len(token_ids(tokenizer, trace.text)),
            extra_tokens=trace.metadata.get("extra_tokens", 0),
            is_garbled=garbling(trace.text) is not None,
            is_cut_off=trace.cut_off,
        )
        solutions.append(solution)
    return solutions


def _figures(solutions: Sequence[JudgedSolution], move: str) -> Figures:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(solution, name) for solution in solutions], float)

    is_sound, correct = column("is_garbled") == 0, column("is_correct")
    metrics = {
        "accuracy": resampling.mean(correct == 1, ~np.isnan(correct)),
        "tokens": resampling.mean(column("tokens")),
        "garbled": resampling.share(column("is_garbled")),
        "cut_off": resampling.share(column("is_cut_off")),
    }
    for suffix, judge in (("", "by_model"), ("_by_rules", "by_rules")):
        shown = [getattr(solution, judge) for solution in solutions]
        hits = np.array([sum(move in names for names in steps) for steps in shown])
        counted = is_sound & (judge == "by_model" or move in NAMES)
        metrics["steps" + suffix] = resampling.rate(hits * counted, counted * list(map(len, shown)))
        metrics["solutions" + suffix] = resampling.mean(hits > 0, counted)
    return resampling.jackknife_each(np.array([one.question for one in solutions], np.uint64), metrics)


def _measures(figures: Figures, minus: Figures | None = None) -> Measures:
    if minus:
        figures = {name: figure - minus[name] for name, figure in figures.items()}
    return Measures(
        **{name: None if np.isnan(v.value) else resampling.estimate(v) for name, v in figures.items()}
    )


def _accuracy_by_question(solutions: Sequence[JudgedSolution]) -> dict[int, float]:
    """For each question that has a gold answer, and none of whose solutions was cut off."""
    pools = defaultdict(list)
    for solution in solutions:
        pools[solution.question].append(solution)
    return {
        question: float(np.mean([bool(one.is_correct) for one in pool]))
        for question, pool in pools.items()
        if not any(one.is_cut_off or one.is_correct is None for one in pool)
    }


def _finished_change(arm: Sequence[JudgedSolution], unsteered: Sequence[JudgedSolution]) -> Estimate | None:
    """The change of accuracy on the questions that both arms finished."""
    now, before = _accuracy_by_question(arm), _accuracy_by_question(unsteered)
    questions = sorted(now.keys() & before.keys())
    if len(questions) < 2:
        return None
    steered, plain = (
        resampling.ratio(
            np.array([of_arm[question] for question in questions]), np.ones(len(questions)), True
        )
        for of_arm in (now, before)
    )
    return resampling.estimate(steered - plain)


def finished_changes(
    files: Mapping[Key, str], solutions: Mapping[str, Sequence[JudgedSolution]]
) -> dict[Key, Estimate | None]:
    """For each arm, its change of accuracy where the limit on tokens played no part."""
    return {
        key: _finished_change(solutions[file], solutions[files[Key(key.move, "unsteered", 0)]])
        for key, file in files.items()
    }


def measured(files: Mapping[Key, str], solutions: Mapping[str, Sequence[JudgedSolution]]) -> tuple[Arm, ...]:
    """The arms whose samples are in `files`, from the `solutions` of each file."""
    figures = {key: _figures(solutions[file], key.move) for key, file in files.items()}

    def arm(key: Key) -> Arm:
        def over(method: str, strength: float, compared: Sequence[str]) -> Measures | None:
            other = figures.get(Key(key.move, method, strength))
            return _measures(figures[key], other) if other and key.method in compared else None

        return Arm(
            *key,
            file=files[key],
            measures=_measures(figures[key]),
            change=over("unsteered", 0, ("vector", "random", "prompt", "choice")),
            over_prompt=over("prompt", float(np.sign(key.strength)), ("vector", "choice")),
            over_random=over("random", key.strength, ("vector",)),
            extra_tokens=float(np.mean([solution.extra_tokens for solution in solutions[files[key]]])),
        )

    return tuple(map(arm, files))
