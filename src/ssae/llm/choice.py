"""`--prefer` and `--avoid`: choose each next line by its move.

The first line drawn is what the model would have written anyway. It gives way only to one that is clearly
better, so where no candidate has the move, the text is unsteered.
"""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ssae import bundled
from ssae.backbone.runtime import Runtime
from ssae.errors import SSAEError, flag
from ssae.llm.growing import Solution
from ssae.llm.language_model import LLM, Reply
from ssae.llm.llm_config import Preference, StopConfig
from ssae.llm.stepping import step_in
from ssae.llm.stopping import WORTH_ASKING, Stopper
from ssae.settings import Use
from ssae.store.inputs import Inputs
from ssae.traces import Step, Trace, split_steps
from ssae.traces.steps.garbling import garbling

_MARGIN = 0.1
"""By how much a line's probability of the move must beat that of the first line drawn."""
_CONTEXT_STEPS = 6
"""A line is judged after the question and so many steps. Each candidate reads them again."""
_HAS_CONTENT = re.compile(r"[^\W_]")


def open_judge(model: str | None, runtime: Runtime) -> Inputs:
    """The model that names moves. Its weights are loaded when it first reads a trace."""
    inputs = Inputs.open(
        [Trace("", "", ())], model, Use(runtime), default=bundled.THINKING_MODEL, pooled=True
    )
    if inputs.head is None:
        raise SSAEError(f"{flag('judge', model)} has no head for moves. Fit one with `ssae fit-moves`.")
    return inputs


def open_stopper(config: StopConfig, llm: LLM, judge: Callable[[], Inputs]) -> Stopper | None:
    """The stopper that `config` asks for, if any. `judge` is opened only if it is needed."""
    if not config.stop_when_settled and config.stop_probability != StopConfig.stop_probability:
        raise SSAEError(f"{flag('stop_probability')} applies only with {flag('stop_when_settled')}.")
    if config == StopConfig():
        return None
    if not llm.think_tags("<think>"):
        raise SSAEError(
            f"{llm.name} does not think here, so it has no thinking to end. Give a model that does, try "
            f"{flag('enable_thinking', True)}, or limit this one with {flag('max_tokens')}."
        )
    inputs = judge() if config.stop_when_settled or llm.is_served else None
    if config.stop_when_settled and inputs and not set(WORTH_ASKING) <= set(chain(*inputs.names)):
        raise SSAEError(f"{flag('judge')} must know these moves and marks: {', '.join(WORTH_ASKING)}.")
    return Stopper(config, inputs)


def _rivals(solution: Solution, pool: Sequence[Reply]) -> list[Reply]:
    """The lines that may take the first one's place. Copies would make a preferred move loop."""
    taken = {*solution.steps, step_in(pool[0].text)}
    distinct = {step_in(line.text): line for line in reversed(pool)}
    return [line for step, line in reversed(distinct.items()) if step not in taken and not garbling(step)]


class MoveChooser:
    """A `Chooser`. A line scores the probabilities of the preferred moves, less those of the avoided ones."""

    def __init__(self, preference: Preference, judge: Inputs, temperature: float) -> None:
        self.candidates, self.step_tokens = preference.candidates, preference.step_tokens
        self._judge, known = judge, list(chain(*judge.names))
        for name in (*preference.prefer, *preference.avoid):
            if name not in known:
                raise SSAEError(f"There is no move or mark {name!r}. Choose from {', '.join(known)}.")
        if both := set(preference.prefer) & set(preference.avoid):
            raise SSAEError(f"{min(both)} is both preferred and avoided. Give it once.")
        if not temperature:
            raise SSAEError(
                f"At {flag('temperature', 0)} all candidates are the same, so none can be chosen. Raise it."
            )
        self._signs = dict.fromkeys(preference.prefer, 1) | dict.fromkeys(preference.avoid, -1)
        self.record = {
            "prefer": sorted(set(preference.prefer)),
            "avoid": sorted(set(preference.avoid)),
            "candidates": self.candidates,
            "step_tokens": self.step_tokens,
            "judge": judge.labeller,
        }

    @property
    def tokenizer(self) -> Any:
        return self._judge.model.layout.tokenizer

    def _scores(self, lines: Sequence[tuple[Solution, Reply]]) -> list[float]:
        """For each line, the mean score of its steps."""
        traces, counts = [], []
        for solution, line in lines:
            steps = [step.text for step in split_steps(step_in(line.text))] or [step_in(line.text)]
            context = [step.text for step in split_steps(solution.text)][-_CONTEXT_STEPS:]
            traces.append(Trace("", solution.question, tuple(map(Step, context + steps))))
            counts.append(len(steps))
        scores = []
        for stored, count in zip(self._judge.of(traces).encoded() if traces else (), counts, strict=True):
            rows = stored.rows.slice(len(stored.rows) - count).to_pylist()
            scores.append(float(np.mean(list(map(self._score, rows)))))
        return scores

    def _score(self, row: dict[str, Any]) -> float:
        """An unfamiliar step has no probabilities, and gets the lowest score."""
        if row["move"] is None:
            return sum(min(sign, 0) for sign in self._signs.values())
        found = row["move_probabilities"] | row.get("mark_probabilities", {})
        return sum(found[name] * sign for name, sign in self._signs.items())

    def __call__(self, solutions: Sequence[Solution], pools: list[list[Reply]]) -> list[Reply]:
        chosen = [pool[0] for pool in pools]
        # An empty line, a bare bracket and the end of a solution are not steps to be steered.
        rivals = {
            at: lines
            for at, pool in enumerate(pools)
            if _HAS_CONTENT.search(step_in(pool[0].text)) and (lines := _rivals(solutions[at], pool))
        }
        firsts = self._scores([(solutions[at], chosen[at]) for at in rivals])
        to_beat = {at: score + _MARGIN for at, score in zip(rivals, firsts, strict=True)}
        highest = sum(sign > 0 for sign in self._signs.values())
        entrants = [(at, line) for at, lines in rivals.items() if to_beat[at] < highest for line in lines]
        scores = self._scores([(solutions[at], line) for at, line in entrants])
        for (at, line), score in zip(entrants, scores, strict=True):
            if score > to_beat[at]:
                chosen[at], to_beat[at] = line, score
        return chosen
