"""Questions with short answers: users' text into a prompt, and an answer out of a model that may think."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.llm.reply_cache import Reply
from ssae.traces.steps.markup import regions

# So many prompts, from all over the list, are asked first. They show whether the model is up to the rest.
_TRIAL = 32
# Fewer replies than this say too little about a model to stop a job for.
_FEWEST_TO_JUDGE = 4


class UnfitModelError(SSAEError):
    """The model's replies are of no use for the job."""


def as_data(text: str) -> str:
    """Users' text cannot end its string, and so cannot pass for a part of the prompt."""
    return json.dumps(text, ensure_ascii=False)


def _answer_in(reply: str) -> str:
    return "".join(reply[part.start : part.end] for part in regions(reply) if not part.thinking).strip()


def first_line_of(reply: str) -> str:
    """The reply's first line after any thinking, without its markup."""
    line = next(iter(_answer_in(reply).splitlines()), "").strip("*_`# ")
    line = re.sub(r"^(label|answer|category)\W*:[\s*]*", "", line, flags=re.I).rstrip(". ")
    return line[1:-1].rstrip(".") if re.fullmatch(r"[\"“'][^\"“”]*[\"”']", line) else line


def read_verdict(reply: str) -> bool | None:
    """True for a yes, False for a no, and None for any other reply."""
    verdict = re.match(r"\W*(yes|no)\b(?!\s*(or|/)\s*(yes|no)\b)", first_line_of(reply), re.I)
    return verdict[1].lower() == "yes" if verdict else None


def _has_thinking(reply: Reply) -> bool:
    return any(part.thinking for part in regions(reply.text))


def _was_stopped_thinking(reply: Reply) -> bool:
    """Some servers keep the thinking to themselves, and then the reply is empty."""
    return reply.cut_off and (not reply.text.strip() or _has_thinking(reply))


@dataclass
class Asker:
    """It allows only a few tokens, which keeps a wordy model cheap, until it sees that the model thinks."""

    reply_to: Callable[[Sequence[str], int], list[Reply]]
    """The greedy reply to each prompt, within a number of tokens."""
    answer_tokens: int
    thinking_tokens: int
    may_hide_tags: bool
    """A server's chat template may open the thinking, so that it looks like an answer until it is closed."""
    _thinks: bool = False

    def answers(self, prompts: Sequence[str], read: Callable[[str], object] | None, job: str) -> list[str]:
        """See `LLM.ask`. Messages start with `job`."""
        if isinstance(prompts, str):
            raise SSAEError("Give a list of prompts.")
        distinct = list(dict.fromkeys(prompts))
        found = self._trial(distinct[:: len(distinct) // _TRIAL + 1], read, job) if read else {}
        found |= self._replies([prompt for prompt in distinct if prompt not in found])
        if silent := sum(reply.cut_off and not _answer_in(reply.text) for reply in found.values()):
            log.warning(
                f"%s ran out of tokens before %d answers. Raise {flag('llm_thinking_tokens')}.", job, silent
            )
        return [_answer_in(found[prompt].text) for prompt in prompts]

    def _replies(self, prompts: Sequence[str]) -> dict[str, Reply]:
        tokens = self.answer_tokens + (self.thinking_tokens if self._thinks else 0)
        found = dict(zip(prompts, self.reply_to(prompts, tokens), strict=True))
        stopped = [prompt for prompt, reply in found.items() if _was_stopped_thinking(reply)]
        if stopped and not self._thinks and self.thinking_tokens:
            self._thinks = True
            found |= self._replies(stopped)
        return found

    def _trial(self, prompts: Sequence[str], read: Callable[[str], object], job: str) -> dict[str, Reply]:
        found = self._replies(prompts)
        cut_off = [prompt for prompt, reply in found.items() if reply.cut_off]
        if self.may_hide_tags and not self._thinks and 2 * len(cut_off) > len(found):
            # One whole reply tells a model that thinks from one that is merely wordy.
            (whole,) = self.reply_to(cut_off[:1], self.answer_tokens + self.thinking_tokens)
            self._thinks = _has_thinking(whole)
            found |= self._replies(cut_off if self._thinks else [])
        failed = [reply for reply in found.values() if read(_answer_in(reply.text)) is None]
        if len(found) >= _FEWEST_TO_JUDGE and 2 * len(failed) > len(found):
            raise UnfitModelError(
                f"{job} gave no usable answer to {len(failed)} of the first {len(found)} prompts. "
                + self._cause(failed)
            )
        return found

    def _cause(self, failed: Sequence[Reply]) -> str:
        if 2 * sum(map(_was_stopped_thinking, failed)) >= len(failed):
            tokens = self.answer_tokens + self.thinking_tokens
            return f"It was still thinking after {tokens:,} tokens. Raise {flag('llm_thinking_tokens')}."
        example = max((_answer_in(reply.text) for reply in failed), key=bool)
        said = f"It wrote, for example, {example[:120]!r}" if example else "Its answers are empty"
        return f"{said}. Give a model that follows instructions, or check {flag('llm_style')}."
