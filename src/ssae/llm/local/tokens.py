"""Prompts to a local model's tokens, and its tokens to text."""

import re
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from ssae.llm.language_model import Prompt

_TAG = re.compile(r"[<\[]\S+[>\]]")
_OPEN_THOUGHT = re.compile(r"<think>\s*\Z")
# It marks where a prompt is cut apart. Being random, it is in no user's text.
_CUT = uuid.uuid4().hex


class Encoded(NamedTuple):
    ids: list[int]
    opening: str
    """A think tag that the chat template wrote for the model. It is part of the reply."""


def _any_of(tokens: Sequence[str]) -> re.Pattern[str]:
    """Matches the first character of each of `tokens`."""
    return re.compile(f"(?={'|'.join(map(re.escape, tokens)) or '(?!)'}).", re.S)


class Codec:
    """A tokenizer that keeps users' text apart from control tokens. With `chat`, it applies its template."""

    def __init__(self, tokenizer: Any, chat: bool) -> None:
        self._tokenizer, self._chat = tokenizer, chat
        self.vocabulary = len(tokenizer)
        """Some heads have spare rows past this many, which stand for no text."""
        added = tokenizer.added_tokens_decoder.values()
        special = [token.content for token in added if token.special]
        self._special = _any_of(special)
        # Tags such as <tool_call> steer a model too, though its tokenizer does not call them special.
        self._control = _any_of(special + [token.content for token in added if _TAG.fullmatch(token.content)])

    def encode(self, prompt: Prompt) -> Encoded:
        """Only the chat template writes control tokens.

        Where the prompt spells one, the text is cut inside it and the pieces are tokenised apart. Any other
        prompt is tokenised whole, as in the model's training.
        """
        text, opening = self._control.sub(rf"\g<0>{_CUT}", prompt.text), ""
        if self._chat:
            text = self._tokenizer.apply_chat_template(
                [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
            )
            if thought := _OPEN_THOUGHT.search(text):
                text, opening = text[: thought.start()], "" if prompt.start else thought[0]
        pieces = (text + opening + self._special.sub(rf"\g<0>{_CUT}", prompt.start)).split(_CUT)
        ids = [token for piece in pieces for token in self._ids(piece, special=False)]
        bos = self._tokenizer.bos_token_id
        if not self._chat and bos is not None and (not ids or self._ids("a", special=True)[0] == bos):
            ids.insert(0, bos)
        return Encoded(ids, opening)

    def end_tokens(self, model: Any) -> set[int]:
        """The tokens that end a reply. A chat model has others besides its tokenizer's EOS."""
        listed = model.generation_config.eos_token_id
        return {self._tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}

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
