"""Whole samples that grow a line at a time. They end where the model ends them, as other samples do."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ssae.console import Advance, progress, without_notes
from ssae.llm.language_model import LLM, Decoding, Reply
from ssae.llm.local.local_model import LocalLLM
from ssae.llm.stepping import Draft, write_stepwise

COSTS = ("tokens", "extra_tokens", "reread_tokens")


class Chooser(Protocol):
    candidates: int
    step_tokens: int

    @property
    def record(self) -> dict[str, Any]:
        """What samples say of how their lines were chosen."""

    @property
    def tokenizer(self) -> Any:
        """It counts the tokens of a served model."""

    def __call__(self, solutions: Sequence["Solution"], pools: list[list[Reply]]) -> list[Reply]:
        """One line of each pool."""


def counting_tokenizer(llm: LLM, fallback: Any) -> Any:
    """A server does not hand out its tokenizer, so that of `fallback` stands in."""
    return llm._tokenizer if isinstance(llm, LocalLLM) else fallback.tokenizer


def token_ids(tokenizer: Any, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False, verbose=False)


@dataclass
class Solution(Draft):
    question: str
    grower: "Grower"
    extra_tokens: int = 0
    reread_tokens: int = 0

    @property
    def reply(self) -> Reply:
        return Reply(self.text, self.cut_off)

    @property
    def costs(self) -> dict[str, int]:
        counts = (self.grower.count(self.text.strip()), self.extra_tokens, self.reread_tokens)
        return dict(zip(COSTS, counts, strict=True))

    def add(self, line: Reply) -> None:
        super().add(line)
        model, limit, tokenizer = self.grower.plain, self.grower.decoding.max_tokens, self.grower.tokenizer
        if model.is_served and not model.chat:  # Few servers say whether a line break or the model ended it.
            self.has_ended |= self.has_concluded
        ids = token_ids(tokenizer, self.text.rstrip() if self.has_ended else self.text)
        too_long = len(ids) > limit if self.has_ended else len(ids) >= limit
        if too_long:
            self.text = tokenizer.decode(ids[:limit], clean_up_tokenization_spaces=False)
            self.has_ended = self.cut_off = True


@dataclass(frozen=True)
class Grower:
    """Writes with `llm`, which is `plain` or a steered form of it. `decoding` is that of whole solutions."""

    llm: LLM
    plain: LLM
    chooser: Chooser
    decoding: Decoding
    template: tuple[str, str]
    """The text before each question and the text after it."""

    @property
    def tokenizer(self) -> Any:
        return counting_tokenizer(self.plain, self.chooser)

    def count(self, text: str) -> int:
        return len(token_ids(self.tokenizer, text))

    def _grow(self, solutions: Sequence[Solution], is_proven: bool, advance: Advance) -> None:
        whole, chooser, shown = self.decoding, self.chooser, 0.0

        def choose(live: Sequence[Solution], pools: list[list[Reply]]) -> list[Reply]:
            nonlocal shown
            chosen = chooser(live, pools)
            for solution, pool, line in zip(live, pools, chosen, strict=True):
                solution.extra_tokens += sum(self.count(one.text) for one in pool) - self.count(line.text)
                if solution.lines:
                    solution.reread_tokens += self.count(solution.prompt + solution.text)
            left = sum(1 - self.count(solution.text) / whole.max_tokens for solution in live)
            advance(len(solutions) - left - shown, f"line {live[0].lines + 1}")
            shown = len(solutions) - left
            return chosen

        decoding = replace(whole, max_tokens=min(chooser.step_tokens, whole.max_tokens))
        with without_notes():
            write_stepwise(
                self.llm,
                solutions,
                decoding,
                choose,
                samples=chooser.candidates,
                max_steps=whole.max_tokens,
                is_proven=is_proven,
            )
        advance(len(solutions) - shown)

    def pools(
        self, questions: Sequence[str], samples: int, at_once: int, is_proven: bool
    ) -> Generator[list[Solution], None, None]:
        """Yield the `samples` solutions of each question, in order. About `at_once` grow side by side."""
        size, (before, after) = max(at_once // samples, 1), self.template
        with progress("Sampling step by step", len(questions) * samples) as advance:
            for first in range(0, len(questions), size):
                pools = [
                    [Solution(before + question + after, question, self, number=n) for n in range(samples)]
                    for question in questions[first : first + size]
                ]
                self._grow([one for pool in pools for one in pool], is_proven or first > 0, advance)
                yield from pools
