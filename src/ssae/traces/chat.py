"""Text out of chat messages and API replies: OpenAI, ShareGPT, content parts and thinking blocks."""

from typing import Any, NamedTuple

from ssae.errors import SSAEError
from ssae.traces import names
from ssae.traces.markup import regions, without_think_tags
from ssae.traces.rows import Notice, Record

_ROLE = ("role", "from", "speaker")
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot", "ai", "chatgpt"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "ipython"), "tool"),
}
CONTENT = ("message", "content", "text", "value", "parts", *names.RESPONSE, "solution")
_THINKING_PARTS = ("thinking", "reasoning", "reasoning_text", "summary_text")


class Exchange(NamedTuple):
    """A chat's last question, the reply to it if there is one, and the rest as metadata."""

    question: str
    reply: str | None
    metadata: Record


def is_chat(value: Any) -> bool:
    return (
        isinstance(value, list) and bool(value) and isinstance(value[0], dict) and _role(value[0]) is not None
    )


def has_reply(chat: Any) -> bool:
    return is_chat(chat) and any(
        isinstance(message, dict) and _role(message) == "assistant" for message in chat
    )


def is_content(value: Any) -> bool:
    """Whether `value` is the list of content parts of one message."""
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    return value[0].get("type") in ("text", "input_text", "output_text", "message", *_THINKING_PARTS)


def _role(message: Record) -> str | None:
    key = names.first_filled(message, _ROLE)
    if key is None:
        return None
    role = str(message[key]).strip().lower()
    return _ROLES.get(role, role)


def with_thinking(thinking: str, reply: str) -> str:
    """One text for a reply whose thinking came apart from it."""
    thinking = without_think_tags(thinking).strip()
    if not thinking or (thinking in reply and any(region.thinking for region in regions(reply))):
        return reply
    return f"<think>\n{thinking}\n</think>\n\n{reply}"


def text_of(value: Any, notice: Notice) -> str:
    """The text of a string, message, choice or list of content parts, with any thinking in think tags."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, list):
        return "\n".join(filter(None, (text_of(part, notice) for part in value)))
    if not isinstance(value, dict):
        raise SSAEError(f"Found {str(value)[:40]} where text should be. Put the text there.")
    content, thinking = names.first_filled(value, CONTENT), names.first_filled(value, names.THINKING)
    if value.get("type") in _THINKING_PARTS or value.get("thought") is True:
        inside = names.first_filled(value, ("thinking", *CONTENT, "summary"))
        return with_thinking(text_of(value.get(inside or ""), notice), "")
    if value.get("tool_calls") or (content is None and thinking is None and "type" in value):
        notice("images, tool calls and other parts that are not text, left out")
    elif content is None and thinking is None and all(names.key_of(value, name) is None for name in CONTENT):
        raise SSAEError(
            f"Found an object with {names.listed(value)} where text should be. Put it under 'text'."
        )
    return with_thinking(
        text_of(value.get(thinking or ""), notice), text_of(value.get(content or ""), notice)
    )


def last_exchange(chat: list[Any], notice: Notice, *, answered: bool) -> Exchange:
    """The last turn of the user and what follows it; with `answered`, the last such turn that got a reply."""
    roles = [_role(message) if isinstance(message, dict) else None for message in chat]
    for number, role in enumerate(roles, 1):
        if role not in _ROLES.values():
            raise SSAEError(f"Message {number} has the role {role!r}. Use user, assistant, system or tool.")
    end = len(chat)
    if answered and "assistant" in roles:
        end -= roles[::-1].index("assistant")
    asked = max((index for index in range(end) if roles[index] == "user"), default=-1)
    first = asked
    while first > 0 and roles[first - 1] == "user":
        first -= 1

    def said(role: str, start: int, stop: int) -> str:
        texts = (text_of(chat[index], notice) for index in range(max(start, 0), stop) if roles[index] == role)
        return "\n\n".join(filter(None, texts))

    metadata: Record = {"system": system} if (system := said("system", 0, end)) else {}
    others = [*range(max(first, 0)), *range(end, len(chat))]
    if turns := [chat[index] for index in others if roles[index] != "system"]:
        metadata["other_turns"] = turns
        notice("chats of several turns, of which only the last exchange was read")
    if "tool" in roles[asked + 1 : end]:
        notice("chats whose tool results were left out")
    reply = said("assistant", asked + 1, end) if "assistant" in roles[asked + 1 : end] else None
    return Exchange(said("user", first, asked + 1), reply, metadata)
