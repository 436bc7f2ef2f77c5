"""A tool call as the text of one step, `name(arguments)`, and what such a text holds."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_NAMED = re.compile(r"([\w.:-]{1,100}) ?[(\[](.*)[)\]]", re.S)
_THINKS = re.compile(r"(?:\w+[_.-])?(?:think|(?:sequential)?thinking|thought|scratchpad)(?:_?tool)?", re.I)
_THOUGHT_ARGUMENTS = ("thought", "thoughts", "thinking", "reasoning")
_FINISHES = re.compile(r"finish|submit|done|terminate|(?:final|submit|give|return)?_?answer", re.I)
_FINISHES_PROGRAM = re.compile(r"^final_answer\((?:answer ?= ?)?(.*)\)\s*+\Z", re.M | re.S)
_PARAMETER = re.compile(r"<parameter(?:=| name=\")(\w++)\"?>((?:(?!</?parameter).)*+)</parameter>", re.S)
_XML_NAME = re.compile(r"<(?:function=|invoke name=\")([\w.:-]++)")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "action_input", "action")
_NAMES = ("name", "function_name", "tool_name", "toolName", "function", "tool")


def from_json(value: Any) -> Any:
    """The object or list that a text spells in JSON. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def spelled(name: str, arguments: Any) -> str:
    arguments = from_json(arguments)
    if arguments in (None, {}):
        return f"{name}()"
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return f"{name}({arguments.strip()})"


def call_text(call: Any) -> str:
    """A call in any API's form: an object, JSON text, or the XML that some chat templates ask for."""
    call = from_json(call)
    if isinstance(call, list):
        return "\n".join(map(call_text, call))
    if isinstance(call, str):
        name = _XML_NAME.search(call)
        parameters = {key: value.strip() for key, value in _PARAMETER.findall(call)}
        return spelled(name[1], parameters) if name and parameters else call.strip()
    if not isinstance(call, dict):
        return json.dumps(call, ensure_ascii=False, default=str)
    if isinstance(call.get("function"), dict):
        call = call["function"]
    arguments = next((call[key] for key in _ARGUMENTS if call.get(key) is not None), None)
    tool = next((call[key] for key in (*_NAMES, "type") if isinstance(call.get(key), str)), None)
    return spelled(tool, arguments) if tool else json.dumps(call, ensure_ascii=False, default=str)


def _name_and_arguments(call: str) -> tuple[str, Any]:
    named = _NAMED.fullmatch(call)
    return (named[1], from_json(named[2])) if named else (call, None)


def thought_and_rest(call: str) -> tuple[str, str | None]:
    """The thinking in a call, and the call without it: None for a tool that is only for thinking."""
    name, arguments = _name_and_arguments(call)
    if _THINKS.fullmatch(name):
        values = arguments.values() if isinstance(arguments, dict) else [arguments]
        if thoughts := [value for value in values if isinstance(value, str)]:
            return "\n\n".join(thoughts), None
    if isinstance(arguments, dict):
        for key in _THOUGHT_ARGUMENTS:
            if isinstance(arguments.get(key), str):
                thought = arguments.pop(key)
                return thought, spelled(name, arguments)
    return "", call


def finishes(call: str) -> bool:
    """Whether a call hands in the work."""
    return bool(_FINISHES.fullmatch(_name_and_arguments(call)[0]) or _FINISHES_PROGRAM.search(call))


def handed_in(call: str) -> tuple[str | None, str]:
    """Of a call that finishes: the answer that it names as such, and any other words that it carries."""
    if in_program := _FINISHES_PROGRAM.search(call):
        try:
            arguments = ast.literal_eval(in_program[1])
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            arguments = from_json(in_program[1])
            if isinstance(arguments, str):  # A variable, whose value only the program knows.
                return None, ""
    else:
        arguments = _name_and_arguments(call)[1]
    if not isinstance(arguments, dict):
        return (None if arguments in (None, "") else str(arguments)), ""
    answer = next((value for key, value in arguments.items() if "answer" in str(key).lower()), None)
    words = "\n".join(value for value in arguments.values() if isinstance(value, str))
    return (None if answer is None else str(answer)), words
