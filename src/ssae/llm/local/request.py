"""One reply that a local model is writing."""

import random
from dataclasses import dataclass, field

from ssae.llm.local.answering import Answering
from ssae.llm.local.tokens import Codec
from ssae.llm.stopping import Thinking


@dataclass(eq=False)
class Request:
    """One reply to write, and its tokens so far."""

    prompt: list[int]
    seed: int
    max_tokens: int
    started: int = 0
    """How many of the prompt's last tokens are the start of the reply."""
    opening: str = ""
    """A think tag that the chat template wrote, with which the reply begins."""
    thinking: Thinking | None = None
    """Given, if a `Stopper` watches it."""
    tokens: list[int] = field(default_factory=list)
    answering: Answering | None = None
    """The answer that it is being asked for."""
    aside: list[int] = field(default_factory=list)
    """The tokens of that, so far."""

    def __post_init__(self) -> None:
        self._draws = random.Random(self.seed)
        self.draw = self._draws.random()
        """The uniform number that picks the next token."""

    def add(self, token: int) -> None:
        self.tokens.append(token)
        self.draw = self._draws.random()

    @property
    def given(self) -> tuple[tuple[int, ...], int]:
        """All tokens so far, and how many of them are the reply."""
        return (*self.prompt, *self.tokens, *self.aside), self.written

    @property
    def written(self) -> int:
        return self.started + len(self.tokens) + len(self.aside)

    def text(self, codec: Codec) -> str:
        return self.opening + codec.decode(self.tokens, self.prompt)

    def last_text(self, codec: Codec, count: int) -> str:
        """The text of the reply's last `count` tokens."""
        return codec.decode(self.tokens[-count:], self.tokens[:-count] or self.prompt)
