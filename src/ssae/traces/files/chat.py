"""Chats, events and API replies as one list of messages, however each tool writes them."""

import json
import re
from functools import lru_cache
from typing import Any

from ssae.errors import SSAEError
from ssae.traces.files import names
from ssae.traces.files.printed_lists import parsed
from ssae.traces.files.rows import Notice, Record
from ssae.traces.steps.calls import call_text, from_json, spelled
from ssae.traces.steps.markup import regions, with_thinking
from ssae.traces.steps.turns import joined
from ssae.traces.trace import Message, Role

_SPELLINGS: dict[Role, str] = {
    "user": "user human prompter",
    "assistant": "assistant gpt model bot ai chatgpt agent",
    # mini-swe-agent closes a run with a message of the role "exit".
    "system": "system developer exit",
    "tool": "tool function observation ipython environment toolresponse toolresult functionresponse",
    "call": "functioncall toolcall",
}
_ROLES = {name: role for role, spellings in _SPELLINGS.items() for name in spellings.split()}
_SOURCES = ("user", "agent", "system", "environment")
CONTENT = ("message", "content", "text", "value", "parts", *names.RESPONSE, "solution")
_REPLY_LISTS = ("choices", "candidates", "output", "generations")
_THINKING_PARTS = names.word_list(
    "thinking reasoning reasoning_text summary_text reasoning.text reasoning.summary cot"
)
_HIDDEN_PARTS = ("redacted_thinking", "reasoning.encrypted")
_HIDDEN = "replies whose thinking the API had encrypted or withheld"
_CALL_TYPE = re.compile(r"(?:\w+_)?(?:tool_use|call)|tool-call")
_RESULT_TYPE = re.compile(r"(?:\w+_)?(?:tool_result|call_output|call_response)|tool-result")
# Gemini and Bedrock name a part's kind by its key, and not by a `type`.
_CALL_KEYS = ("tool_calls", "function_call", "tool_use", "tool_call", "executable_code")
_RESULT_KEYS = ("function_response", "tool_result", "code_execution_result")
_NOT_TEXT = ("inline_data", "file_data", "image")
# LangChain and LiteLLM keep there what is particular to a provider.
_EXTRAS = ("additional_kwargs", "provider_specific_fields")
_MENTIONS_ROLE = re.compile(r"[\"'](?:role|from|type)[\"']: ?[\"']")


def is_chat(value: Any) -> bool:
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    return _speaker(_plain_message(value[0])) is not None


def has_reply(chat: Any) -> bool:
    return is_chat(chat) and any(role in ("assistant", "call") for role in roles_in(chat))


def roles_in(chat: list[Any]) -> list[Role | None]:
    return [_role(_plain_message(item)) if isinstance(item, dict) else None for item in chat]


def is_content(value: Any) -> bool:
    """Whether `value` is the list of content parts of one message."""
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    kind = str(value[0].get("type"))
    is_typed = kind in ("text", "input_text", "output_text", "message", *_HIDDEN_PARTS)
    return is_typed or _is_thinking(value[0]) or "reasoningContent" in value[0] or _is_call(value[0])


def decoded(value: Any) -> Any:
    """The chat or the reply that a text spells, as tracing tools and tables store them; or else `value`."""
    if not isinstance(value, str) or not value.startswith(("[", "{")) or not _MENTIONS_ROLE.search(value):
        return value
    found = parsed("A chat", value)
    if isinstance(found, dict) and not (found.keys() & {"choices", "candidates", "generations"}):
        is_message = _role(_plain_message(found)) and (content_key(found) or "tool_calls" in found)
        return found if is_message or chat_key(found) else value
    return found if isinstance(found, dict) or is_chat(unwrapped(found)) or is_content(found) else value


def chat_key(value: Record) -> str | None:
    """The key under which an object holds a whole chat."""
    keys = (key for key in names.CHAT_KEYS if key in value)
    return next((key for key in keys if is_chat(unwrapped(value[key]))), None)


