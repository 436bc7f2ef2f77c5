"""A served model's samples, whose thinking may end early.

A server cannot be interrupted at a paragraph's end, so it writes a stretch of tokens at a time. What it wrote
past the place where the thinking is ended is dropped, and counts among the tokens of asking.
"""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from ssae.backbone.chat_template import ThinkTags
from ssae.console import progress, without_notes
from ssae.llm.forcing import request_for_answer
from ssae.llm.growing import token_ids
from ssae.llm.language_model import FORCED, LLM, Decoding, Prompt, Reply
from ssae.llm.stopping import Stopper, Thinking

_STRETCH = 128


@dataclass(eq=False)
class _Sample:
    thinking: Thinking
    text: str = ""
    seen: int = 0
    """So many characters of `text` have been searched for places."""
    reply: Reply | None = None


@dataclass(frozen=True)
class StoppedWriter:
    """`decoding` is that of whole samples."""

    llm: LLM
    stopper: Stopper
    decoding: Decoding

    def _count(self, text: str) -> int:
        """A server does not hand out its tokenizer, so the judge's stands in."""
        assert self.stopper.judge is not None
        return len(token_ids(self.stopper.judge.model.layout.tokenizer, text))

    def _goes_to_next_place(self, sample: _Sample, tags: ThinkTags) -> bool:
        """Whether the text has another place, or the end of its thinking."""
        tag, thinking = tags.closes.strip(), sample.thinking
        ends = re.compile(rf"\n\n|{re.escape(tag)}").finditer(sample.text, max(sample.seen - len(tag), 0))
        for found in (found for found in ends if found.end() > sample.seen):
            sample.seen, text = found.end(), sample.text[: found.end()]
            reaches = thinking.ends if found[0] == tag else thinking.reaches_place
            if reaches(text, thinking.tokens + self._count(text[len(thinking.text) :])):
                return True
        return False

    def _ask_at_places(self, samples: Sequence[_Sample]) -> None:
        """Go through what is new in `samples`, and give those their reply whose thinking ends there."""
        tags_of = {one: tags for one in samples if (tags := self.llm.think_tags(one.text))}
        while here := [
            one for one, tags in tags_of.items() if not one.reply and self._goes_to_next_place(one, tags)
        ]:
            wanted = self.stopper.to_ask([one.thinking for one in here])
            asked = {
                one: request_for_answer(one.thinking.text, tags_of[one])
                for one in here
                if one.thinking in wanted
            }
            prompts = [
                Prompt(one.thinking.question, one.thinking.text + words) for one, words in asked.items()
            ]
            for (one, words), (answer,) in zip(
                asked.items(), self.llm.generate(prompts, FORCED), strict=True
            ):
                if self.stopper.ends_with(one.thinking, answer, self._count(words + answer.text)):
                    one.thinking.asking_tokens += self._count(one.text[len(one.thinking.text) :])
                    one.reply = one.thinking.reply(words + answer.text, answer.cut_off)

    def _write(self, prompts: Sequence[str], number: int) -> list[Reply]:
        """The sample with this `number` of each prompt."""
        samples, limit, written = (
            [_Sample(Thinking(prompt)) for prompt in prompts],
            self.decoding.max_tokens,
            0,
        )
        seed = self.decoding.seed_of(Prompt(""), number)
        while live := [one for one in samples if not one.reply]:
            decoding = replace(self.decoding, max_tokens=min(_STRETCH, limit - written), seed=seed)
            stretches = self.llm.generate([Prompt(one.thinking.question, one.text) for one in live], decoding)
            written += decoding.max_tokens
            for one, (stretch,) in zip(live, stretches, strict=True):
                one.text += stretch.text
            self._ask_at_places(live)
            for one, (stretch,) in zip(live, stretches, strict=True):
                if not one.reply and (written >= limit or not (stretch.cut_off and stretch.text)):
                    one.reply = one.thinking.unforced(Reply(one.text, stretch.cut_off), self._count(one.text))
        return [one.reply for one in samples if one.reply]

    def pools(self, prompts: Sequence[str], samples: int) -> Generator[tuple[int, list[Reply]], None, None]:
        """As `LLM.stream`."""
        size = self.llm.config.llm_concurrency
        with progress("Sampling", len(prompts) * samples) as advance:
            for first in range(0, len(prompts), size):
                by_number = []
                for number in range(samples):
                    with without_notes():
                        by_number.append(self._write(prompts[first : first + size], number))
                    advance(len(by_number[-1]))
                yield from enumerate(map(list, zip(*by_number, strict=True)), first)
