"""Eq. 10 as written: sample M next steps, merge equivalent ones, vote, and go on from the winner."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache

import numpy as np

from ssae._version import __version__
from ssae.files import digest
from ssae.llm import LLM, Decoding, Prompt
from ssae.llm.config import SampleConfig
from ssae.llm.questions import Question, prompt_template
from ssae.probing.arithmetic import NUMBER, calculations, value_of
from ssae.traces import Step, Trace, extract_answer, group_answers, question_hash, same_answer
from ssae.traces.extraction import marked_answer
from ssae.voting.config import USUAL_TAU, StepwiseConfig
from ssae.voting.methods import compared
from ssae.voting.results import Accuracy, Vote, Voting
from ssae.voting.scores import Scorer


@dataclass
class _Path:
    question: Question
    prompt: str
    tau: float
    lines: list[str] = field(default_factory=list)
    """An empty one ends a paragraph, or else the solution."""

    @property
    def steps(self) -> list[str]:
        return [line.strip() for line in self.lines if line.strip()]

    @property
    def has_ended(self) -> bool:
        has_stopped = [line.strip() for line in self.lines[-2:]] == ["", ""]
        return has_stopped or marked_answer("\n".join(self.steps)) is not None

    @property
    def answer(self) -> str | None:
        return extract_answer("\n".join(self.steps)) if self.has_ended else None


def _result(step: str) -> Hashable:
    if (found := calculations(step)) and len(last := found[-1].right) == 1:
        return value_of(last[0].text)
    return frozenset(map(value_of, NUMBER.findall(step))) or " ".join(re.findall(r"\w+", step.casefold()))


def merged(steps: Sequence[str]) -> list[Hashable]:
    """Steps are equivalent if they give one final answer, else one result, else the same numbers or words."""
    answers = group_answers([marked_answer(step) for step in steps])
    return [
        _result(step) if answer is None else (answer,) for step, answer in zip(steps, answers, strict=True)
    ]


def elect(steps: Sequence[str], log_scores: Sequence[float], tau: float) -> str:
    """The heaviest step of the heaviest group."""
    groups, weights = merged(steps), [math.exp(tau * (own - max(log_scores))) for own in log_scores]
    by_group = defaultdict(list)
    for group, weight in zip(groups, weights, strict=True):
        by_group[group].append(weight)
    ranks = [
        (math.fsum(by_group[group]), weight, digest(step), step)
        for step, group, weight in zip(steps, groups, weights, strict=True)
    ]
    return max(ranks)[-1]


def _log_scores(
    paths: Sequence[_Path], choices: Sequence[Sequence[str]], scorer: Callable[[], Scorer]
) -> list[list[float]]:
    """An empty line cannot be right or wrong, so it gets the mean of its rivals' scores."""
    traces = {
        (number, step): Trace("", path.question.text, tuple(map(Step, [*path.steps, step.strip()])))
        for number, (path, steps) in enumerate(zip(paths, choices, strict=True))
        if path.tau and len(set(merged(steps))) > 1
        for step in steps
        if step.strip()
    }
    found = dict(zip(traces, scorer()(list(traces.values()))["last"].tolist(), strict=True)) if traces else {}
    scores = []
    for number, steps in enumerate(choices):
        usual = float(np.mean([found[number, step] for step in steps if (number, step) in found] or [0]))
        scores.append([found.get((number, step), usual) for step in steps])
    return scores


def vote_stepwise(
    questions: Sequence[Question],
    llm: LLM,
    sampling: SampleConfig,
    config: StepwiseConfig,
    tau: float | None,
    open_scorer: Callable[[], Scorer],
) -> Voting:
    """Each question is solved twice: under `tau`, and under 0. While they agree, they share samples."""
    tau, scorer = USUAL_TAU if tau is None else tau, cache(open_scorer)
    before, after = prompt_template(sampling, llm.chat, questions)
    pairs = [[_Path(own, before + own.text + after, power) for power in (tau, 0)] for own in questions]
    decoding = Decoding(config.step_tokens, sampling.temperature, sampling.top_p, sampling.seed, ("\n",))
    scored = 0
    while live := [p for pair in pairs for p in pair if not p.has_ended and len(p.steps) < config.max_steps]:
        prompts = [Prompt(path.prompt, "".join(f"{line}\n" for line in path.lines)) for path in live]
        replies = llm.generate(prompts, decoding, sampling.samples, title=f"Line {len(live[0].lines) + 1}")
        # After worked examples, a model ends its solution by making up the next question.
        choices = [["" if r.text.startswith("Question:") else r.text for r in own] for own in replies]
        for path, steps, scores in zip(live, choices, _log_scores(live, choices, scorer), strict=True):
            path.lines.append(elect(steps, scores, path.tau))
            scored += len(steps) * any(scores)

    votes = []
    for guided, plain in pairs:
        gold, answers = guided.question.gold, (guided.answer, plain.answer)
        correct, plain_correct = (None if gold is None else same_answer(gold, own) for own in answers)
        votes.append(Vote(guided.question.text, *answers, gold, correct, plain_correct, tuple(guided.steps)))
    accuracy = None
    if known := [own for own in votes if own.gold is not None]:
        outcomes = {
            "majority": np.array([own.majority_correct for own in known]),
            "probe-guided": np.array([own.correct for own in known]),
        }
        hashes = np.array([question_hash(own.question) for own in known], np.uint64)
        found = compared(outcomes, hashes, {"probe-guided": (f"tau {tau:g}",)}, {})
        accuracy = Accuracy(len(known), (sampling.samples,), found)
    settings = asdict(sampling) | asdict(config) | {"tau": tau, "llm": llm.name}
    return Voting(
        scorer().checker.model if scored else None, settings, __version__, scored, accuracy, tuple(votes)
    )
