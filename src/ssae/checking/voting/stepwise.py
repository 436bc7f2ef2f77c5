"""Eq. 10 as written: sample M next steps, merge equivalent ones, vote, and go on from the winner."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ssae._version import __version__
from ssae.checking.voting.methods import compared
from ssae.checking.voting.scores import Scorer
from ssae.checking.voting.trust import UNFAMILIAR, default_tau
from ssae.checking.voting.vote_config import StepwiseConfig
from ssae.checking.voting.votes import Accuracy, Vote, Voting
from ssae.console import log
from ssae.files import digest
from ssae.llm import LLM, Decoding, Reply
from ssae.llm.llm_config import SampleConfig
from ssae.llm.prompts import STOP, Question, prompt_template
from ssae.llm.stepping import Draft, step_in, write_stepwise
from ssae.traces import Step, Trace, extract_answer, group_answers, make_trace, question_hash, same_answer
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.calculations.arithmetic import calculations
from ssae.traces.calculations.expressions import NUMBER, value_of
from ssae.traces.steps.markup import regions

_CHAT_STEPS, _PLAIN_STEPS = 2048, 24


@dataclass
class _Path(Draft):
    question: Question
    tau: float

    def add(self, line: Reply) -> None:
        super().add(line)
        self.has_ended |= self.has_concluded

    @property
    def answer(self) -> str | None:
        """A solution that was cut off, or ended while it was thinking, has none."""
        is_whole = not self.cut_off and not regions(self.text)[-1].thinking
        return extract_answer(self.text) if is_whole else None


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


def elect(lines: Sequence[str], log_scores: Sequence[float], tau: float) -> str:
    """The heaviest line of the heaviest group, where a line weighs its score to the power `tau`."""
    groups = merged(list(map(step_in, lines)))
    weights = [math.exp(tau * (score - max(log_scores))) for score in log_scores]
    by_group = defaultdict(list)
    for group, weight in zip(groups, weights, strict=True):
        by_group[group].append(weight)
    ranks = [
        (math.fsum(by_group[group]), weight, digest(line), line)
        for line, group, weight in zip(lines, groups, weights, strict=True)
    ]
    return max(ranks)[-1]


def _log_scores(
    paths: Sequence[_Path], choices: Sequence[Sequence[str]], scorer: Scorer
) -> list[list[float]]:
    """An empty line cannot be right or wrong, so it gets the mean of its rivals' scores."""
    traces = {
        (number, step): Trace("", path.question.text, tuple(map(Step, [*path.steps, step])))
        for number, (path, steps) in enumerate(zip(paths, choices, strict=True))
        if path.tau and len(set(merged(steps))) > 1
        for step in steps
        if step
    }
    found = dict(zip(traces, scorer(list(traces.values()))["last"].tolist(), strict=True)) if traces else {}
    scores = []
    for number, steps in enumerate(choices):
        usual = float(np.mean([found[number, step] for step in steps if (number, step) in found] or [0]))
        scores.append([found.get((number, step), usual) for step in steps])
    return scores


def _leave_unfamiliar_to_majority(pairs: Sequence[list[_Path]], scorer: Scorer) -> int:
    """Replace the guided solution where the checker does not know the majority's kind, and count those."""
    count = 0
    for pair in pairs:
        plain = pair[1]
        if any(plain.steps) and scorer.checker.unfamiliar(make_trace(plain.question.text, plain.steps)):
            pair[0] = plain
            count += 1
    return count


def vote_stepwise(
    questions: Sequence[Question],
    llm: LLM,
    sampling: SampleConfig,
    config: StepwiseConfig,
    tau: float | None,
    scorer: Scorer,
) -> Voting:
    """Each question is solved twice: under `tau`, and under 0. While they agree, they share samples."""
    llm.require_continuing()
    config = replace(config, max_steps=config.max_steps or (_CHAT_STEPS if llm.chat else _PLAIN_STEPS))
    assert config.max_steps is not None
    is_default, notes = tau is None, []
    if tau is None:
        tau, note = default_tau(scorer.checker)
        if note:
            log.warning("%s", note)
            notes.append(note)
    before, after = prompt_template(sampling, llm.chat, questions)
    pairs = [
        [_Path(before + question.text + after, question, power) for power in (tau, 0)]
        for question in questions
    ]
    scored = 0

    def choose(paths: Sequence[_Path], pools: list[list[Reply]]) -> list[Reply]:
        nonlocal scored
        choices = [[line.text for line in pool] for pool in pools]
        scores = _log_scores(paths, [list(map(step_in, lines)) for lines in choices], scorer)
        scored += sum(len(row) for row in scores if any(row))
        winners = map(elect, choices, scores, [path.tau for path in paths])
        return [pool[texts.index(won)] for pool, texts, won in zip(pools, choices, winners, strict=True)]

    decoding = Decoding(
        config.step_tokens, sampling.temperature, sampling.top_p, sampling.seed, STOP if before else ()
    )
    paths = [path for pair in pairs for path in pair]
    write_stepwise(llm, paths, decoding, choose, samples=sampling.samples, max_steps=config.max_steps)

    if unfinished := sum(any(path.cut_off for path in pair) for pair in pairs):
        notes.append(f"Questions with a solution that was cut off, and so has no answer: {unfinished}.")
        log.warning("%s", notes[-1])
    if is_default and tau and (count := _leave_unfamiliar_to_majority(pairs, scorer)):
        notes.append(UNFAMILIAR.format(count=count))
        log.warning("%s", notes[-1])
    votes = []
    for guided, plain in pairs:
        gold, answers = guided.question.gold, (guided.answer, plain.answer)
        correct, plain_correct = (None if gold is None else same_answer(gold, answer) for answer in answers)
        votes.append(Vote(guided.question.text, *answers, gold, correct, plain_correct, tuple(guided.steps)))
    accuracy = None
    if known := [vote for vote in votes if vote.gold is not None]:
        outcomes = {
            "majority": np.array([vote.majority_correct for vote in known]),
            "probe-guided": np.array([vote.correct for vote in known]),
        }
        hashes = np.array([question_hash(vote.question) for vote in known], np.uint64)
        found = compared(outcomes, hashes, {"probe-guided": (f"tau {tau:g}",)}, {})
        accuracy = Accuracy(len(known), (sampling.samples,), found)
    settings = asdict(sampling) | asdict(config) | asdict(llm.config.chat) | llm.conditions
    settings |= {"tau": tau, "llm": llm.name}
    llm.end_job()
    model = scorer.checker.model if scored else None
    return Voting(model, settings, __version__, scored, accuracy, tuple(votes), notes=tuple(notes))
