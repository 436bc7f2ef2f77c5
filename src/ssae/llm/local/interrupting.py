"""Asking replies that are under way for their answer, so that a `Stopper` can end their thinking."""

from collections.abc import Collection, Sequence

from torch import Tensor

from ssae.llm.forcing import request_for_answer
from ssae.llm.language_model import Reply
from ssae.llm.local.answering import Answering
from ssae.llm.local.request import Request
from ssae.llm.local.tokens import Codec
from ssae.llm.stopping import Stopper


def begin_asking(requests: Sequence[Request], stopper: Stopper, codec: Codec) -> None:
    """Have those ask for their answer whose thinking has just ended, or that the stopper picks."""
    if not codec.tags:
        return
    tag, at_place = codec.tags.closes.strip(), []
    for request in requests:
        thinking, tail = request.thinking, request.last_text(codec, len(tag))
        assert thinking is not None
        reaches = thinking.ends if tail.endswith(tag) else thinking.reaches_place
        if tail.endswith((tag, "\n\n")) and reaches(request.text(codec), len(request.tokens)):
            at_place.append(thinking)
    asked = stopper.to_ask(at_place)
    for request in requests:
        if request.thinking in asked:
            words = request_for_answer(request.thinking.text, codec.tags)
            request.answering = Answering(codec.own_ids(words))


def go_on_asking(
    request: Request, logits: Tensor, stopper: Stopper, codec: Codec, ends: Collection[int]
) -> Reply | None:
    """Add a token of the request for an answer, or of the answer. Give the reply, if that ends it."""
    answering, thinking = request.answering, request.thinking
    assert answering and thinking
    is_asked = len(request.aside) >= len(answering.asked)
    answer = answering.write(logits, codec, ends) if is_asked else None
    request.aside = answering.whole[: len(request.aside) + 1]
    if answer is None:
        return None
    request.answering, request.aside = None, []
    if not stopper.ends_with(thinking, answer, len(answering.whole)):
        return None
    return thinking.reply(request_for_answer(thinking.text, codec.tags) + answer.text, answer.cut_off)
