"""Whole samples that grow a line at a time. They end where the model ends them, as other samples do."""

import logging
import string
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from ssae.console import Advance, log, progress
from ssae.llm.language_model import LLM, Decoding, Prompt, Reply
from ssae.llm.local.local_model import LocalLLM
from ssae.llm.stepping import Draft, Line, write_stepwise
from ssae.traces.answers.extraction import marked_answer
from ssae.traces.steps.endings import thinks_aloud
from ssae.traces.steps.markup import regions

COSTS = ("tokens", "extra_tokens", "reread_tokens")

_LINE_ENDS = tuple(f"{last}\n" for last in string.printable.replace("\n", "") + "。：！？")
"""A local model stops at a line break that follows text, so an empty line takes no round of its own."""


class Chooser(Protocol):
    candidates: int
    step_tokens: int

    @property
    def record(self) -> dict[str, Any]:
        """What samples say of how their lines were chosen."""

    @property
    def tokenizer(self) -> Any:
        """It counts the tokens of a served model."""

    def __call__(self, solutions: Sequence["Solution"], pools: list[list[Line]]) -> list[Line]:
        """One line of each pool."""


def counting_tokenizer(llm: LLM, fallback: Any) -> Any:
    """A server does not hand out its tokenizer, so that of `fallback` stands in."""
    return llm._tokenizer if isinstance(llm, LocalLLM) else fallback.tokenizer


def token_ids(tokenizer: Any, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False, verbose=False)


@dataclass(frozen=True)
class _Verbatim(Decoding):
    """Keeps the line break. A local reply is then `cut_off` unless the model itself has ended it."""

    def ended(self, text: str, cut_off: bool) -> Reply:
        return Reply(text, cut_off)


def _has_concluded(text: str) -> bool:
    """Whether `text` has given its answer, outside thinking and with no formula left open."""
    *earlier, last = regions(text)
    reply = text[last.start :]
    if last.thinking or (not earlier and thinks_aloud(reply)):
        return False
    is_open = reply.count("\\[") > reply.count("\\]") or reply.count("$$") % 2
    return not is_open and marked_answer(reply) is not None


@dataclass
class Solution(Draft):
    question: str
    grower: "Grower"
    text: str = ""
    is_over: bool = False
    cut_off: bool = False
    extra_tokens: int = 0
    reread_tokens: int = 0

    @property
    def start(self) -> str:
        return self.text

    @property
    def has_ended(self) -> bool:
        return self.is_over

    @property
    def reply(self) -> Reply:
        return Reply(self.text, self.cut_off)

    @property
    def costs(self) -> dict[str, int]:
        counts = (self.grower.count(self.text.strip()), self.extra_tokens, self.reread_tokens)
        return dict(zip(COSTS, counts, strict=True))

    def add(self, line: Line) -> None:
        super().add(line)
        model, decoding, tokenizer = self.grower.plain, self.grower.decoding, self.grower.tokenizer
        if model.is_served:
            is_partial = line.reply.cut_off and line.text and line.reply.text.endswith(line.text)
            self.text += line.text + ("" if is_partial else "\n")
            # A server does not say whether a line break or the model ended a reply.
            has_stopped = [text.strip() for text in self.lines[-2:]] == ["", ""]
            self.is_over = has_stopped or (not is_partial and _has_concluded(self.text))
        else:
            self.text += line.reply.text
            self.is_over = not line.reply.cut_off or not line.reply.text
        self.text, goes_on = decoding.ended(self.text, True)
        self.is_over |= not goes_on
        ids = token_ids(tokenizer, self.text.rstrip() if self.is_over else self.text)
        if len(ids) >= decoding.max_tokens + self.is_over:
            self.text = tokenizer.decode(ids[: decoding.max_tokens], clean_up_tokenization_spaces=False)
            self.is_over = self.cut_off = True
        elif (
            not self.is_over
            and isinstance(model, LocalLLM)
            and model.room(Prompt(self.prompt, self.text)) < 1
        ):
            self.is_over = self.cut_off = True


@contextmanager
def _without_notes() -> Iterator[None]:
    """Each line would otherwise have progress bars of its own."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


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

        def choose(live: Sequence[Solution], pools: list[list[Line]]) -> list[Line]:
            nonlocal shown
            chosen = chooser(live, pools)
            for solution, pool, line in zip(live, pools, chosen, strict=True):
                kept = line.text if self.llm.is_served else line.reply.text
                solution.extra_tokens += sum(self.count(one.reply.text) for one in pool) - self.count(kept)
                solution.reread_tokens += self.count(solution.prompt + solution.text) * bool(solution.lines)
            left = sum(1 - self.count(solution.text) / whole.max_tokens for solution in live)
            advance(len(solutions) - left - shown, f"line {len(live[0].lines) + 1}")
            shown = len(solutions) - left
            return chosen

        settings = (min(chooser.step_tokens, whole.max_tokens), whole.temperature, whole.top_p, whole.seed)
        decoding = Decoding(*settings) if self.llm.is_served else _Verbatim(*settings, _LINE_ENDS)
        with _without_notes():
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
