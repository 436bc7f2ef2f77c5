"""Forcing an answer: the thinking is closed, and the model is made to fill a box. Free of torch."""

import math
from collections.abc import Sequence
from itertools import accumulate

from ssae.backbone.chat_template import ThinkTags
from ssae.llm.reply_cache import Reply
from ssae.traces import extract_answer
from ssae.traces.answers.choices import as_letter, options_in
from ssae.traces.steps.maths import brace_partners

LEAD = "The answer is \\boxed"
"""The model writes the brace itself, since many tokenizers join it with a minus or a backslash after it."""
ANSWER_TOKENS = 32
"""The most tokens of a forced answer."""


def request_for_answer(thinking: str, tags: ThinkTags | None) -> str:
    """The text that follows `thinking` to ask for the answer. Without `tags`, a paragraph just ends."""
    closing = tags.closes if tags else "\n\n"
    if tags and thinking.endswith(closing.strip()):
        return closing[len(closing.rstrip()) :] + LEAD
    return (closing.lstrip("\n") if thinking.endswith("\n\n") else closing) + LEAD


def box_end(text: str) -> int | None:
    """Where the box ends that `text` opens. None if it is still open, or if `text` opens none."""
    closing = brace_partners(text).get(len(text) - len(text.lstrip()))
    return None if closing is None else closing + 1


def is_answered(text: str) -> bool:
    """Whether no more tokens can change what `boxed_reply` makes of `text`."""
    return box_end(text) is not None or text.lstrip()[:1] not in ("", "{")


def boxed_reply(pieces: Sequence[str], logprobs: Sequence[float] | None, text: str | None = None) -> Reply:
    """The box at the start of `text`, which the tokens' `pieces` spell. It is cut off unless it is whole.

    Its probability leaves out a token that only closes the box, since "}", "}." and "}$" share the rest.
    """
    text = "".join(pieces) if text is None else text
    if (end := box_end(text)) is None:
        return Reply(text, cut_off=True)
    if logprobs is None or (end_of_pieces := box_end("".join(pieces))) is None:
        return Reply(text[:end])
    inside = sum(start < end_of_pieces - 1 for start in [0, *accumulate(map(len, pieces[:-1]))])
    return Reply(text[:end], probability=math.exp(sum(logprobs[:inside])))


def answer_in(reply: Reply, question: str = "") -> str | None:
    """The answer in a `boxed_reply`, as a trace would have it: a letter, if `question` has options."""
    if reply.cut_off or not reply.text.strip("{} "):
        return None
    answer, options = extract_answer(LEAD + reply.text.lstrip()), options_in(question)
    return as_letter(answer, options) if answer and options else answer