def unwrapped(value: Any) -> Any:
    """The chat that `value` holds under a key, or as the one item of a batch; or else `value`."""
    if isinstance(value, dict) and (key := chat_key(value)):
        return unwrapped(value[key])
    return value[0] if isinstance(value, list) and len(value) == 1 and is_chat(value[0]) else value


def content_key(reply: Record) -> str | None:
    """The key under which a message, a choice or a whole API reply has its text."""
    for key in _REPLY_LISTS:
        if isinstance(items := reply.get(key), list) and items and isinstance(items[0], dict | list):
            return key
    # In the Responses API, `text` holds a setting.
    texts = {key: value for key, value in reply.items() if key != "text" or not isinstance(value, dict)}
    return names.first_filled(texts, (*CONTENT, "prompt") if "role" in reply else CONTENT)


def thinking_key(reply: Record) -> str | None:
    """The key under which a message has its thinking. An object such as {"effort": "low"} is a setting."""
    filled = {
        key: value
        for key, value in reply.items()
        if value and (isinstance(value, str | list) or (isinstance(value, dict) and "effort" not in value))
        if key != "reasoning" or not isinstance(value, dict) or content_key(value)
    }
    return names.first_filled(filled, names.THINKING)


def messages_of(value: Any, role: Role, notice: Notice) -> list[Message]:
    """The messages of a chat; or of a string, reply or list of content parts, which `role` wrote."""
    value = unwrapped(value)
    if not is_chat(value):
        return _said(value, role, notice)
    messages: list[Message] = []
    for number, item in enumerate(value, 1):
        message = _plain_message(item) if isinstance(item, dict) else {}
        speaker = _role(message)
        if speaker is None:
            raise SSAEError(
                f"Message {number} has the role {_speaker(message)!r}. Use user, assistant, system or tool."
            )
        if message.get("is_demo") or str(message.get("name")).startswith("example_"):
            notice("messages marked as examples, left out")
        elif speaker == "call":
            messages += _called(text_of(message, notice), messages)
        elif speaker == "tool":
            messages.append(Message("tool", _result(message, notice)))
        else:
            messages += _said(message, speaker, notice)
    return joined(messages, "\n\n")


def text_of(value: Any, notice: Notice) -> str:
    """The words of a string, message, choice or list of content parts, with any thinking in think tags."""
    if isinstance(value, str):
        return value
    return "\n".join(text for role, text in _said(value, "assistant", notice) if role == "assistant")


def _speaker(message: Record) -> str | None:
    """Who wrote a message, in the file's own word. `type` and `source` have other uses too."""
    if key := names.first_filled(message, ("role", "from", "speaker")):
        return str(message[key]).strip().lower()
    if "content" not in message and "message" not in message:
        return None
    if message.get("type") in ("human", "ai", "system", "tool", "user", "assistant"):
        return str(message["type"])
    return message["source"] if message.get("source") in _SOURCES else None


def _role(message: Record) -> Role | None:
    if speaker := _speaker(message):
        return _ROLES.get(names.plain(speaker))
    # The Responses API lists thinking, calls and results among the messages, with no role.
    is_reply = message.get("object") == "response" or _is_thinking(message)
    return "assistant" if is_reply or _is_call(message) or _is_result(message) else None


def _plain_message(item: Record) -> Record:
    """A message of a tool that has a shape of its own, in the usual one."""
    if isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list):  # LangChain's `dumpd`
        speaker = str(item["id"][-1]).removesuffix("Chunk").removesuffix("Message")
        return {"role": speaker} | item["kwargs"]
    if isinstance(item.get("data"), dict) and "content" in item["data"]:  # LangChain's `messages_to_dict`
        return {"type": item.get("type")} | item["data"]
    if item.get("type") == "response_item" and isinstance(item.get("payload"), dict):  # Codex
        return dict(item["payload"])
    if "type" in item and "uuid" in item and isinstance(item.get("message"), dict):  # Claude Code
        return dict(item["message"]) if "role" in item["message"] else item
    if item.get("kind") in ("request", "response") and isinstance(item.get("parts"), list):
        return _from_pydantic_ai(item)
    if item.get("source") in _SOURCES and "step_id" not in item:
        return _from_event(item)
    if isinstance(item.get("action"), str) and isinstance(item.get("thought"), str):  # SWE-agent
        # Without function calling, `content` is the thought and the action once more.
        calls = item.get("tool_calls") or [item["action"]]
        return (
            {"role": "assistant"} | item | {"content": item["thought"], "thought": None, "tool_calls": calls}
        )
    return item


