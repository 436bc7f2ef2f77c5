"""Text out of chat messages and API replies, with their thinking, however each API keeps it."""

from typing import Any, NamedTuple

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.rows import Notice, Record
from ssae.traces.steps.markup import regions, without_think_tags

_ROLE = ("role", "from", "speaker")
_ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot", "ai", "chatgpt"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "ipython"), "tool"),
}
CONTENT = ("message", "content", "text", "value", "parts", *names.RESPONSE, "solution")
_THINKING_PARTS = (
    "thinking",
    "reasoning",
    "reasoning_text",
    "summary_text",
    "reasoning.text",
    "reasoning.summary",
)
_HIDDEN_PARTS = ("redacted_thinking", "reasoning.encrypted")
_HIDDEN = "replies whose thinking the API had encrypted or withheld"
# Gemini and Bedrock name a part's kind by its key, and not by a `type`.
_NOT_TEXT = (
    "tool_calls",
    "tool_use",
    "function_call",
    "function_response",
    "inline_data",
    "file_data",
    "image",
)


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
    is_typed = value[0].get("type") in ("text", "input_text", "output_text", "message", *_HIDDEN_PARTS)
    return is_typed or _is_thinking(value[0]) or "reasoningContent" in value[0]


def _is_thinking(part: Record) -> bool:
    return part.get("type") in _THINKING_PARTS or part.get("thought") is True


def _role(message: Record) -> str | None:
    key = names.first_filled(message, _ROLE)
    if key is None:
        return None
    role = str(message[key]).strip().lower()
    return _ROLES.get(role, role)


def _item_role(item: Any) -> str | None:
    """The Responses API lists thinking and tool calls among the messages, with no role."""
    if not isinstance(item, dict):
        return None
    by_type = {"reasoning": "assistant", "function_call": "assistant", "function_call_output": "tool"}
    return _role(item) or by_type.get(str(item.get("type")))


def content_key(reply: Record) -> str | None:
    """The key under which a message, a choice or a whole API reply has its text."""
    lists = (key for key in ("choices", "candidates", "output") if isinstance(reply.get(key), list))
    wrapped = next((key for key in lists if reply[key] and isinstance(reply[key][0], dict)), None)
    # In the Responses API, `text` holds a setting.
    texts = {key: value for key, value in reply.items() if key != "text" or not isinstance(value, dict)}
    return wrapped or names.first_filled(texts, (*CONTENT, "prompt") if "role" in reply else CONTENT)


def thinking_key(reply: Record) -> str | None:
    """The key under which a message has its thinking. An object such as {"effort": "low"} is a setting."""
    filled = {
        key: value
        for key, value in reply.items()
        if isinstance(value, str | list | dict)
        and value
        and (key != "reasoning" or not isinstance(value, dict))
    }
    return names.first_filled(filled, names.THINKING)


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
    if value.get("type") in _HIDDEN_PARTS or "redactedContent" in value:
        notice(_HIDDEN)
        return ""
    if _is_thinking(value):
        # Inspect keeps encrypted thinking under `reasoning`, and says so.
        keys = ("summary",) if value.get("redacted") else ("thinking", "reasoning", *CONTENT, "summary")
        thinking = next(filter(None, (text_of(value.get(key), notice) for key in keys)), "")
        if not thinking:
            notice(_HIDDEN)
        return with_thinking(thinking, "")
    if "reasoningText" in value:
        return text_of(value["reasoningText"], notice)
    content, thinking_at = content_key(value), thinking_key(value)
    is_textless = content is None and thinking_at is None
    if value.get("tool_calls") or (is_textless and ("type" in value or names.first_filled(value, _NOT_TEXT))):
        notice("images, tool calls and other parts that are not text, left out")
    elif is_textless and all(
        names.key_of(value, name) is None for name in (*CONTENT, "role", "finish_reason")
    ):
        raise SSAEError(
            f"Found an object with {names.listed(value)} where text should be. Put it under 'text'."
        )
    return with_thinking(
        text_of(value.get(thinking_at or ""), notice), text_of(value.get(content or ""), notice)
    )


def last_exchange(chat: list[Any], notice: Notice, *, answered: bool) -> Exchange:
    """The last turn of the user and what follows it; with `answered`, the last such turn that got a reply."""
    roles = list(map(_item_role, chat))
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
