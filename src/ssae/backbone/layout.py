"""Traces to token windows that fit the backbone.

In the plain layout, which is here, the question and each step are tokenised separately and joined by one
separator. What a tool or the user said stands between two steps like another one, but belongs to no part.
`native` has the other layout. In both, where a window breaks depends on the context alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ssae.backbone.context import Context, heard_before
from ssae.errors import SSAEError, flag
from ssae.traces import Step, Trace

SEPARATOR = -1
"""Stands for the separator among token ids: a newline to the backbone, a learned vector in `paper`."""

LENGTH_MULTIPLE = 16
"""Windows are padded to a multiple of this, so that they fall into few classes of exactly one length."""

PART = np.dtype([(name, np.int32) for name in ("start", "end", "step", "offset", "closing")])
"""A step, or a piece of an over-long step, within a window.

Its tokens are `ids[start:end]`, and they begin at `offset` in the step numbered `step`. `closing` is the
place of the token that closes it: its separator, or its own last token in the middle of a step.
"""


@dataclass(frozen=True)
class Window:
    """A stretch of one trace that is read in one pass."""

    ids: np.ndarray
    """[tokens]. They end with the last part, or in the native layout with the token that closes it."""
    parts: np.recarray
    """[parts], with the fields of `PART`."""
    question_tokens: int = 0
    """How many of the ids are the question's, which all of its traces share."""
    question_cut: bool = False

    @staticmethod
    def of(ids: Any, parts: Any, question_tokens: int = 0, question_cut: bool = False) -> "Window":
        """A window from plain numbers. `parts` has a row for each part, in the order of `PART`."""
        records = np.array(parts, np.int32).view(PART)[:, 0].view(np.recarray)
        return Window(np.array(ids, np.int32), records, question_tokens, question_cut)

    @staticmethod
    def of_step(context: Sequence[int] | np.ndarray, step: Sequence[int] | np.ndarray) -> "Window":
        """One step after its context, which ends with the token before it. Its last token closes it."""
        end = len(context) + len(step)
        return Window.of([*context, *step], [(len(context), end, 0, 0, end - 1)])

    @property
    def closed_ids(self) -> np.ndarray:
        """What the backbone reads: `ids`, and the separator after them if that closes the last part."""
        is_open = self.parts.closing[-1] == len(self.ids)
        return np.append(self.ids, np.int32(SEPARATOR)) if is_open else self.ids

    @property
    def lengths(self) -> np.ndarray:
        """[parts]: the tokens of each."""
        return self.parts.end - self.parts.start

    @property
    def padded_length(self) -> int:
        length = len(self.closed_ids)
        return length + -length % LENGTH_MULTIPLE

    @property
    def rows(self) -> int:
        """The predictions to make: one for each token of a part, and one for its end."""
        return int(self.lengths.sum()) + len(self.parts)

    def select(self, first: int, stop: int) -> "Window":
        """The same context, with only some of the parts."""
        parts = self.parts[first:stop].view(np.recarray)
        ids = self.ids[: max(parts.end[-1], parts.closing.max() + 1)]
        ends_with_separator = len(ids) > parts.end[-1] and ids[-1] == SEPARATOR
        return replace(self, ids=ids[:-1] if ends_with_separator else ids, parts=parts)

    def after_question(self) -> "Window":
        """The rest of the window, for a pass that has the question in its cache."""
        parts = self.parts.copy()
        for name in ("start", "end", "closing"):
            parts[name] -= self.question_tokens
        return Window(self.ids[self.question_tokens :], parts)


def all_parts(windows: Sequence[Window]) -> np.recarray:
    """The parts of `windows`, end to end."""
    return np.frombuffer(b"".join(window.parts.tobytes() for window in windows), PART).view(np.recarray)