def _from_pydantic_ai(message: Record) -> Record:
    """Its system prompt is a part of the first request, and is left out."""
    types = {"tool-return": "tool-result", "retry-prompt": "tool-result"}
    parts = [
        part | {"type": types.get(str(part.get("part_kind")), part.get("part_kind"))}
        for part in message["parts"]
        if isinstance(part, dict) and part.get("part_kind") != "system-prompt"
    ]
    return {"role": "user" if message["kind"] == "request" else "assistant", "content": parts}


def _with_reasoning_item(message: Record) -> Record:
    """OpenHands' SDK keeps the thinking of the Responses API in a field of its own."""
    item = message.get("responses_reasoning_item")
    if not isinstance(item, dict) or thinking_key(message):
        return message
    return message | {"reasoning_content": [item | {"type": "reasoning"}]}


def _from_event(event: Record) -> Record:
    """An event of OpenHands. Its `message` is for display, and the agent's own words are in `args`."""
    action, arguments, observation = event.get("action"), event.get("args"), event.get("observation")
    if isinstance(event.get("llm_message"), dict):  # This and `tool_call` are from its SDK.
        return _with_reasoning_item(event["llm_message"])
    if isinstance(event.get("tool_call"), dict):
        words = {"role": "assistant", "content": event.get("thought"), "thought": None}
        return _with_reasoning_item(event | words)
    if event.get("kind") == "SystemPromptEvent":
        return {"role": "system", "content": event.get("system_prompt")}
    if "tool_call_id" in event and (refusal := event.get("error") or event.get("rejection_reason")):
        return {"role": "tool", "content": refusal}
    if not observation and re.fullmatch(r"\w+Event|Condensation\w*", str(event.get("kind"))):
        return {"role": "system"}  # Bookkeeping, such as a change of state.
    has_cause = event.get("cause") is not None or "tool_call_id" in event or "tool_name" in event
    if observation and has_cause and observation not in ("recall", "agent_state_changed", "null"):
        return {"role": "tool", "content": event.get("content", observation)}
    if not isinstance(action, str) or not isinstance(arguments, dict):
        return {"role": "system", "content": event.get("content")} if observation else event
    if action in ("message", "system"):
        return {
            "role": action if action == "system" else event["source"],
            "content": arguments.get("content"),
        }
    if event["source"] != "agent" or action in ("recall", "change_agent_state", "condensation"):
        return {"role": "system"}
    given = {key: value for key, value in arguments.items() if value and key != "confirmation_state"}
    return {"role": "assistant", "tool_calls": [spelled(action, given)]}


def _is_thinking(part: Record) -> bool:
    return part.get("type") in _THINKING_PARTS or part.get("thought") is True


def _is_call(part: Record) -> bool:
    return "type" in part and bool(_CALL_TYPE.fullmatch(str(part["type"])))


def _is_result(part: Record) -> bool:
    return "type" in part and bool(_RESULT_TYPE.fullmatch(str(part["type"])))


