"""An OpenAI-compatible server that says what a test tells it to."""

import json
import threading
from contextlib import suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ssae.llm import LLMConfig, open_llm


def template(messages, enable_thinking=None, **_):
    """It prints the date, trims messages, and ends in a thinking block that is open or empty."""
    turns = "".join(f"<|{turn['role']}|>{turn['content'].strip()}\n" for turn in messages)
    thinking = {None: "", True: "<think>\n", False: "<think></think>"}[enable_thinking]
    return f"Today is {date.today():%d %B %Y}.\n{turns}<|assistant|>{thinking}"


def started(body):
    """The reply so far, in a request to a server that `pose_as` has set up."""
    return body["prompt"].partition("<|assistant|>")[2]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(dict(self.headers))
        self.reply(self.server.routes[self.path](None) if self.path in self.server.routes else (404, ""))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path in self.server.routes:
            return self.reply(self.server.routes[self.path](body))
        self.server.bodies.append(body)
        self.server.seen.append((self.path, self.headers.get("Authorization")))
        self.server.headers.append(dict(self.headers))
        script = self.server.script
        self.reply(script.pop(0) if script else self.server.answer(body))

    def reply(self, answer):
        status, content, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        if isinstance(content, dict):
            content = json.dumps(content)
        with suppress(ConnectionError):
            self.send_response(status)
            # The client would otherwise wait half a second or more before it tries again.
            for name, value in (headers or {"Retry-After-Ms": "1"}).items():
                self.send_header(name, value)
            self.end_headers()
            for piece in [content] if isinstance(content, str) else content:
                self.wfile.write(piece.encode())

    def log_message(self, *args):
        pass


class Mock(ThreadingHTTPServer):
    """Gives the answers in `script`, then those of `answer`: a body, or (status, body, headers)."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.seen, self.headers, self.script = [], [], [], []
        self.answer = self.usual
        self.routes = {}
        """Answers on paths that ask for no completion. Such requests are not among the `bodies`."""
        self.over = threading.Event()

    @staticmethod
    def says(*texts, finish="stop"):
        return {"choices": [{"message": {"content": text}, "finish_reason": finish} for text in texts]}

    def usual(self, body):
        asked = body.get("prompt") or body["messages"][0]["content"]
        texts = (
            f"{asked[:20]} Draw {body.get('seed')}-{i}. The answer is 7." for i in range(body.get("n", 1))
        )
        return self.says(*texts)

    def pose_as(self, kind, weights="first"):
        """Answer on the routes by which vLLM, llama-server or Ollama shows itself and its template."""

        def prompt(body):
            return template(body["messages"], **body.get("chat_template_kwargs", {}))

        def tokenize(body):
            return {"tokens": list(map(ord, body.get("prompt") or prompt(body)))}

        def render(body):
            think = bool(body["think"]) if "think" in body else None
            return {"_debug_info": {"rendered_template": template(body["messages"], think)}}

        listed = {
            "vLLM": {"id": "mock", "owned_by": "vllm", "root": weights},
            "llama-server": {"id": f"{weights}.gguf", "owned_by": "llamacpp"},
            "Ollama": {"id": "mock:latest", "owned_by": "library"},
        }[kind]
        self.routes = {"/v1/models": lambda _: {"data": [listed]}} | {
            "vLLM": {
                "/tokenize": tokenize,
                "/detokenize": lambda body: {"prompt": "".join(map(chr, body["tokens"]))},
            },
            "llama-server": {"/apply-template": lambda body: {"prompt": prompt(body)}},
            "Ollama": {
                "/api/tags": lambda _: {"models": [{"name": "mock:latest", "digest": weights}]},
                "/api/chat": render,
            },
        }[kind]

    def continues(self, kind, whole):
        """Pose as `kind`, with a model that writes the rest of `whole`, four characters to a token."""

        def answer(body):
            assert whole.startswith(started(body))
            options = body.get("options", body)
            limit = options.get("max_tokens") or options.get("n_predict") or options["num_predict"]
            rest = whole.removeprefix(started(body))
            text = rest[: 4 * limit]
            stop = min((one for one in options.get("stop", ()) if one in text), key=text.index, default=None)
            reason = "stop" if stop or text == rest else "length"
            text = text.partition(stop)[0] if stop else text
            if kind == "Ollama":
                return {"response": text, "done_reason": reason}
            if kind == "llama-server":
                stop_type = "word" if stop else {"stop": "eos", "length": "limit"}[reason]
                return {"content": text, "stop_type": stop_type, "stopping_word": stop or ""}
            return {
                "choices": [{"text": text, "finish_reason": reason, "stop_reason": stop}] * body.get("n", 1)
            }

        self.pose_as(kind)
        self.answer = answer

    def llm(self, cache_dir=None, **settings):
        return open_llm(LLMConfig(**{"llm": "mock", "llm_url": self.url} | settings), cache_dir=cache_dir)
