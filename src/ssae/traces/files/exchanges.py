"""Where the question ends and the model's work starts, given a row's prompt and its reply.

The question of a chat is its first request, and all that follows is one run. A prompt that is kept apart from
the reply may have turns of its own. If the model thought or called a tool there, they are the start of the
run. If not, they are taken for worked examples, and the last request is the question. So are the turns
with which all the chats of a file open word for word, before each asks something else.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ssae.traces.files.rows import Notice, Record
from ssae.traces.steps.markup import regions
from ssae.traces.trace import Message


class Exchange(NamedTuple):
    """A question, the messages that follow it, and what else stood before them."""

    question: str
    messages: list[Message]
    metadata: Record


def _said_by(role: str, messages: list[Message]) -> str:
    return "\n\n".join(message.text.strip() for message in messages if message.role == role)


def _next_reply(chat: list[Message], start: int) -> int:
    replies = (index for index in range(start, len(chat)) if chat[index].role in ("assistant", "call"))
    return next(replies, len(chat))


def whole_chat(chat: list[Message]) -> Exchange:
    """A chat that holds its own question. With no user, the system prompt is the task."""
    asked = next((index for index, message in enumerate(chat) if message.role == "user"), 0)
    start = _next_reply(chat, asked)
    opening = chat[:start]
    greeting = [message for message in opening if message.role not in ("user", "system")]
    question, system = _said_by("user", opening), _said_by("system", opening)
    metadata = {"system": system} if system and question else {}
    return Exchange(question or system, greeting + chat[start:], metadata)


def _is_at_work(message: Message) -> bool:
    if message.role != "assistant":
        return message.role in ("call", "tool")
    return "<tool_call>" in message.text or any(region.thinking for region in regions(message.text)[:-1])


def _after_examples(chat: list[Message], asked: int, notice: Notice) -> Exchange:
    """The exchange that starts with the request at `asked`."""
    examples = [message for message in chat[:asked] if message.role != "system"]
    if not any(message.role == "assistant" for message in examples) or any(map(_is_at_work, examples)):
        return whole_chat(chat)
    notice("prompts with earlier turns, which were taken for examples and are in the field other_turns")
    found = whole_chat([message for message in chat[:asked] if message.role == "system"] + chat[asked:])
    found.metadata["other_turns"] = [{"role": role, "content": text} for role, text in examples]
    return found


def shared_examples(chats: Iterable[list[Message]]) -> tuple[Message, ...]:
    """The requests and replies with which all of `chats` open, if a different request follows them."""
    chats = iter(chats)
    first = next(chats, [])
    shared = len(first)
    for chat in chats:
        shared = min(shared, len(chat))
        shared = next((at for at in range(shared) if chat[at] != first[at]), shared)
        if shared < 2 or shared == len(chat) < len(first):
            return ()
    roles = [message.role for message in first]
    has_request_next = roles[shared - 1 : shared + 1] == ["assistant", "user"]
    return tuple(first[:shared]) if has_request_next and "user" in roles[:shared] else ()


def chat_after(examples: tuple[Message, ...], chat: list[Message], notice: Notice) -> Exchange:
    """A chat that holds its own question, and may open with `examples`."""
    count = len(examples)
    has_examples = 0 < count < len(chat) and tuple(chat[:count]) == examples
    return _after_examples(chat, count, notice) if has_examples else whole_chat(chat)


def prompt_of(prompt: list[Message], notice: Notice) -> Exchange:
    """A prompt's question. Its messages are what the model had done, or was made to say, before its reply."""
    if len(prompt) == 1:
        return Exchange(prompt[0].text.strip(), [], {})
    asked = max((index for index, message in enumerate(prompt) if message.role == "user"), default=0)
    return _after_examples(prompt, asked, notice)


def with_reply(prompt: list[Message], asked: Exchange, reply: list[Message], notice: Notice) -> Exchange:
    """A prompt's exchange, carried on by a reply, which may be a chat that repeats the prompt."""
    if reply[: len(prompt)] == prompt:
        reply = reply[len(prompt) :]
    elif reply and reply[0].role in ("system", "user") and not _ends_on_call(asked.messages):
        requests = (
            index for index, (role, text) in enumerate(reply) if role == "user" and asked.question in text
        )
        own = _after_examples(reply, next(requests, 0), notice)
        return Exchange(asked.question, own.messages, own.metadata | asked.metadata)
    # The words that a prompt puts in the model's mouth are not its own.
    is_prefilled = len(asked.messages) == 1 and asked.messages[0].role == "assistant"
    return asked._replace(messages=reply if is_prefilled else asked.messages + reply)


def _ends_on_call(messages: list[Message]) -> bool:
    return bool(messages) and messages[-1].role == "call"
