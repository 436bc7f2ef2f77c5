"""Ending a sample's thinking early: at a budget, or once its answer has settled.

Both happen at a place: the end of a paragraph of thinking, some tokens after the place before. To tell
whether the answer has settled, the model is asked for it, and then goes on as if it had not been. Asking
costs tokens, so it is done only where the code of a step since the last place says that the step works
something out, checks it, or gives an answer. The thinking ends when two answers in a row agree and the model
is sure of the second, or at once if it is far surer still.

However its thinking ends, such a sample ends with the forced answer, and has no write-up.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ssae.llm.forcing import answer_in
from ssae.llm.llm_config import StopConfig
from ssae.llm.reply_cache import Reply
from ssae.store.inputs import Inputs
from ssae.traces import Step, Trace, same_answer, split_steps
from ssae.traces.steps.markup import regions, without_think_tags

Ending = Literal["model", "budget", "settled", "limit"]

FIELDS = ("thinking_ended_by", "thinking_tokens", "asking_tokens")
"""What a sample says of its thinking."""
_TOKENS_BETWEEN_PLACES = 32
WORTH_ASKING = ("implement", "answer", "checking")
_LIKELY = 0.5
"""The model is asked after a step that has this probability of one of those."""


@dataclass(eq=False)
class Thinking:
    """One sample's thinking, as it grows."""

    question: str
    text: str = ""
    """The reply up to its latest place."""
    tokens: int = 0
    latest: str = ""
    """What it has gained since the place before."""
    answers: list[Reply] = field(default_factory=list)
    asking_tokens: int = 0
    """The tokens of the requests for an answer and of the answers, apart from those that end the sample."""
    ended_by: Ending | None = None

    def reaches_place(self, text: str, tokens: int) -> bool:
        """Whether the reply `text` of so many `tokens` ends at a new place. If so, that is now the latest."""
        is_far_enough = tokens >= self.tokens + _TOKENS_BETWEEN_PLACES
        if not (is_far_enough and text.endswith("\n\n") and regions(text)[-1].thinking):
            return False
        self.latest, self.text, self.tokens = text[len(self.text) :], text, tokens
        return True

    def ends(self, text: str, tokens: int) -> bool:
        """Note that the model has closed its thinking, with the reply `text` of so many `tokens`.

        If it has not thought at all, its work comes next, so it is left to write on, and this is False.
        """
        if not without_think_tags(text).strip():
            return False
        self.text, self.tokens, self.ended_by = text, tokens, "model"
        return True

    def reply(self, ending: str, cut_off: bool) -> Reply:
        """The whole sample, whose forced answer is `ending`."""
        record = dict(zip(FIELDS, (self.ended_by, self.tokens, self.asking_tokens), strict=True))
        return Reply(self.text + ending, cut_off, thinking=record)

    def unforced(self, reply: Reply, tokens: int) -> Reply:
        """A `reply` of so many `tokens` that has ended without a forced answer. Any thinking of it counts."""
        if not regions(reply.text)[-1].thinking:
            return reply
        self.text, self.tokens, self.ended_by = reply.text, tokens, "limit" if reply.cut_off else "model"
        return self.reply("", reply.cut_off)


@dataclass(frozen=True)
class Stopper:
    """The rules of the module. `judge` names the moves, and counts the tokens of a served model."""

    config: StopConfig
    judge: Inputs | None = None

    @property
    def record(self) -> dict[str, Any]:
        """What samples say of how they were stopped."""
        return asdict(self.config) | {"judge": self.judge and self.judge.labeller}

    def likelihoods(self, thinkings: Sequence[Thinking]) -> list[float]:
        """For each, the highest probability that one of its latest steps is `WORTH_ASKING` after."""
        assert self.judge is not None
        traces = []
        for thinking in thinkings:
            steps = split_steps(without_think_tags(thinking.latest))
            traces.append(Trace("", thinking.question, tuple(Step(step.text) for step in steps)))
        found = []
        for stored in self.judge.of(traces).encoded():
            rows = stored.rows.select(["move_probabilities", "mark_probabilities"]).to_pylist()
            named = [{**moves, **marks} for moves, marks in map(dict.values, rows) if moves]
            # The head cannot tell what an unfamiliar step does, so the model is asked.
            unknown = float(len(named) < len(rows))
            found.append(max([unknown, *(row[name] for row in named for name in WORTH_ASKING)]))
        return found

    def to_ask(self, thinkings: Sequence[Thinking]) -> list[Thinking]:
        """Those of `thinkings`, each at a new place or at its end, whose answer is wanted now."""
        budget = self.config.thinking_budget
        for thinking in thinkings:
            if budget is not None and thinking.tokens >= budget and not thinking.ended_by:
                thinking.ended_by = "budget"
        asked = [thinking for thinking in thinkings if thinking.ended_by]
        if self.config.stop_when_settled and (going := [one for one in thinkings if not one.ended_by]):
            scores = zip(going, self.likelihoods(going), strict=True)
            asked += [thinking for thinking, score in scores if score >= _LIKELY]
        return asked

    def has_settled(self, answers: Sequence[Reply], question: str = "") -> bool:
        """A new answer may have only the square of the doubt that a repeated one may have."""
        *earlier, latest = answers
        answer = answer_in(latest, question)
        is_repeated = bool(earlier) and same_answer(answer_in(earlier[-1], question), answer)
        if latest.probability is None or answer is None:  # Some servers tell no probability.
            return is_repeated
        doubt = 1 - self.config.stop_probability
        return 1 - latest.probability <= (doubt if is_repeated else doubt**2)

    def ends_with(self, thinking: Thinking, answer: Reply, tokens: int) -> bool:
        """Take the `answer` that cost so many `tokens`, and say whether the sample ends with it."""
        thinking.answers.append(answer)
        if not thinking.ended_by and self.has_settled(thinking.answers, thinking.question):
            thinking.ended_by = "settled"
        if not thinking.ended_by:
            thinking.asking_tokens += tokens
        return thinking.ended_by is not None
