"""The native layout: a trace as the backbone would have written it.

The question stands in the backbone's chat template, and the solution follows with its thinking tags and its
separators. All of it is tokenised as one text, and steps are spans over those tokens, by these rules:

- A token belongs to the first step of which it holds a character, so `.\\n\\n` ends a step. The spaces before
  a step, within its line, count as part of it.
- A step's separator is the white space after it, up to the last line break in that. The last token that holds
  any of the separator closes the step. A step without one, within a line, is closed by its last token.
- Where the text ends with a step, the separator before that step is repeated after it.
- What a tool or the user said before a step is a paragraph in front of it, and belongs to no step.
- The thinking is opened once, by the template or else by the solution, and in the backbone's own tags.

A later step never changes the tokens of an earlier one. It can change those of the separator, where a
tokenizer cuts white space by what follows: SmolLM2's puts the next line's indentation into the closing token.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ssae.backbone.chat_template import QUESTION_MARK, Chat, ThinkTags, think_tags
from ssae.backbone.context import heard_before
from ssae.backbone.layout import TokenLayout, Window, cut_at_tokens
from ssae.traces import Step, Trace
from ssae.traces.steps.markup import (
    CALCULATOR_NOTE,
    END_TOKEN,
    STEP_PREFIX,
    regions,
    without_markup,
    without_think_tags,
)

SEPARATOR_TOKENS = 4
"""Windows keep room for a separator of this many tokens. A longer one closes its step at the last of them."""
_LOOKAHEAD = 64
"""So many characters after the last step are tokenised too. They can decide how its separator is cut."""

_SEPARATOR = re.compile(r"\s*\n|")
_SPACE = re.compile(r"\s*")
_CODE_FENCE = re.compile(r"```\w*")


class _Reading(NamedTuple):
    """A trace as one text, and its tokens."""

    text: str
    spans: list[tuple[int, int]]
    """Where each step starts and ends in `text`."""
    ids: np.ndarray
    offsets: np.ndarray
    """[tokens, 2]: where each token starts and ends in `text`."""
    steps: list[tuple[int, int, int]]
    """Each step's start, end and closing token in `ids`."""


def _is_placed(step: Step, text: str) -> bool:
    return step.start is not None and step.end is not None and step.end <= len(text)


def _after(step: Step, text: str) -> str:
    return text[step.end :][:_LOOKAHEAD] if _is_placed(step, text) else ""


def _as_written(step: Step, text: str) -> str:
    """The step with the markup that reading took from it, such as `Step 2:`.

    Markup must not tell an edited step from an original, or a probe would know corruptions by that alone.
    So an edited step keeps its prefix, and no step keeps calculator notes, which an edit would belie.
    """
    written = text[step.start : step.end] if _is_placed(step, text) else step.text
    if written == step.text:
        return written
    if _bare(written).split() == step.text.split() and not CALCULATOR_NOTE.search(written):
        return END_TOKEN.sub("", written).rstrip()
    prefix = STEP_PREFIX.match(written)
    if not prefix or not step.text.strip() or STEP_PREFIX.match(step.text):
        return step.text
    return prefix[0] + step.text.removeprefix(prefix[1] or "")


def _bare(text: str) -> str:
    return without_markup(without_think_tags(text))


def _without_words(gap: str) -> str:
    """What lies between two steps. Words there belong to steps that were taken out, and are not read."""
    if gap.isspace() or not any(map(str.isalnum, _CODE_FENCE.sub("", _bare(gap)))):
        return gap
    tags = (
        gap[left.end : right.start] + _matched(_SPACE, gap, right.start)
        for left, right in pairwise(regions(gap))
    )
    return _matched(_SPACE, gap) + "".join(tags)


def _matched(pattern: re.Pattern[str], text: str, start: int = 0) -> str:
    """What a `pattern` that can match nothing matches at `start`."""
    return match[0] if (match := pattern.match(text, start)) else ""


