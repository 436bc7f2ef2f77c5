"""An OpenAI-compatible server that says what a test tells it to."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ssae.llm import LLMConfig, open_llm


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.seen.append((self.path, self.headers.get("Authorization")))
        self.server.headers.append(dict(self.headers))
        script = self.server.script
        answer = script.pop(0) if script else self.server.answer(body)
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

    def llm(self, cache_dir=None, **settings):
        return open_llm(LLMConfig(**{"llm": "mock", "llm_url": self.url} | settings), cache_dir=cache_dir)
