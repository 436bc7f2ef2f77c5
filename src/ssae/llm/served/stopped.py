"""A served model's samples, whose thinking may end early. They grow a line at a time."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from ssae.backbone.chat_template import tags_in
from ssae.console import progress, without_notes
from ssae.llm.forcing import request_for_answer
from ssae.llm.growing import token_ids
from ssae.llm.language_model import FORCED, LLM, Decoding, Prompt, Reply
from ssae.llm.stepping import Draft, write_stepwise
from ssae.llm.stopping import Stopper, Thinking

_LINE_TOKENS = 512
"""A longer line is written in pieces."""


@dataclass
class _WatchedDraft(Draft):
    thinking: Thinking
    max_tokens: int
    tokens: int = 0

    def add(self, line: Reply) -> None:
        super().add(line)
        if not self.has_ended and self.tokens >= self.max_tokens:
            self.has_ended = self.cut_off = True

    @property
    def reply(self) -> Reply:
        return Reply(
            self.text, self.cut_off, thinking=self.thinking.record if self.thinking.ended_by else None
        )


@dataclass(frozen=True)
class StoppedWriter:
    """`decoding` is that of whole samples."""

    llm: LLM
    stopper: Stopper
    decoding: Decoding

    def count(self, text: str) -> int:
        """A server does not hand out its tokenizer, so the judge's stands in."""
        assert self.stopper.judge is not None
        return len(token_ids(self.stopper.judge.model.layout.tokenizer, text))

    def _with_endings(self, drafts: Sequence[_WatchedDraft], pools: list[list[Reply]]) -> list[Reply]:
        """Each draft's next line. Where its thinking ends, the forced answer follows, and ends the draft."""
        lines, closed, at_place = [line for (line,) in pools], [], []
        for draft, line in zip(drafts, lines, strict=True):
            text, tag = draft.text + line.text, tags_in(draft.text + line.text).closes.strip()
            draft.tokens += self.count(line.text)
            if tag in line.text:
                draft.thinking.end(text[: text.index(tag, len(draft.text)) + len(tag)], draft.tokens)
                closed.append(draft.thinking)
            elif draft.thinking.reaches_place(text, draft.tokens):
                at_place.append(draft.thinking)
        wanted = [*closed, *self.stopper.to_ask(at_place)]
        asked = {n: draft.thinking for n, draft in enumerate(drafts) if draft.thinking in wanted}
        requests = {n: request_for_answer(one.text, tags_in(one.text)) for n, one in asked.items()}
        prompts = [Prompt(drafts[n].prompt, asked[n].text + request) for n, request in requests.items()]
        for (n, request), (answer,) in zip(requests.items(), self.llm.generate(prompts, FORCED), strict=True):
            if self.stopper.ends_with(asked[n], answer, self.count(request + answer.text)):
                lines[n] = Reply(asked[n].text[len(drafts[n].text) :] + request + answer.text)
        return lines

    def pools(self, prompts: Sequence[str], samples: int) -> Generator[tuple[int, list[Reply]], None, None]:
        """As `LLM.stream`."""
        size, limit = max(self.llm.config.llm_concurrency // samples, 1), self.decoding.max_tokens
        of_lines = replace(self.decoding, max_tokens=min(limit, _LINE_TOKENS))
        with progress("Sampling", len(prompts) * samples) as advance:
            for first in range(0, len(prompts), size):
                pools = [
                    [_WatchedDraft(prompt, Thinking(prompt), limit, number=n) for n in range(samples)]
                    for prompt in prompts[first : first + size]
                ]
                drafts = [draft for pool in pools for draft in pool]
                with without_notes():
                    write_stepwise(self.llm, drafts, of_lines, self._with_endings, samples=1, max_steps=limit)
                advance(len(drafts))
                yield from enumerate(([draft.reply for draft in pool] for pool in pools), first)
