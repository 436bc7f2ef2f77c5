"""What each kind of server offers beyond OpenAI's protocol.

A chat route is unfit to continue a reply: templates drop or repeat thinking tags, and reasoning parsers take
them out of the answer. It also puts today's date in some prompts. So vLLM, llama-server and Ollama are asked
once what their template writes around a message, and are then sent the exact text to continue.
"""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, ClassVar, NamedTuple

from ssae.backbone.chat_template import QUESTION_MARK, TEMPLATE_DATE, Chat
from ssae.errors import SSAEError, flag
from ssae.files import digest
from ssae.llm.language_model import Reply
from ssae.llm.served.connection import Address, Connection

Body = dict[str, Any]

_UNFINISHED = ("length", "max_tokens", "model_length", "content_filter")
_DATE_FORMATS = ("%Y-%m-%d", "%d %B %Y", "%d %b %Y", "%B %d, %Y")
_NEXT_LINES = tuple(f"\n{first}" for first in string.printable if first not in "\r\n")
"""A server cuts a token at a stop string. Stopping at the next line's first character keeps empty lines."""
_THINK_TOKENS = (
    *("<think>", "</think>", "<seed:think>", "</seed:think>", "[THINK]", "[/THINK]"),
    *("<|channel>", "<channel|>", "<|channel|>", "<|message|>", "<|start|>", "<|end|>"),
)


def is_unfinished(reason: Any) -> bool:
    return str(reason).lower() in _UNFINISHED


def _undated(text: str) -> str:
    """`text` with the usual date in place of the server's, which may be in another time zone."""
    for day in (date.today() + timedelta(days) for days in (-1, 0, 1)):
        for form in _DATE_FORMATS:
            text = text.replace(day.strftime(form), TEMPLATE_DATE.strftime(form))
    return text


class Frame(NamedTuple):
    """What a chat template writes before and after the user's message."""

    before: str
    after: str
    trims: bool

    def around(self, text: str) -> str:
        return self.before + (text.strip() if self.trims else text) + self.after


@dataclass(frozen=True)
class Dialect:
    """Any OpenAI-compatible server. It does not show its template, and continues text only as it is given."""

    name: ClassVar[str | None] = None
    most_choices: ClassVar[int] = 128  # OpenAI's limit.
    neutral: ClassVar[Body] = {"top_k": -1, "min_p": 0}
    """Settings that switch off what a server would add of its own accord, or from a model's files."""
    line_stops: ClassVar[tuple[str, ...]] = ("\n",)
    """The stop strings for a reply of one line."""

    address: Address
    model: str
    weights: str | None = None
    """A digest of what the server says of the model's weights."""

    def frame(self, connection: Connection, chat: Chat) -> Frame | None:
        """None if the server does not show its template."""
        message = f" {QUESTION_MARK} "
        prompt = self._prompt(connection, chat, message)
        if prompt is None and chat != Chat() and self._prompt(connection, Chat(), message):
            raise SSAEError(
                f"The server's template refuses {flag('system_prompt')}, {flag('enable_thinking')} or "
                f"{flag('reasoning_effort')}."
            )
        if prompt is None or prompt.count(QUESTION_MARK) != 1:
            return None
        self._require_switches(connection, chat, prompt, message)
        trims = message not in prompt
        before, _, after = prompt.partition(QUESTION_MARK if trims else message)
        # The user's own system prompt keeps any date that it has.
        system = (chat.system_prompt or "").strip() or QUESTION_MARK
        return Frame(system.join(map(_undated, before.split(system))), after, trims)

    def _require_switches(self, connection: Connection, chat: Chat, prompt: str, message: str) -> None:
        """A switch that the template does not know would be recorded, and have no effect."""
        others: Body = {
            "enable_thinking": not chat.enable_thinking,
            "reasoning_effort": "high" if chat.reasoning_effort == "low" else "low",
        }
        for name in chat.switches:
            other = replace(chat, **{name: others[name]})
            if self._prompt(connection, other, message) == prompt:
                raise SSAEError(
                    f"The served model's template has no switch `{name}`. Leave out {flag(name)}."
                )

    def _prompt(self, connection: Connection, chat: Chat, message: str) -> str | None:
        return None

    def _chat(self, chat: Chat, message: str) -> Body:
        return {
            "model": self.model,
            "messages": chat.messages(message),
            "chat_template_kwargs": chat.switches,
        }

    def complete(self, connection: Connection, text: str, is_framed: bool, settings: Body) -> list[Body]:
        """The choices that continue `text`, in OpenAI's form. `settings` has OpenAI's names.

        A choice's `stop_reason` is the stop string that ended it, where the server tells.
        """
        body = {"model": self.model, "prompt": text, **settings}
        return connection.complete(f"{self.address.path}/completions", body)["choices"]

    def line(self, choice: Body, text: str, start: str) -> Reply:
        """A choice's `text` as a reply of one line, which follows `start`.

        This server does not say whether a line break or the model ended it, so two empty lines end a reply.
        """
        if is_unfinished(choice.get("finish_reason")):
            return _first_line(text, cut_off=True)
        if not text and start.endswith("\n\n"):
            return Reply("", cut_off=False)
        return _first_line(f"{text}\n", cut_off=True)


def _first_line(text: str, cut_off: bool) -> Reply:
    """`text` up to its second line with text. It is cut off if there is one."""
    line = re.match(r"\s*\S[^\n]*\n(?:[ \r]*\n)*(?=[^\n])", text)
    return Reply(line[0], cut_off=True) if line else Reply(text, cut_off)