def _result(value: Any, notice: Notice) -> str:
    """What a tool returned, which may be any JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return "\n".join(_result(item, notice) for item in value)
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if key := names.first_filled(
        value, ("content", "text", "value", "parts", "output", "response", "result")
    ):
        return _result(value[key], notice)
    if key := names.first_filled(value, _RESULT_KEYS):
        return _result(value[key], notice)
    if "role" in value or str(value.get("type")).startswith(("image", "input_image")):
        return ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _called(text: str, earlier: list[Message]) -> list[Message]:
    """A message whose role is to call, which may think first."""
    if text.startswith("Calling tools:"):  # smolagents' own record, which repeats a program of the model's.
        if earlier and earlier[-1].role == "assistant" and re.search("<code>|```", earlier[-1].text):
            return []
        text = text.removeprefix("Calling tools:").strip()
    start = regions(text)[-1].start
    calls = parsed("A call", text[start:].strip())
    listed = calls if isinstance(calls, list) else [calls]
    return [Message("assistant", text[:start]), *(Message("call", call_text(call)) for call in listed)]


@lru_cache(maxsize=256)  # The samples of a pool have the same keys.
def _only_words(keys: tuple[str, ...]) -> str | None:
    """The key of the text, if an object with these keys can hold nothing else of the model's."""
    fields = dict.fromkeys(keys, "")
    others = (*names.THINKING, *_CALL_KEYS, *_RESULT_KEYS, *_EXTRAS, *_REPLY_LISTS, "type", "observation")
    return None if names.first_filled(fields, others) else content_key(fields)


def _said(value: Any, role: Role, notice: Notice) -> list[Message]:
    """What one message or part holds: words, calls and results."""
    if value is None:
        return []
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return [Message(role, str(value))]
    if isinstance(value, list):
        return joined((message for part in value for message in _said(part, role, notice)), "\n")
    if not isinstance(value, dict):
        raise SSAEError(f"Found {str(value)[:40]} where text should be. Put the text there.")
    if (key := _only_words(tuple(value))) and isinstance(value[key], str):
        return [Message(role, value[key])]
    if value.get("type") in _HIDDEN_PARTS or "redactedContent" in value:
        notice(_HIDDEN)
        return []
    if _is_thinking(value):
        # Inspect keeps encrypted thinking under `reasoning`, and says so.
        keys = ("summary",) if value.get("redacted") else ("thinking", "reasoning", *CONTENT, "summary")
        thinking = next(filter(None, (text_of(value.get(key), notice) for key in keys)), "")
        if not thinking:
            notice(_HIDDEN)
        return [Message(role, with_thinking(thinking, ""))]
    if _is_call(value):
        return [Message("call", call_text(value))]
    if _is_result(value) or names.first_filled(value, _RESULT_KEYS):
        return [Message("tool", _result(value, notice))]
    if "reasoningText" in value:
        return _said(value["reasoningText"], role, notice)
    return _said_in_message(_plain_message(value) if "kwargs" in value else value, role, notice)


def _said_in_message(message: Record, role: Role, notice: Notice) -> list[Message]:
    for key in _EXTRAS:
        if isinstance(message.get(key), dict):
            message = message[key] | {
                name: value for name, value in message.items() if value or name == "content"
            }
    content, thinking_at = content_key(message), thinking_key(message)
    calls_at = names.first_filled({key: value for key, value in message.items() if value}, _CALL_KEYS)
    if not (content or thinking_at or calls_at):
        _check_textless(message, notice)
    said = _said(message.get(content or ""), role, notice)
    if thinking := text_of(message.get(thinking_at or ""), notice):
        words = said.pop(0).text if said and said[0].role == role else ""
        said.insert(0, Message(role, with_thinking(thinking, words)))
    # LangChain has the calls of Anthropic's models both in the content and beside it.
    if calls_at and not any(piece.role == "call" for piece in said):
        calls = from_json(message[calls_at])
        said += [Message("call", call_text(call)) for call in (calls if isinstance(calls, list) else [calls])]
    observation = message.get("observation")
    if isinstance(observation, dict):  # ATIF
        said += [Message("tool", _result(result, notice)) for result in observation.get("results") or ()]
    elif isinstance(observation, str) and calls_at:
        said.append(Message("tool", observation))
    return said


def _check_textless(part: Record, notice: Notice) -> None:
    if "role" in part or "source" in part:
        return
    if "type" in part or names.first_filled(part, _NOT_TEXT):
        notice("images and other parts that are not text, left out")
    elif all(names.key_of(part, name) is None for name in (*CONTENT, "finish_reason")):
        raise SSAEError(
            f"Found an object with {names.listed(part)} where text should be. Put it under 'text'."
        )