def _gaps(trace: Trace) -> list[str]:
    """The text before each step, and then some text after the last."""
    text, (first, *_, last) = trace.text, trace.steps[:1] + trace.steps[-1:]
    opening = _without_words(text[: first.start]) if _is_placed(first, text) else ""
    gaps = ["<think>\n" if first.thinking and not opening.strip() else opening]
    separator = "\n"
    for before, step in pairwise(trace.steps):
        if _is_placed(before, text) and _is_placed(step, text) and before.end <= step.start:  # type: ignore[operator]
            gaps.append(_without_words(text[before.end : step.start]))
        else:
            gaps.append(_matched(_SEPARATOR, _after(before, text)) or separator)
        separator = _matched(_SEPARATOR, gaps[-1]) or separator
    rest = _after(last, text)
    # The letter stands for a next step. Some tokenizers cut line breaks in another way at the end of a text.
    return [*gaps, rest if rest.strip() else (_matched(_SEPARATOR, rest) or separator) + "A"]


def _with_heard(gap: str, step: Step) -> tuple[str, str, str]:
    """The text before a step, cut where others spoke, with their words in the middle."""
    if not step.context:
        return gap, "", ""
    *earlier, last = regions(gap)
    cut = earlier[-1].end if earlier and last.thinking else len(gap.rstrip(" \t"))
    line_break = "" if gap[:cut].endswith("\n") else "\n"
    return gap[:cut] + line_break, heard_before(step), "\n\n" + gap[cut:]