class _ExactDialect(Dialect):
    """A server that shows its template, and tells the model's own end from a stop string."""

    line_stops = _NEXT_LINES

    def line(self, choice: Body, text: str, start: str) -> Reply:
        if isinstance(choice.get("stop_reason"), str):
            return _first_line(f"{text}\n", cut_off=True)
        return _first_line(text, is_unfinished(choice.get("finish_reason")))


class VLLM(_ExactDialect):
    name = "vLLM"
    neutral: ClassVar[Body] = Dialect.neutral | {"repetition_penalty": 1.0}

    def _prompt(self, connection: Connection, chat: Chat, message: str) -> str | None:
        def ask(route: str, **body: Any) -> Body:
            return connection.look_up(f"{self.address.root}/{route}", {"model": self.model, **body})

        tokens = ask("tokenize", **self._chat(chat, message), add_generation_prompt=True).get("tokens")
        prompt = ask("detokenize", tokens=tokens).get("prompt") if tokens else None
        # Mistral's own tokenizers have control tokens that no text spells.
        is_exact = prompt and ask("tokenize", prompt=prompt, add_special_tokens=False).get("tokens") == tokens
        return prompt if is_exact else None

    def complete(self, connection: Connection, text: str, is_framed: bool, settings: Body) -> list[Body]:
        verbatim = {"skip_special_tokens": False, "spaces_between_special_tokens": False}
        # Without a `max_tokens` of null it would write 16. A template has its own BOS.
        usual = {"max_tokens": None, "add_special_tokens": not is_framed}
        return super().complete(connection, text, is_framed, usual | verbatim | settings)


class LlamaServer(_ExactDialect):
    name = "llama-server"
    most_choices = 1
    neutral: ClassVar[Body] = {"top_k": 0, "min_p": 0, "repeat_penalty": 1.0, "presence_penalty": 0}

    def _prompt(self, connection: Connection, chat: Chat, message: str) -> str | None:
        path = f"{self.address.root}/apply-template"
        return connection.look_up(path, self._chat(chat, message)).get("prompt")

    def complete(self, connection: Connection, text: str, is_framed: bool, settings: Body) -> list[Body]:
        """Only its own route says what ended a reply. It leaves out control tokens that are not preserved."""
        body = {"model": self.model, "prompt": text, "preserved_tokens": _THINK_TOKENS}
        body |= _renamed(settings, max_tokens="n_predict", logprobs="n_probs")
        answer = connection.complete(f"{self.address.root}/completion", body)
        reason = "stop" if answer["stop_type"] in ("eos", "word") else "length"
        stop = answer.get("stopping_word") or None
        choice = {"text": answer.get("content"), "finish_reason": reason, "stop_reason": stop}
        return [choice | _logprobs(answer.get("completion_probabilities"))]


class Ollama(_ExactDialect):
    """Its OpenAI routes take no `top_k`, and apply the chat template even to a plain completion."""

    name = "Ollama"
    most_choices = 1
    neutral = LlamaServer.neutral
    line_stops = ()  # It would not say whether one of them or the model ended a reply.

    def _prompt(self, connection: Connection, chat: Chat, message: str) -> str | None:
        body = {"model": self.model, "messages": chat.messages(message), "stream": False}
        if chat.switches:
            body["think"] = chat.enable_thinking is not False and (chat.reasoning_effort or True)
        # A version that cannot only render the prompt writes one token instead.
        body |= {"_debug_render_only": True, "options": {"num_predict": 1}}
        answer = connection.look_up(f"{self.address.root}/api/chat", body)
        return answer.get("_debug_info", {}).get("rendered_template")

    def complete(self, connection: Connection, text: str, is_framed: bool, settings: Body) -> list[Body]:
        # With `think`, it would take the tags out. With `shift`, it would drop text when its window is full.
        body = {"model": self.model, "prompt": text, "raw": True, "stream": False, "think": False}
        options = _renamed(settings, max_tokens="num_predict")
        body |= {"logprobs": True} if options.pop("logprobs", None) else {}
        body |= {"shift": False, "truncate": False, "options": options}
        answer = connection.complete(f"{self.address.root}/api/generate", body)
        choice = {"text": answer.get("response"), "finish_reason": answer["done_reason"]}
        return [choice | _logprobs(answer.get("logprobs"))]


def _renamed(settings: Mapping[str, Any], **names: str) -> Body:
    return {names.get(key, key): value for key, value in settings.items()}


def _logprobs(tokens: list[Body] | None) -> Body:
    """From an entry for each token to the form of OpenAI's completions."""
    if not tokens:
        return {}
    texts, logprobs = ([token[name] for token in tokens] for name in ("token", "logprob"))
    return {"logprobs": {"tokens": texts, "token_logprobs": logprobs}}


def find_dialect(connection: Connection, address: Address, model: str) -> Dialect:
    """The kind of server, by its list of models. Ollama is known by a route of its own."""
    if address.is_openai:
        return Dialect(address, model)
    listed = connection.look_up(f"{address.path}/models").get("data")
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    named = [entry for entry in entries if entry.get("id") in (model, f"{model}:latest")]
    entry = next(iter(named or entries), {})  # llama-server answers to any name.
    if entry.get("owned_by") == "vllm":
        return VLLM(address, model, digest(entry.get("root")))
    if entry.get("owned_by") == "llamacpp":
        sizes = [(entry.get("meta") or {}).get(name) for name in ("n_params", "size")]
        return LlamaServer(address, model, digest([entry.get("id"), sizes]))
    if entries:
        files = connection.look_up(f"{address.root}/api/tags").get("models") or []
        if digests := [file.get("digest") for file in files if file.get("name") == entry.get("id")]:
            return Ollama(address, model, digest(digests))
    return Dialect(address, model)
