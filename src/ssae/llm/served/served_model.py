"""A model behind an OpenAI-compatible URL."""

import re
import threading
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from ssae.backbone.chat_template import Chat, ThinkTags, before_reply, tags_in
from ssae.console import log
from ssae.errors import SSAEError, flag
from ssae.llm.forcing import boxed_reply
from ssae.llm.language_model import LLM, CannotContinueError, Decoding, Job, Prompt, Reply, Written
from ssae.llm.llm_config import LLMConfig
from ssae.llm.served.connection import Address, Connection, RefusedError
from ssae.llm.served.dialects import Body, Dialect, Frame, find_dialect, is_unfinished
from ssae.traces.files.chat import text_of
from ssae.traces.steps.markup import regions

_MOST_STOPS = 4  # OpenAI's limit.
_DISPENSABLE = {
    "seed": "seed, so its samples cannot be repeated",
    "stop": "stop strings, so its replies are cut here after it has written them in full",
    "logprobs": "logprobs, so its forced answers have no probability",
    "top_p": "top_p, so it samples by its own rule",
    "temperature": "temperature, so its replies are sampled at its own, and not greedy",
}
_NO_ROOM = re.compile(r"too large|maximum context|context (?:length|size)|max_model_len|_tokens.*(?:less|<=)")
_OPENING, _CLOSING = "<think>\n", "\n</think>\n\n"


def _text(choice: Body) -> str:
    """The text of a choice, with think tags around any thinking that the server has set apart."""
    if "message" not in choice:
        return choice.get("text") or ""
    try:
        text = text_of(choice["message"], lambda what: None)
    except SSAEError:  # It is a message with no text in it.
        return ""
    # Thinking that nothing follows has not ended.
    return text.removesuffix(_CLOSING) if text.startswith(_OPENING) else text


