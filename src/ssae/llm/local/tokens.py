"""Prompts to a local model's tokens, and its tokens to text."""

import re
import uuid
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from ssae.backbone.chat_template import Chat, before_reply, tags_in, think_tags
from ssae.errors import SSAEError, flag
from ssae.llm.language_model import Prompt

if TYPE_CHECKING:
    from torch import Tensor

_TAG = re.compile(r"[<\[]\S+[>\]]")
# It marks where a prompt is cut apart. Being random, it is in no user's text.
_CUT = uuid.uuid4().hex


class Encoded(NamedTuple):
    ids: list[int]
    opening: str
    """A think tag that the chat template wrote for the model. It is part of the reply."""


def shared_tokens(texts: Sequence[Sequence[int]]) -> int:
    """How many tokens all of `texts` start with."""
    return len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*texts, strict=False))))


def _any_of(tokens: Sequence[str]) -> re.Pattern[str]:
    """Matches the first character of each of `tokens`."""
    return re.compile(f"(?={'|'.join(map(re.escape, tokens)) or '(?!)'}).", re.S)


class Codec:
    """A tokenizer that keeps users' text apart from control tokens. With `chat`, it applies its template."""

    def __init__(self, tokenizer: Any, chat: Chat | None = None) -> None:
        self._tokenizer = tokenizer
        self.vocabulary = len(tokenizer)
        """Some heads have spare rows past this many, which stand for no text."""
        # Tags such as <tool_call> steer a model too, though its tokenizer does not call them special.
        added = tokenizer.added_tokens_decoder.values()
        self._control = _any_of([one.content for one in added if one.special or _TAG.fullmatch(one.content)])
        self._end = _any_of([tokenizer.eos_token] if tokenizer.eos_token else [])
        self._chat = chat
        template = str(tokenizer.chat_template or "")  # Some spell their tags in several tokens.
        self.tags = think_tags(tokenizer) or (tags_in(template) if "<think>" in template else None)

    def as_text(self, text: str) -> str:
        """A user's `text`, marked so that `encode` finds no control token in it."""
        return self._control.sub(rf"\g<0>{_CUT}", text)

    def encode(self, prompt: Prompt) -> Encoded:
        """Only the chat template and the model itself write control tokens.

        Where the user's message spells one, the text is cut inside it and the pieces are tokenised apart. The
        started reply is the model's own, and keeps those that open and close its thinking. Its end token
        would have ended it, so that one is text.
        """
        text, opening = self.as_text(prompt.text), ""
        if self._chat:
            text, opening = before_reply(self._chat.prompt(self._tokenizer, text), prompt.start)
        pieces = (text + self._end.sub(rf"\g<0>{_CUT}", prompt.start)).split(_CUT)
        ids = [token for piece in pieces for token in self._ids(piece, special=False)]
        bos = self._tokenizer.bos_token_id
        if not self._chat and bos is not None and (not ids or self._ids("a", special=True)[0] == bos):
            ids.insert(0, bos)
        return Encoded(ids, opening)

    def end_tokens(self, model: Any) -> set[int]:
        """The tokens that end a reply. A chat model has others besides its tokenizer's EOS."""
        listed = model.generation_config.eos_token_id
        return {self._tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}

    def usable(self, logits: "Tensor") -> "Tensor":
        """`logits` [rows, n] for the tokens that stand for text."""
        logits = logits[:, : self.vocabulary]
        if not logits.amax(1).isfinite().all():
            raise SSAEError(f"The language model's logits are not finite. Try {flag('dtype', 'float32')}.")
        return logits

    def own_ids(self, text: str) -> list[int]:
        """The tokens of `text` as the model would write it within a reply."""
        line_break = self._ids("\n", special=False)
        after_it = self._ids(f"\n{text}", special=False)
        # Some tokenizers put a space before a text, and others join line breaks.
        is_apart = after_it[: len(line_break)] == line_break
        return after_it[len(line_break) :] if is_apart else self._ids(text, special=False)

    def _ids(self, text: str, special: bool) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=special, verbose=False)

    def decode(self, ids: Sequence[int], after: Sequence[int]) -> str:
        """The text that `ids` add to `after`. Decoded alone, they could lose their first space."""
        anchor = list(after[-4:])
        before, whole = (
            self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
            for tokens in (anchor, [*anchor, *ids])
        )
        return whole[len(before) :]
