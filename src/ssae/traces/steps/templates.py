"""What a chat template, a decoder or a chat client leaves in a text, beside the words of the model."""

import re

from ssae.traces.steps.markup import END_TOKEN
from ssae.traces.steps.source_code import blocks
from ssae.traces.trace import Message, Role

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "inst": "user",
    "assistant": "assistant",
    "model": "assistant",
    "/inst": "assistant",
    "tool": "tool",
    "ipython": "tool",
    "observation": "tool",
}
_ROLE = "(system|developer|user|assistant|model|tool|ipython|observation)"
_HEADER = re.compile(
    rf"(?=[<\[])(?<![`'\"])(?:<\|im_start\|>{_ROLE}(?:\n|<\|im_sep\|>|\Z)"  # ChatML
    rf"|<\|start_header_id\|>{_ROLE}<\|end_header_id\|>"  # Llama
    rf"|(?:<start_of_turn>|<\|turn>){_ROLE}\b"  # Gemma
    rf"|<[|｜](?i:{_ROLE})[|｜]>"  # DeepSeek, GLM, Phi
    rf"|<\|start\|>{_ROLE}(?:<\|message\|>)?"  # gpt-oss
    r"|\[(/?INST)\])"  # Mistral
)
# What is left of the headers without special tokens, as verl logs them; and as evalscope prints them.
_BARE_HEADER = re.compile(rf"(?:\A|\n)(?:{_ROLE}(?:\n|\Z)|\*\*(System|User|Assistant)\*\*: ?\n)")
_PAD = r"<pad>|<unk>|\[PAD\]|<\|(?:\w{1,20}_)?pad(?:ding|_id|_token)?\|>|<｜▁pad▁｜>"
_BEGIN = r"<s>|<bos>|<\|begin_of_text\|>|<\|startoftext\|>|<｜begin▁of▁sentence｜>|\[gMASK\]<sop>"
_LEADING = re.compile(rf"(?:\s*+(?:{_PAD}|{_BEGIN}|{END_TOKEN.pattern}|<\|endoftext\|>))++")
_TRAILING = re.compile(rf"(?=[<\[])(?:(?:{_PAD}|{END_TOKEN.pattern})\s*+)++")
_OPENS_THINKING = re.compile(r"(?:\A|[\n:>\]]) ?<think>\s*+\Z")
_ASKS = re.compile(r"(?:\buser\n|\b(?:User|Human):)[^\n]{0,200}\s*+\Z")
_REPLIES = re.compile(r"\n(?:assistant|model)\n|\bAssistant:")
_ASKS_PLAINLY = re.compile(r"(?:Q|Question|Problem):")
_REPLIES_PLAINLY = re.compile(r"\s*+(?:A|Answer|Solution):")
# Instructions may stand this far behind the question in a prompt.
_PROMPT_TAIL = 400
# How clients, and models with no tokens for it, set off the thinking at the start of a reply.
_SET_OFF = [
    (re.compile(rf"\s*+(?:{opens})", re.S), re.compile(closes))
    for opens, closes in (
        (
            r"<details type=\"reasoning\"[^>]*+>\s*+(?:<summary>[^<]*+</summary>)?"
            r"|<details[^>]*+>\s*+<summary>\W*+(?i:thinking|thought|reasoning)[^<]*+</summary>",
            "</details>",
        ),
        (r"[*_]*+Thinking\.\.\.[*_]*+\s*+(?=>)", r"\n(?=[^>\n])"),  # Poe
        (r"Thinking\.\.\.\n", r"\.\.\.done thinking\."),  # Ollama's command line
        (r"Here is my thought process:", r"Here is my response:"),  # Granite
        (r"Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
        (r"## Thinking\n", r"## Final Response"),  # HuatuoGPT-o1
        (r"```think(?:ing)?\n", r"\n```(?=\n|\Z)"),
    )
]
_SETS_OFF = re.compile("|".join(opens.pattern for opens, _ in _SET_OFF))
_QUOTE_MARK = re.compile(r"^> ?", re.M)


def _role(header: re.Match[str]) -> Role:
    return _ROLES[header[header.lastindex or 0].lower()]


def _at_headers(text: str, headers: list[re.Match[str]], first: Role) -> list[Message]:
    roles = [first, *map(_role, headers)]
    starts = [0, *(header.end() for header in headers)]
    ends = [*(header.start() for header in headers), len(text)]
    said = (END_TOKEN.sub("", text[start:end]).strip() for start, end in zip(starts, ends, strict=True))
    return [Message(role, words) for role, words in zip(roles, said, strict=True) if words]


def _headers(text: str) -> list[re.Match[str]]:
    """The headers of a chat template, if they show both the model and another party."""
    headers = list(_HEADER.finditer(text)) if "<" in text or "INST]" in text else []
    if headers and "```" in text:
        closed = [block for block in blocks(text) if block.code and block.end < len(text)]
        headers = [at for at in headers if not any(code.start <= at.start() < code.end for code in closed)]
    by_model = {_role(header) == "assistant" for header in headers}
    return headers if len(by_model) == 2 else []


def prompt_messages(prompt: str) -> list[Message]:
    """A prompt as messages: one of the user, unless it was logged with its chat template."""
    if "<" not in prompt and "[INST]" not in prompt and not _BARE_HEADER.match(prompt):
        return [Message("user", prompt)]
    text = without_padding(prompt)
    headers = _headers(text)
    if headers and _role(headers[-1]) != "assistant":
        headers = []
    if not headers and _BARE_HEADER.match(text):
        headers = list(_BARE_HEADER.finditer(text))
    if headers:
        return _at_headers(text, headers, "system")
    return [Message("user", prompt.rstrip().removesuffix("<think>") if opens_thinking(prompt) else prompt)]


def reply_messages(reply: str) -> list[Message]:
    """A decoded reply as messages: one of the model, unless it has the headers of other turns."""
    headers = _headers(reply)
    if not headers:
        return [Message("assistant", reply)]
    before = reply[: headers[0].start()]
    # DeepSeek's template puts the system prompt first, with no header.
    is_system = headers[0][0] == "<｜User｜>" and not END_TOKEN.search(before)
    return _at_headers(reply, headers, "system" if is_system else "assistant")


def opens_thinking(prompt: str) -> bool:
    """Whether a prompt ends by opening the thinking, so that the reply starts inside it."""
    return bool(_OPENS_THINKING.search(prompt[-40:]))


def without_padding(text: str) -> str:
    """`text` without the tokens that fill a batch, before it and behind it. One end token stays."""
    if leading := _LEADING.match(text):
        text = text[leading.end() :]
    if text.rstrip().endswith((">", "[PAD]")):
        for run in _TRAILING.finditer(text):
            if run.end() == len(text):
                end = END_TOKEN.match(text, run.start())
                return text[: end.end() if end else run.start()]
    return text


def without_echo(text: str, prompt: str, question: str) -> str:
    """`text` without the prompt, where a decoder has repeated that in front of the reply."""
    start = text.find(question)
    if start < 0:
        return text
    stripped = text.lstrip()
    for echo in (without_padding(prompt).strip(), question):
        rest = stripped[len(echo) :]
        if stripped.startswith(echo) and (rest[:1].isspace() or not echo[-1:].isalnum()):
            header = _REPLIES.match(rest) or _REPLIES_PLAINLY.match(rest)
            return rest[header.end() if header else 0 :].lstrip()
    end = start + len(question)
    if _ASKS.search(text, max(start - _PROMPT_TAIL, 0), start) and not stripped.startswith("<think>"):
        header = _REPLIES.search(text, end, end + _PROMPT_TAIL)
    else:
        header = _REPLIES_PLAINLY.match(text, end) if _ASKS_PLAINLY.match(stripped) else None
    return text[header.end() :].lstrip() if header else text


def with_think_tags(text: str) -> str:
    """`text` with think tags in place of a client's own way to set off the thinking."""
    for opens, closes in _SET_OFF if _SETS_OFF.match(text) else ():
        if opening := opens.match(text):
            closing = closes.search(text, opening.end())
            if not closing and "<details" not in opening[0]:
                continue
            thinking = text[opening.end() : closing.start() if closing else None].strip()
            thinking = _QUOTE_MARK.sub("", thinking) if thinking.startswith(">") else thinking
            return f"<think>\n{thinking}" + (f"\n</think>{text[closing.end() :]}" if closing else "")
    return text