class NativeLayout(TokenLayout):
    """Lays traces out as the module describes. A later window repeats everything before the first step."""

    def __init__(
        self, *args: Any, chat: Chat | None = None, thinks_by_trace: bool = False, **options: Any
    ) -> None:
        """`chat` is what the template is given besides the question, and the rest is as in `TokenLayout`.

        With `thinks_by_trace`, the template's `enable_thinking` is on for a trace whose first step thinks.
        """
        super().__init__(*args, **options)
        self._chat, self._thinks_by_trace = chat or Chat(), thinks_by_trace

    def _template(self, thinks: bool) -> str:
        """The prompt, with a mark for the question. Templates drop thinking, so none is used for a reply."""
        if not self.tokenizer.chat_template:
            return f"{self.text(self._opening)}{QUESTION_MARK}\n"
        chat = replace(self._chat, enable_thinking=thinks) if self._thinks_by_trace else self._chat
        return chat.prompt(self.tokenizer, QUESTION_MARK)

    @cached_property
    def _templates(self) -> dict[bool, str]:
        """The prompt of a trace that thinks, and of one that does not."""
        return {thinks: self._template(thinks) for thinks in (True, False)}

    @cached_property
    def _tags(self) -> ThinkTags | None:
        return think_tags(self.tokenizer)

    @cached_property
    def _control(self) -> re.Pattern[str]:
        special = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        return re.compile("|".join(map(re.escape, special)) or "(?!)")

    @property
    def signature(self) -> list[str]:
        return list(dict.fromkeys(self._templates.values()))

    def step_text(self, ids: Sequence[int]) -> str:
        return without_markup(self.text(ids))

    def step_tokens(self, trace: Trace) -> list[list[str]]:
        if not trace.steps:
            return []
        reading = self._read(trace)
        return [
            cut_at_tokens(reading.text, reading.offsets[start:end].tolist(), *span)
            for span, (start, end, _) in zip(reading.spans, reading.steps, strict=True)
        ]

    def lay_out(self, trace: Trace) -> list[Window]:
        if not trace.steps:
            return []
        reading = self._read(trace)
        starts = np.array([start for start, _, _ in reading.steps])
        head, is_cut = self._shortened(reading.ids[: starts[0]].tolist())
        carried = min((self._room - len(head)) // 2, self._carried_tokens)

        def window(first: int, parts: list[tuple[int, ...]]) -> Window:
            """`head`, and then the tokens from `first` on. `parts` give places among all of the tokens."""
            stop = max(max(end, closing + 1) for _, end, _, _, closing in parts)
            shift = len(head) - first
            shifted = np.array(parts) + [shift, shift, 0, 0, shift]  # noqa: RUF005
            # The token before the first step is not counted as the question's, since the step's rows read it.
            return Window.of([*head, *reading.ids[first:stop].tolist()], shifted, len(head) - 1, is_cut)

        windows, first, parts = [], int(starts[0]), list[tuple[int, ...]]()
        for number, (step_start, step_end, closing) in enumerate(reading.steps):
            for start in range(step_start, max(step_end, step_start + 1), self.part_tokens):
                if len(head) + start - first > self._room:
                    windows.append(window(first, parts))
                    # The last whole steps that fit are repeated, or else the end of the last step.
                    fitting = starts[(starts >= start - carried) & (starts < start)]
                    first, parts = int(fitting[0]) if len(fitting) else start - carried, []
                end = min(start + self.part_tokens, step_end)
                parts.append(
                    (start, end, number, start - step_start, closing if end == step_end else end - 1)
                )
        return [*windows, window(first, parts)]

    def _written(self, trace: Trace) -> list[str]:
        """The whole text in pieces. The odd ones are the question, and each step after what it heard."""
        gaps = _gaps(trace)
        if tags := self._tags:
            gaps = [tags.put_in(gap, number == 0) for number, gap in enumerate(gaps)]
        before, _, after = self._templates[trace.steps[0].thinking].partition(QUESTION_MARK)
        # A template that opens the thinking must not repeat the tag that the solution starts with.
        tag = tags.opens.strip() if tags else "<think>"
        if after.rstrip().endswith(tag) and gaps[0].lstrip().startswith(tag):
            after = after.rstrip().removesuffix(tag)
        # Nor must one that has just written an empty block of thinking be followed by the solution's.
        if self._thinks_by_trace and tags and tags.closes.strip() in after and not trace.steps[0].thinking:
            gaps[0] = gaps[0].rpartition(tags.closes.strip())[2].lstrip("\n")
        pieces = [before, trace.question]
        for step, gap in zip(trace.steps, [after + gaps[0], *gaps[1:]], strict=False):
            pieces += [*_with_heard(gap, step), _as_written(step, trace.text)]
        return [*pieces, gaps[-1]]

    def _read(self, trace: Trace) -> _Reading:
        pieces = self._written(trace)
        text, edges = "".join(pieces), list(accumulate(map(len, pieces)))
        given = list(zip(edges[:-1:2], edges[1::2], strict=True))
        steps = given[2::2]
        # A control token that any of those spells stays text, so the text is cut apart inside it.
        cuts = [0, *(found.start() + 1 for span in given for found in self._control.finditer(text, *span))]
        encoded = self.tokenizer(
            [text[start:end] for start, end in pairwise([*cuts, len(text)])],
            add_special_tokens=False,
            return_attention_mask=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        ids = np.concatenate(encoded["input_ids"]).astype(np.int32)
        shifted = zip(encoded["offset_mapping"], cuts, strict=True)
        offsets = np.concatenate([np.array(spans, np.int64).reshape(-1, 2) + cut for spans, cut in shifted])
        offsets[1:, 0] = np.minimum(
            offsets[1:, 0], offsets[:-1, 1]
        )  # Some tokenizers trim spaces off a span.
        return _Reading(text, steps, ids, offsets, _token_spans(text, steps, offsets))


def _token_spans(text: str, spans: list[tuple[int, int]], offsets: np.ndarray) -> list[tuple[int, int, int]]:
    """The start, the end and the closing token of the steps at `spans`, by the rules of the module."""
    token_starts, token_ends = np.ascontiguousarray(offsets.T)
    steps, closed = [], 1  # The first token is context in any case.
    for left, right in spans:
        indent = left
        while left < right and indent and text[indent - 1] in " \t":
            indent -= 1
        start = max(int(token_ends.searchsorted(indent, "right")), closed)
        end = max(int(token_starts.searchsorted(right)), start) if left < right else start
        in_separator = token_starts.searchsorted(right + len(_matched(_SEPARATOR, text, right)))
        before_next_text = token_ends.searchsorted(right + len(_matched(_SPACE, text, right)), "right")
        closed = max(min(int(in_separator), int(before_next_text), end + SEPARATOR_TOKENS), end)
        steps.append((start, end, closed - 1))
    return steps
