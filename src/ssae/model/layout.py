"""Traces to token windows that fit the backbone.

The question and each step are tokenised separately and joined by one separator. Where a window breaks
depends on the context alone, so a later step never changes how an earlier one is read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ssae.errors import SSAEError

SEPARATOR = -1
"""Stands for the separator among token ids: a newline to the backbone, a learned vector in `paper`."""

LENGTH_MULTIPLE = 16


@dataclass(frozen=True)
class Window:
    """A stretch of one trace that is read in one pass."""

    ids: np.ndarray
    """[tokens]. They end with the last part."""
    parts: np.ndarray
    """[parts, 4]: start and end in `ids`, step number, offset in the step. An over-long step has several."""
    question_cut: bool = False

    @property
    def lengths(self) -> np.ndarray:
        return self.parts[:, 1] - self.parts[:, 0]

    @property
    def padded_length(self) -> int:
        """The length rounded up, so that windows fall into few classes of exactly one length."""
        return len(self.ids) + -len(self.ids) % LENGTH_MULTIPLE

    @property
    def rows(self) -> int:
        """Predictions to make: one for each token of a part, and one for its end."""
        return int(self.lengths.sum()) + len(self.parts)

    def select(self, first: int, stop: int) -> "Window":
        """The same context, with only some of the parts."""
        parts = self.parts[first:stop]
        return Window(self.ids[: parts[-1, 1]], parts)


class Layout:
    """Lays traces out for one tokenizer. `reserved` positions of each window stay free for the code."""

    def __init__(self, tokenizer: Any, window: int, part_tokens: int, reserved: int = 0) -> None:
        self.tokenizer = tokenizer
        self.window = window = window - window % LENGTH_MULTIPLE
        self.part_tokens = min(part_tokens, window // 4)
        self._room = window - self.part_tokens - reserved - 1
        self.question_tokens = self._room * 3 // 4
        if self.part_tokens < 1 or self.question_tokens < 4:
            raise SSAEError(f"A window of {window} tokens is too small. Raise --context-tokens.")
        newline = self.tokenize(["\n"])[0]
        if not newline:
            raise SSAEError("The backbone's tokenizer has no token for a newline, which separates steps.")
        self.separator = newline[-1]
        first = tokenizer("a")["input_ids"][0]
        self._opening = [first] if first in (tokenizer.bos_token_id, tokenizer.cls_token_id) else []

    def _encode(self, texts: Sequence[str], **options: bool) -> Any:
        # Text that looks like a control token stays text.
        return self.tokenizer(
            list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False, **options
        )

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        return self._encode(texts, return_attention_mask=False)["input_ids"]

    def text(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)

    def pieces(self, texts: Sequence[str]) -> list[list[str]]:
        """Each text cut at its token boundaries. A character of several tokens goes with the last."""
        if not self.tokenizer.is_fast:
            return [[self.text([token]) for token in ids] for ids in self.tokenize(texts)]
        pieces = []
        spans = self._encode(texts, return_offsets_mapping=True)["offset_mapping"]
        for text, offsets in zip(texts, spans, strict=True):
            cuts = [min(end, start) for (_, end), (start, _) in pairwise(offsets)]
            pieces.append([text[a:b] for a, b in pairwise([0, *cuts, len(text)])] if offsets else [])
        return pieces

    def windows(self, question: str, steps: Sequence[str]) -> list[Window]:
        """Usually one window. A long trace gets more, each with the question and the latest steps."""
        asked, *tokenized = self.tokenize([question, *steps])
        head = self._opening + asked
        if cut := len(head) > self.question_tokens:
            kept = self.question_tokens // 2
            head = head[:kept] + head[-kept:]
        windows, ids, parts = [], list(head), list[tuple[int, int, int, int]]()
        for number, tokens in enumerate(tokenized):
            for offset in range(0, max(len(tokens), 1), self.part_tokens):
                if len(ids) > self._room:
                    windows.append(Window(np.array(ids, np.int32), np.array(parts, np.int32), cut))
                    ids, parts = head + self._latest(ids[len(head) :], (self._room - len(head)) // 2), []
                ids += [SEPARATOR] * (offset == 0)
                start = len(ids)
                ids += tokens[offset : offset + self.part_tokens]
                parts.append((start, len(ids), number, offset))
        return [*windows, Window(np.array(ids, np.int32), np.array(parts, np.int32), cut)] if parts else []

    def context(self, question: str, steps: Sequence[str]) -> np.ndarray:
        """The ids that the next step would follow, without the separator before it."""
        return self.windows(question, [*steps, ""])[-1].ids[:-1]

    @staticmethod
    def _latest(history: list[int], most: int) -> list[int]:
        """The last whole steps that fit in `most` tokens, or else the end of the last step."""
        tail = history[-most:]
        return tail[tail.index(SEPARATOR) :] if SEPARATOR in tail else [SEPARATOR, *tail[1:]]


def by_length(lengths: Sequence[int], tokens: int, equal: bool = False) -> Iterator[list[int]]:
    """Indices in batches of similar or `equal` length, each at most `tokens` when padded, or one item."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        full = (len(batch) + 1) * lengths[index] > tokens
        if batch and (full or (equal and lengths[index] != lengths[batch[0]])):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