class ServedLLM(LLM):
    """It learns from the server's answers which parts of the protocol that lacks, and does without them."""

    is_served = True

    def __init__(self, name: str, config: LLMConfig, cache_dir: Path | None) -> None:
        super().__init__(name, config, cache_dir)
        self._address = Address(config.llm_url or "")
        self._most_choices = Dialect.most_choices
        self._limit_name = "max_tokens"
        self._refused: set[str] = set(Dialect.neutral) if self._address.is_openai else set()
        self._has_met_window = False

    @property
    def chat(self) -> bool:
        return self.config.llm_style != "plain"

    @property
    def revision(self) -> None:
        return None

    @cached_property
    def _server(self) -> tuple[Dialect, Frame | None]:
        """The kind of server, and what its template writes around a message, if it shows that."""
        with Connection(self._address, self.config) as connection:
            dialect = find_dialect(connection, self._address, self.name)
            return dialect, dialect.frame(connection, self.config.chat) if self.chat else None

    @property
    def conditions(self) -> dict[str, Any]:
        """A setting that the server refused, or may have ignored, is None."""
        dialect, frame = self._server
        is_known = dialect.name and (frame or not self.chat)
        filters = {name: 0 if is_known and name not in self._refused else None for name in ("top_k", "min_p")}
        refused = sorted(self._refused & {"seed", "top_p", "temperature"})
        found = {"server": dialect.name, "weights": dialect.weights, "refused": refused}
        return filters | found | dict.fromkeys(refused)

    def _identity(self) -> Any:
        dialect, frame = self._server
        return [self._address.origin, self._address.path, self.name, dialect.weights, frame]

    def require_continuing(self) -> None:
        if self.chat and self._server[1] is None:
            raise CannotContinueError(
                f"{self._address.origin} does not show the prompt that its chat template writes, so it "
                "cannot go on exactly from a started reply. Serve the model with vLLM, llama-server or "
                "Ollama and give its own URL, or run it locally. For a base model, give "
                f"{flag('llm_style', 'plain')}."
            )

    @property
    def after_message(self) -> str:
        frame = self._server[1]
        return frame.after if frame else ""

    def own_tags(self, example: str) -> ThinkTags | None:
        shown = [self.after_message, example]
        thinks = any(part.thinking for text in shown for part in regions(text))
        return tags_in("".join(shown)) if thinks else None

    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written:
        if decoding.one_line or any(job.prompt.start for job in jobs):
            self.require_continuing()
        self._most_choices = min(self._most_choices, self._server[0].most_choices)
        waiting, under_way = deque(jobs), 0
        failure: Exception | None = None
        results: SimpleQueue[tuple[Job, list[Reply] | Exception]] = SimpleQueue()

        def work(job: Job) -> None:
            try:
                results.put((job, self._request(connection, job, decoding)))
            except Exception as error:
                results.put((job, error))

        with Connection(self._address, self.config) as connection:
            while under_way or (waiting and not failure):
                while waiting and not failure and under_way < self.config.llm_concurrency:
                    prompt, numbers = waiting.popleft()
                    most = self._most_choices
                    if numbers[most:]:
                        waiting.appendleft(Job(prompt, numbers[most:]))
                    # An executor's threads would hold up Ctrl-C until their requests end.
                    threading.Thread(target=work, args=[Job(prompt, numbers[:most])], daemon=True).start()
                    under_way += 1
                (prompt, numbers), result = results.get()
                under_way -= 1
                if isinstance(result, Exception):
                    # Requests under way are paid for, so their replies are awaited and kept.
                    failure = failure or result
                    connection.has_failed = True
                    continue
                if numbers[len(result) :]:
                    waiting.appendleft(Job(prompt, numbers[len(result) :]))
                    if result:
                        self._most_choices = min(self._most_choices, len(result))
                yield from ((prompt, number, reply) for number, reply in zip(numbers, result, strict=False))
        if failure:
            raise failure

    def _request(self, connection: Connection, job: Job, decoding: Decoding) -> list[Reply]:
        """Replies to the job's first numbers; none, if it must be asked for in another way."""
        settings = self._settings(job, decoding)
        limit_name = self._limit_name
        try:
            try:
                return self._replies(
                    connection, job.prompt, decoding, settings | {limit_name: decoding.max_tokens}
                )
            except RefusedError as error:
                # A completion without a limit has 16 tokens on a server that follows OpenAI.
                if not (_NO_ROOM.search(error.reason) and (self.chat or self._server[0].name)):
                    raise
            replies = self._replies(connection, job.prompt, decoding, settings)
        except RefusedError as error:
            if job.prompt.start and _NO_ROOM.search(error.reason):  # The reply has filled the window.
                return [Reply("", cut_off=True)] * len(job.numbers)
            if self._adapt(settings, limit_name, error.reason):
                return []
            if "temperature" in error.reason:
                raise SSAEError(
                    f"{error} Some reasoning models take only {flag('temperature', 1)}."
                ) from None
            raise
        if not self._has_met_window:
            self._has_met_window = True
            log.info("The server has no room for %d tokens, so its own limit holds.", decoding.max_tokens)
        return replies

    def _settings(self, job: Job, decoding: Decoding) -> Body:
        """A request's settings but its limit, under OpenAI's names."""
        dialect = self._server[0]
        settings: Body = {"temperature": decoding.temperature}
        if decoding.temperature:
            settings |= {"top_p": decoding.top_p, "seed": decoding.seed_of(job.prompt, job.numbers[0])}
        if decoding.temperature or dialect.name:  # A penalty on repetition changes a greedy reply too.
            settings |= dialect.neutral
        if decoding.boxed:
            settings |= {"logprobs": 1, "stop": ["\n"]}
        if len(job.numbers) > 1:
            settings["n"] = len(job.numbers)
        # `Decoding.ended` applies all stop strings, whichever the server has.
        if stops := dialect.line_stops if decoding.one_line else decoding.stop[:_MOST_STOPS]:
            settings["stop"] = stops
        return {name: value for name, value in settings.items() if name not in self._refused}

    def _replies(
        self, connection: Connection, prompt: Prompt, decoding: Decoding, settings: Body
    ) -> list[Reply]:
        dialect, frame = self._server
        text, opening = before_reply(frame.around(prompt.text), prompt.start) if frame else (prompt.text, "")
        if self.chat and not frame:
            body = {"model": self.name, **_chat_input(self.config.chat, prompt.text), **settings}
            choices = connection.complete(f"{self._address.path}/chat/completions", body)["choices"]
        else:
            choices = dialect.complete(connection, text + prompt.start, frame is not None, settings)
        replies = []
        for choice in choices:
            if decoding.boxed:
                tokens = choice.get("logprobs") or {}
                reply = boxed_reply(tokens.get("tokens") or (), tokens.get("token_logprobs"), _text(choice))
            elif decoding.one_line:
                reply = dialect.line(choice, _text(choice), prompt.start)
            else:
                reply = decoding.ended(_text(choice), is_unfinished(choice.get("finish_reason")))
            replies.append(reply._replace(text=opening + reply.text))
        return replies

    def _adapt(self, settings: Body, limit_name: str, reason: str) -> bool:
        """Give up what the server may have refused in `settings`. False if nothing is left to give up."""
        named = [name for name in _DISPENSABLE if name in settings and name in reason]
        # A temperature is the user's setting, unless it asks for greedy replies or for none of its own.
        if settings.get("temperature") not in (0, 1):
            named = [name for name in named if name != "temperature"]
        neutral = [name for name in self._server[0].neutral if name in settings]
        blames_n = "n" in settings and re.search(r"\bn\b", reason)
        if limit_name == "max_tokens" and re.search("supported.*max_completion_tokens", reason):
            self._limit_name = "max_completion_tokens"
        elif refused := [name for name in neutral if name in reason]:
            self._refused.update(refused)
        elif named and not blames_n:
            if named[0] not in self._refused:
                log.warning("%s takes no %s.", self._address.origin, _DISPENSABLE[named[0]])
            self._refused.add(named[0])
        elif "n" in settings:
            self._most_choices = min(self._most_choices, settings["n"] // 2)
        elif neutral and not self._server[0].name:  # Some servers do not say which field they do not know.
            self._refused.update(neutral)
        else:
            return False
        return True


def _chat_input(chat: Chat, text: str) -> Body:
    """OpenAI takes `reasoning_effort`, and servers of open models pass switches on to the template."""
    body: Body = {"messages": chat.messages(text)}
    if chat.reasoning_effort is not None:
        body["reasoning_effort"] = chat.reasoning_effort
    if chat.enable_thinking is not None:
        body["chat_template_kwargs"] = chat.switches
    return body