class TokenLayout:
    """Lays traces out for one tokenizer.

    A window has at most `window` tokens, of which `reserved` stay free for the code, and a part has at most
    `part_tokens`. A later window of a trace repeats at most `carried_tokens` of its latest steps.
    """

    def __init__(
        self,
        tokenizer: Any,
        window: int,
        part_tokens: int,
        reserved: int = 0,
        carried_tokens: int | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.window = window = window - window % LENGTH_MULTIPLE
        self.part_tokens = min(part_tokens, window // 4)
        self._carried_tokens = carried_tokens or window
        self._room = window - self.part_tokens - reserved - 1
        """A context of up to this many tokens leaves room for one more separator and part."""
        self.question_tokens = self._room * 3 // 4
        if self.part_tokens < 1 or self.question_tokens < 4:
            raise SSAEError(f"A window of {window} tokens is too small. Raise {flag('context_tokens')}.")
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

    def text(self, ids: Sequence[int] | np.ndarray) -> str:
        return self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)

    def step_text(self, ids: Sequence[int]) -> str:
        """The step that a decoder wrote as `ids`."""
        return self.text(ids)

    @property
    def signature(self) -> list[str]:
        """What decides the layout besides the model's settings and the vocabulary."""
        return []

    def pieces(self, texts: Sequence[str]) -> list[list[str]]:
        """Each text cut at its token boundaries. A character of several tokens goes with the last."""
        if not self.tokenizer.is_fast:
            return [[self.text([token]) for token in ids] for ids in self.tokenize(texts)]
        spans = self._encode(texts, return_offsets_mapping=True)["offset_mapping"]
        return [
            cut_at_tokens(text, offsets, 0, len(text)) for text, offsets in zip(texts, spans, strict=True)
        ]

    def step_tokens(self, trace: Trace) -> list[list[str]]:
        """The text of each token of each step, as `lay_out` cuts them."""
        return self.pieces([step.text for step in trace.steps]) if trace.steps else []

    def lay_out(self, trace: Trace) -> list[Window]:
        """Usually one window. A long trace gets more, each with the question and the latest steps."""
        asked, *tokenized = self.tokenize([trace.question, *(step.text for step in trace.steps)])
        head, is_cut = self._shortened(self._opening + asked)
        carried = min((self._room - len(head)) // 2, self._carried_tokens)
        windows, ids, parts = [], list(head), list[tuple[int, ...]]()
        for number, tokens in enumerate(tokenized):
            for offset in range(0, max(len(tokens), 1), self.part_tokens):
                heard = [] if offset else self._heard(trace.steps[number])
                if len(ids) + len(heard) > self._room:
                    if parts:
                        windows.append(Window.of(ids, parts, len(head), is_cut))
                    ids, parts = head + self._latest(ids[len(head) :] + heard, carried), []
                else:
                    ids += heard
                ids += [SEPARATOR] * (offset == 0)
                start = len(ids)
                ids += tokens[offset : offset + self.part_tokens]
                # A window that is full to its last position has no place for the separator.
                has_separator = offset + self.part_tokens >= len(tokens) and len(ids) < self.window
                parts.append((start, len(ids), number, offset, len(ids) if has_separator else len(ids) - 1))
        return [*windows, Window.of(ids, parts, len(head), is_cut)] if parts else []

    def context(self, context: Context) -> np.ndarray:
        """The ids that a next step would follow. In the plain layout the last one is `SEPARATOR`."""
        last = self.lay_out(context.followed_by("A"))[-1]
        return last.ids[: last.parts.start[-1]]

    def _heard(self, step: Step) -> list[int]:
        return [SEPARATOR, *self.tokenize([heard_before(step)])[0]] if step.context else []

    def _shortened(self, question: list[int]) -> tuple[list[int], bool]:
        """The question's ids, without their middle if they are too many, and whether that is so."""
        kept, is_cut = self.question_tokens // 2, len(question) > self.question_tokens
        return question[:kept] + question[-kept:] if is_cut else question, is_cut

    @staticmethod
    def _latest(history: list[int], most: int) -> list[int]:
        """The last whole steps that fit in `most` tokens, or else the end of the last step."""
        tail = history[-most:]
        return tail[tail.index(SEPARATOR) :] if SEPARATOR in tail else [SEPARATOR, *tail[1:]]


def cut_at_tokens(text: str, offsets: Sequence[Sequence[int]], start: int, end: int) -> list[str]:
    """`text[start:end]` in a piece for each token. `offsets` are the tokens' spans in `text`."""
    cuts = [min(max(min(before, after), start), end) for (_, before), (after, _) in pairwise(offsets)]
    return [text[left:right] for left, right in pairwise([start, *cuts, end])] if offsets else []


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
