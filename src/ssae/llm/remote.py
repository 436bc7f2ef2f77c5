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
from ssae.llm.base import LLM, Decoding, Job, Prompt, Reply, Written
from ssae.llm.config import LLMConfig
from ssae.llm.server import Address, RefusedError, Server
from ssae.traces.chat import text_of

_UNFINISHED = ("length", "max_tokens", "model_length", "content_filter", "abort", "error")


def _choices(answer: Any, start: str) -> list[tuple[str, bool]]:
    """The text of each choice in a server's answer, and whether it was cut off."""
    choices = answer.get("choices") if isinstance(answer, dict) else None
    if not (isinstance(choices, list) and choices and all(isinstance(choice, dict) for choice in choices)):
        raise ValueError("no choices")

    # llama.cpp, the one server that reports timings, repeats the part of a message that it was given.
    repeated = start if "timings" in answer and "message" in choices[0] else ""

    def text(choice: dict[str, Any]) -> str:
        try:
            said = text_of(choice.get("message") or choice.get("text"), lambda what: None)
        except SSAEError:  # A message with no text in it.
            return ""
        return said.removeprefix(repeated)

    return [(text(choice), str(choice.get("finish_reason")).lower() in _UNFINISHED) for choice in choices]


class RemoteLLM(LLM):
    """Learns from the server's answers which parts of the protocol it lacks, and does without them."""

    def __init__(self, name: str, config: LLMConfig, cache_dir: Path | None) -> None:
        super().__init__(name, config, cache_dir)
        self._address = Address(config.llm_url or "")
        self._most_choices = 128  # OpenAI's limit.
        self._limit_name = "max_tokens"
        self._takes_seed = True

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

        with Server(self._address, self._config) as server:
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
                    server.give_up()
                    continue
                if numbers[len(result) :]:
                    waiting.appendleft(Job(prompt, numbers[len(result) :]))
                    if result:
                        self._most_choices = min(self._most_choices, len(result))
                yield from ((prompt, number, reply) for number, reply in zip(numbers, result, strict=False))
        if failure:
            raise failure

    def _request(self, server: Server, job: Job, decoding: Decoding) -> list[Reply]:
        """Replies to the job's first numbers; none, if it must be asked for in another way."""
        route, body = "chat/completions" if self.chat else "completions", self._body(job, decoding)
        try:
            choices = server.post(route, body, lambda answer: _choices(answer, job.prompt.start))
        except RefusedError as error:
            if self._adapt(body, error.reason):
                return []
            raise
        return [decoding.ended(text, cut_off) for text, cut_off in choices]

    def _body(self, job: Job, decoding: Decoding) -> dict[str, Any]:
        body = {"model": self.name, **self._input(job.prompt), self._limit_name: decoding.max_tokens}
        body["temperature"] = decoding.temperature
        if decoding.temperature:
            body["top_p"] = decoding.top_p
            if self._takes_seed:
                body["seed"] = decoding.seed_of(job.prompt, job.numbers[0])
        if len(job.numbers) > 1:
            body["n"] = len(job.numbers)
        if decoding.stop:
            body["stop"] = decoding.stop[:4]  # OpenAI takes four; `Decoding.ended` applies them all.
        return body

    def _input(self, prompt: Prompt) -> dict[str, Any]:
        if not self.chat:
            return {"prompt": prompt.text + prompt.start}
        messages = [{"role": "user", "content": prompt.text}]
        if not prompt.start:
            return {"messages": messages}
        messages.append({"role": "assistant", "content": prompt.start})
        return {"messages": messages, "continue_final_message": True, "add_generation_prompt": False}

    def _adapt(self, body: dict[str, Any], reason: str) -> bool:
        """Give up what the server may have refused in `body`. False if there is nothing left to give up."""
        if "max_tokens" in body and re.search("supported.*max_completion_tokens", reason):
            self._limit_name = "max_completion_tokens"
        elif "seed" in body and "seed" in reason and not ("n" in body and re.search(r"\bn\b", reason)):
            self._takes_seed = False
            log.warning("%s takes no seed, so its samples cannot be repeated.", self._address.origin)
        elif "n" in body:
            self._most_choices = min(self._most_choices, body["n"] // 2)
        else:
            return False
        return True
