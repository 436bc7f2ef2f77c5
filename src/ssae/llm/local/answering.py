"""A forced answer that a local model writes, token by token."""

from collections.abc import Collection
from dataclasses import dataclass, field

from torch import Tensor

from ssae.llm.forcing import ANSWER_TOKENS, boxed_reply, is_answered
from ssae.llm.language_model import Reply
from ssae.llm.local.tokens import Codec


@dataclass
class Answering:
    asked: list[int]
    """The last tokens before the answer."""
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    @property
    def whole(self) -> list[int]:
        return self.asked + self.tokens

    def write(self, logits: Tensor, codec: Codec, ends: Collection[int]) -> Reply | None:
        """Add the likeliest token of `logits` [vocabulary], and give the reply if that completes it."""
        logprob, token = logits.log_softmax(0).max(0)
        if not (has_ended := int(token) in ends):
            self.tokens.append(int(token))
            self.logprobs.append(float(logprob))
        text = codec.decode(self.tokens, self.asked)
        if not (has_ended or is_answered(text) or len(self.tokens) >= ANSWER_TOKENS):
            return None
        pieces = [codec.decode([token], self.asked) for token in self.tokens]
        return boxed_reply(pieces, self.logprobs, text)
