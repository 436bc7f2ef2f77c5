"""A model behind an OpenAI-compatible URL."""

import re
import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from ssae.console import log
from ssae.errors import SSAEError
from ssae.llm.language_model import LLM, Decoding, Job, Prompt, Reply, Written
from ssae.llm.llm_config import LLMConfig
from ssae.llm.served.connection import Address, Connection, RefusedError
from ssae.traces.files.chat import text_of
from ssae.traces.steps.markup import regions

_UNFINISHED = ("length", "max_tokens", "model_length", "content_filter")
_MOST_CHOICES, _MOST_STOPS = 128, 4  # OpenAI's limits.
_DISPENSABLE = {
    "seed": "seed, so its samples cannot be repeated",
    "stop": "stop strings, so its replies are cut here after it has written them in full",
    "temperature": "temperature of 0, so its replies are sampled and not greedy",
}
_OPENING, _CLOSING = "<think>\n", "\n</think>\n\n"


def _reply(choice: dict[str, Any], prompt: Prompt, decoding: Decoding, repeats_start: bool) -> Reply:
    """A choice as the text that the model wrote, with the think tags that a server may have taken out."""
    try:
        text = text_of(choice.get("message") or choice.get("text"), lambda what: None)
    except SSAEError:  # It is a message with no text in it.
        text = ""
    if repeats_start and "message" in choice:
        text = text.removeprefix(prompt.start)
    opening = ""
    if text.startswith(_OPENING):
        # Thinking that nothing follows has not ended.
        opening, text = _OPENING, text.removeprefix(_OPENING).removesuffix(_CLOSING)
        # Servers also return the continuation of a started reply as reasoning, even after the thinking.
        if prompt.start.strip() and (regions(prompt.start)[-1].thinking or _CLOSING not in text):
            opening = ""
    reply = decoding.ended(text, str(choice.get("finish_reason")).lower() in _UNFINISHED)
    return reply._replace(text=opening + reply.text)


class ServedLLM(LLM):
    """It learns from the server's answers which parts of the protocol that lacks, and does without them."""

    is_served = True

    def __init__(self, name: str, config: LLMConfig, cache_dir: Path | None) -> None:
        super().__init__(name, config, cache_dir)
        self._address = Address(config.llm_url or "")
        self._most_choices = _MOST_CHOICES
        self._limit_name = "max_tokens"
        self._refused: set[str] = set()

    @property
    def chat(self) -> bool:
        return self._config.llm_style != "plain"

    @property
    def revision(self) -> None:
        return None

    def _identity(self) -> Any:
        return [self._address.origin, self._address.path, self.name]

    def _write(self, jobs: Sequence[Job], decoding: Decoding) -> Written:
        waiting, under_way = deque(jobs), 0
        failure: Exception | None = None
        results: SimpleQueue[tuple[Job, list[Reply] | Exception]] = SimpleQueue()

        def work(job: Job) -> None:
            try:
                results.put((job, self._request(server, job, decoding)))
            except Exception as error:
                results.put((job, error))

        with Connection(self._address, self._config) as server:
            while under_way or (waiting and not failure):
                while waiting and not failure and under_way < self._config.llm_concurrency:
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
                    server.has_failed = True
                    continue
                if numbers[len(result) :]:
                    waiting.appendleft(Job(prompt, numbers[len(result) :]))
                    if result:
                        self._most_choices = min(self._most_choices, len(result))
                yield from ((prompt, number, reply) for number, reply in zip(numbers, result, strict=False))
        if failure:
            raise failure

    def _request(self, server: Connection, job: Job, decoding: Decoding) -> list[Reply]:
        """Replies to the job's first numbers; none, if it must be asked for in another way."""
        route, body = "chat/completions" if self.chat else "completions", self._body(job, decoding)
        try:
            answer = server.complete(route, body)
        except RefusedError as error:
            if self._adapt(body, error.reason):
                return []
            raise
        # llama.cpp, the one server that reports timings, repeats the part of a message that it was given.
        return [_reply(choice, job.prompt, decoding, "timings" in answer) for choice in answer["choices"]]

    def _body(self, job: Job, decoding: Decoding) -> dict[str, Any]:
        body = {"model": self.name, **self._input(job.prompt), self._limit_name: decoding.max_tokens}
        if decoding.temperature:
            body |= {"temperature": decoding.temperature, "top_p": decoding.top_p}
            if "seed" not in self._refused:
                body["seed"] = decoding.seed_of(job.prompt, job.numbers[0])
        elif "temperature" not in self._refused:
            body["temperature"] = 0
        if len(job.numbers) > 1:
            body["n"] = len(job.numbers)
        if decoding.stop and "stop" not in self._refused:
            body["stop"] = decoding.stop[:_MOST_STOPS]  # `Decoding.ended` applies them all.
        return body

    def _input(self, prompt: Prompt) -> dict[str, Any]:
        if not self.chat:
            return {"prompt": prompt.text + prompt.start}
        messages = [{"role": "user", "content": prompt.text}]
        if not prompt.start.strip():
            return {"messages": messages}
        messages.append({"role": "assistant", "content": prompt.start})
        return {"messages": messages, "continue_final_message": True, "add_generation_prompt": False}

    def _adapt(self, body: dict[str, Any], reason: str) -> bool:
        """Give up what the server may have refused in `body`. False if there is nothing left to give up."""
        named = (name for name in _DISPENSABLE if name in body and name in reason)
        # A temperature above 0 is the user's setting, and not ours to give up.
        refused = next((name for name in named if name != "temperature" or not body[name]), None)
        if "max_tokens" in body and re.search("supported.*max_completion_tokens", reason):
            self._limit_name = "max_completion_tokens"
        elif refused and not ("n" in body and re.search(r"\bn\b", reason)):
            if refused not in self._refused:
                log.warning("%s takes no %s.", self._address.origin, _DISPENSABLE[refused])
            self._refused.add(refused)
        elif "n" in body:
            self._most_choices = min(self._most_choices, body["n"] // 2)
        else:
            return False
        return True
