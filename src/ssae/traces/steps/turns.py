"""The messages that follow a question, as the text and the steps of one trace."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ssae.traces.steps.calls import finishes, thought_and_rest
from ssae.traces.steps.inline_calls import InlineCalls
from ssae.traces.steps.markup import with_thinking
from ssae.traces.trace import Message, Step

_BY_MODEL = ("assistant", "call")
_BETWEEN = "\n\n"
# How harnesses with no role for tools start the user's message that carries a result.
_CARRIES_RESULT = re.compile(
    r"\s*+(?:<(?:returncode|tool_response|tool_result|function_results|observation|output|information)>"
    r"|(?i:observation|execution result|tool result|tool output|exit code)\b[^\n:]{0,40}:|```output)"
)
_RESULT_TAG = re.compile(r"\A\s*+<tool_response>|</tool_response>\s*+\Z")


class Turns(NamedTuple):
    """What the model wrote, with what others said in between as the context of its steps."""

    text: str
    steps: list[Step]
    final_context: tuple[Message, ...]
    last_words: str
    """The model's last message, if nothing follows it."""


def turns_of(messages: list[Message], split: Callable[[str], list[Step]]) -> Turns:
    """Lays `messages` end to end. `split` cuts the model's words into steps; a call is one step."""
    pieces = list(_with_calls_found(messages))
    if len(pieces) != 1 or pieces[0].role != "assistant":
        pieces = joined(_with_thoughts_lifted(pieces), _BETWEEN)
    if len(pieces) == 1 and pieces[0].role == "assistant":
        return Turns(pieces[0].text, split(pieces[0].text), (), pieces[0].text)
    texts: list[str] = []
    steps: list[Step] = []
    context: list[Message] = []
    offset = turn = 0
    for role, text in pieces:
        if role not in _BY_MODEL:
            context.append(Message(role, text))
            continue
        for step in split(text) if role == "assistant" else [Step(text, 0, len(text), kind="call")]:
            if context and steps:
                turn += 1
            start, end = offset + (step.start or 0), offset + (step.end or 0)
            steps.append(replace(step, start=start, end=end, turn=turn, context=tuple(context)))
            context.clear()
        texts.append(text)
        offset += len(text) + len(_BETWEEN)
    last_words = pieces[-1].text if pieces and pieces[-1].role == "assistant" else ""
    return Turns(_BETWEEN.join(texts), steps, tuple(context), last_words)


def joined(messages: Iterable[Message], between: str) -> list[Message]:
    """Joins neighbours of one speaker. Calls and results stay apart, and an empty result counts."""
    found: list[Message] = []
    for role, text in messages:
        if found and found[-1].role == role and role not in ("call", "tool"):
            found[-1] = Message(role, between.join(filter(None, (found[-1].text, text))))
        elif text or role == "tool":
            found.append(Message(role, text))
    return found


def _is_result(message: Message) -> bool:
    return message.role == "tool" or (message.role == "user" and bool(_CARRIES_RESULT.match(message.text)))


def _with_calls_found(messages: list[Message]) -> Iterator[Message]:
    """With the calls inside the model's words set apart, and results that came as the user's called so."""
    inline = InlineCalls()
    open_call = ""
    for number, message in enumerate(messages, 1):
        if message.role == "assistant":
            is_answered = number < len(messages) and _is_result(messages[number])
            pieces = inline.split(message.text, is_answered)
        elif _is_result(message) or (message.role == "user" and open_call and not finishes(open_call)):
            pieces = [Message("tool", _RESULT_TAG.sub("", message.text).strip())]
        else:
            pieces = [message]
        open_call = pieces[-1].text if pieces[-1].role == "call" else ""
        yield from pieces


def _with_thoughts_lifted(messages: list[Message]) -> Iterator[Message]:
    """With what a call holds of thinking as thinking. A tool that is only for that has no call or result."""
    awaited: deque[bool] = deque()  # For each call that has no result yet, whether it is a real one.
    follows_context = False
    for message in messages:
        if follows_context and message.role in _BY_MODEL:
            awaited.clear()
        follows_context = message.role not in _BY_MODEL
        if message.role == "call":
            thought, call = thought_and_rest(message.text)
            yield Message("assistant", with_thinking(thought, "").strip())
            yield Message("call", call or "")
            awaited.append(call is not None)
        elif message.role != "tool" or not awaited or awaited.popleft():
            yield message
