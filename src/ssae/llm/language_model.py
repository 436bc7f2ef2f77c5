"""The one interface to a language model, and what local and served models share: seeds and the cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ssae.console import progress
from ssae.errors import SSAEError
from ssae.files import digest
from ssae.llm.asking import Asker
from ssae.llm.llm_config import LLMConfig
from ssae.llm.reply_cache import Reply, ReplyCache


class Prompt(NamedTuple):
    text: str
    """The user's message; in the plain style, the text to continue."""
    start: str = ""
    """The part of the reply that is written already. The model goes on from there, without repeating it."""


@dataclass(frozen=True)
class Decoding:
    """Greedy at temperature 0, else nucleus sampling."""

    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    """A reply ends before the first of these."""

    def __post_init__(self) -> None:
        if not (self.max_tokens >= 1 and self.temperature >= 0 and 0 < self.top_p <= 1):
            raise SSAEError("max_tokens must be at least 1, temperature at least 0, and top_p in (0, 1].")
        if isinstance(self.stop, str) or not all(self.stop):
            raise SSAEError("stop must be a tuple of strings, none of them empty.")

    def seed_of(self, prompt: Prompt, number: int) -> int:
        """A reply's own seed, which owes nothing to the other replies. Servers take 31 bits."""
        return int(digest([self.seed, prompt, number]), 16) % 2**31

    def ended(self, text: str, cut_off: bool) -> Reply:
        """`text` up to its first stop string."""
        stops = [text.index(stop) for stop in self.stop if stop in text]
        return Reply(text[: min(stops)], False) if stops else Reply(text, cut_off)


class Job(NamedTuple):
    prompt: Prompt
    numbers: list[int]
    """Which of the prompt's replies are wanted."""


Written = Generator[tuple[Prompt, int, Reply], None, None]
"""Each reply with its prompt and number, as soon as it is finished."""


class LLM(ABC):
    """A language model. `open_llm` makes one."""

    is_served = False
    """Whether it is behind a URL, so that a server stands between its tokens and our text."""

    def __init__(self, name: str, config: LLMConfig, cache_dir: Path | None) -> None:
        self.name = name
        self._config = config
        self.keep_replies_in(cache_dir)

    def keep_replies_in(self, cache_dir: Path | None) -> None:
        self._cache = None if cache_dir is None else ReplyCache(Path(cache_dir), self.is_served)

    @property
    @abstractmethod
    def chat(self) -> bool:
        """Whether a prompt is a user's message, rather than text to continue."""

    @property
    @abstractmethod
    def revision(self) -> str | None:
        """A Hub model's commit, or a digest of a folder. A server does not tell."""

    @abstractmethod
    def _identity(self) -> Any:
        """What tells this model from others in the cache."""

    @abstractmethod
    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written: ...

    def ask(
        self,
        prompts: Sequence[str],
        *,
        max_tokens: int,
        title: str = "Asking",
        read: Callable[[str], object] | None = None,
    ) -> list[str]:
        """The greedy reply to each prompt, without its thinking. Where the model gave none, it is empty.

        Args:
            prompts: Questions that have short answers.
            max_tokens: The room for an answer. A model that thinks first gets `llm_thinking_tokens` more.
            title: What the progress bar and errors call the job.
            read: Returns None for an answer that is of no use. If it is given and most of the first
                answers are such, the job stops with the cause.
        """

        def reply_to(chosen: Sequence[str], tokens: int) -> list[Reply]:
            return [reply for (reply,) in self.generate(chosen, Decoding(tokens), title=title)]

        asker = Asker(reply_to, max_tokens, self._config.llm_thinking_tokens, may_hide_tags=self.is_served)
        return asker.answers(prompts, read, f"{title}: {self.name}")

    def generate(
        self, prompts: Sequence[str | Prompt], decoding: Decoding, n: int = 1, *, title: str = "Writing"
    ) -> list[list[Reply]]:
        """Write `n` replies to each of `prompts` under `decoding`, with a progress bar named `title`."""
        found = dict(self.stream(prompts, decoding, n, title=title))
        return [found[index] for index in range(len(prompts))]

    def stream(
        self, prompts: Sequence[str | Prompt], decoding: Decoding, n: int = 1, *, title: str = "Writing"
    ) -> Generator[tuple[int, list[Reply]], None, None]:
        """Yield each prompt's index and its `n` replies, once it has them all. Equal prompts share them."""
        if isinstance(prompts, str | Prompt) or n < 1:
            raise SSAEError("Give a list of prompts, and ask for at least one reply to each.")
        places: dict[Prompt, list[int]] = {}
        for index, given in enumerate(prompts):
            places.setdefault(Prompt(given) if isinstance(given, str) else given, []).append(index)
        wanted = range(n if decoding.temperature else 1)  # Greedy replies would all be the same.
        setting = [self._identity(), self._config.llm_style, asdict(decoding)] if self._cache else None
        keys = {prompt: digest([setting, prompt]) for prompt in places}
        found = {prompt: self._cache.read(key) if self._cache else {} for prompt, key in keys.items()}

        def finished(prompt: Prompt) -> list[tuple[int, list[Reply]]]:
            replies = found.pop(prompt)
            return [(index, [replies[i % len(wanted)] for i in range(n)]) for index in places[prompt]]

        jobs = []
        for prompt in places:
            if missing := [number for number in wanted if number not in found[prompt]]:
                jobs.append(Job(prompt, missing))
            else:
                yield from finished(prompt)
        if not jobs:
            return
        total = len(places) * len(wanted)
        done = total - sum(len(job.numbers) for job in jobs)
        with closing(self._write(jobs, decoding)) as written, progress(title, total, done) as advance:
            for prompt, number, reply in written:
                if self._cache:
                    self._cache.add(keys[prompt], number, reply)
                found[prompt][number] = reply
                advance(1)
                if all(other in found[prompt] for other in wanted):
                    yield from finished(prompt)
