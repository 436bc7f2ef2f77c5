"""The one interface to a language model, and what local and served models share: seeds and the cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ssae.backbone.chat_template import ThinkTags
from ssae.console import progress
from ssae.errors import SSAEError
from ssae.files import digest
from ssae.llm.asking import Asker, UnfitModelError
from ssae.llm.forcing import ANSWER_TOKENS
from ssae.llm.llm_config import LLMConfig
from ssae.llm.reply_cache import Reply, ReplyCache


class CannotContinueError(SSAEError):
    """A server cannot be given the exact text of a started reply."""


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
    one_line: bool = False
    """A reply ends with its first line that has text, and keeps its line breaks, so that it can be continued.
    It then counts as cut off, unless the model itself has ended it."""
    boxed: bool = False
    """A reply is a forced answer, as `forcing.boxed_reply` gives it. `FORCED` is the one such decoding."""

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


FORCED = Decoding(ANSWER_TOKENS, boxed=True)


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
        self.config = config
        self.keep_replies_in(cache_dir)

    def keep_replies_in(self, cache_dir: Path | None, job: str | None = None) -> None:
        """Keep replies in a cache in this folder, or nowhere. `job` names the job that will ask for them."""
        self._job = job
        self._cache = None if cache_dir is None else ReplyCache(Path(cache_dir))

    def end_job(self) -> None:
        """Forget a served model's replies. Other weights may come to stand behind its URL and name."""
        if self._cache and self._job:
            self._cache.forget(self._job)
        self._job = None

    def has_room(self, prompt: Prompt) -> bool:
        """Whether the model's window has room for a token after `prompt`, as far as is known."""
        return True

    def require_continuing(self) -> None:
        """Raise `CannotContinueError`, unless the model can go on from a started reply."""
        return

    def as_text(self, text: str) -> str:
        """Another's `text` for the start of a reply, in which a local model will find no control token."""
        return text

    @property
    def after_message(self) -> str:
        """What the chat template writes after the user's message, as far as that is known."""
        return ""

    def own_tags(self, example: str) -> ThinkTags | None:
        """The tags that the model can think in. A server does not say, so it may go by a reply, `example`."""
        return None

    def think_tags(self, example: str = "") -> ThinkTags | None:
        """As `own_tags`, but none in a mode in which the template closes the thinking itself."""
        tags = self.own_tags(example)
        return None if tags and tags.closes.strip() in self.after_message else tags

    @property
    @abstractmethod
    def chat(self) -> bool:
        """Whether a prompt is a user's message, rather than text to continue."""

    @property
    @abstractmethod
    def revision(self) -> str | None:
        """A Hub model's commit, or a digest of a folder. A server does not tell."""

    @property
    def conditions(self) -> dict[str, Any]:
        """What else has shaped the replies so far, for the record. A `top_k` or `min_p` of 0 is none."""
        return {"top_k": 0, "min_p": 0}

    @abstractmethod
    def _identity(self) -> Any:
        """What tells this model from others in the cache."""

    @abstractmethod
    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written: ...

    def _keys(self, prompts: Sequence[Prompt], decoding: Decoding) -> dict[Prompt, str]:
        """A served reply's key names its job too. A job is known by the first thing that it asks."""
        setting = [self._identity(), self.config.llm_style, asdict(self.config.chat), asdict(decoding)]
        if self.is_served and self._job is None:
            self._job = digest([setting, prompts])
        return {prompt: digest([self._job, setting, prompt]) for prompt in prompts}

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

        asker = Asker(reply_to, max_tokens, self.config.llm_thinking_tokens, may_hide_tags=self.is_served)
        try:
            return asker.answers(prompts, read, f"{title}: {self.name}")
        except UnfitModelError:
            self.end_job()  # The mend is another model, perhaps under the same name.
            raise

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
        found: dict[Prompt, dict[int, Reply]] = {prompt: {} for prompt in places}
        if self._cache:
            keys = self._keys(list(places), decoding)
            found = dict(zip(keys, self._cache.read(keys.values(), wanted), strict=True))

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
                    self._cache.add(keys[prompt], number, reply, self._job)
                found[prompt][number] = reply
                advance(1)
                if all(other in found[prompt] for other in wanted):
                    yield from finished(prompt)
