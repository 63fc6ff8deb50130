"""A loopback server with a handler for each path, for what the scripted model does not speak."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: object
    body: object


class Wire:
    """`routes[path]` is an Answer, a list of them to give in turn, or a function of the body."""

    def __init__(self):
        self.routes = {}
        self.seen = []
        wire = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                seen = Seen(self.path.partition("?")[0], self.headers, json.loads(raw or "null"))
                answer = wire._route(seen)
                body = answer.body
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(answer.status)
                usual = {"Content-Type": "application/json", "Content-Length": len(body)}
                for name, value in {**usual, **answer.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body)

            do_GET = do_POST = do_HEAD = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _route(self, seen):
        self.seen.append(seen)
        route = self.routes.get(seen.path, Answer({"error": "no such path"}, 404))
        if isinstance(route, list):
            return route.pop(0)
        return route(seen.body) if callable(route) else route


def openai_reply(content, finish_reason="stop", **message):
    message = {"role": "assistant", "content": content, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Answer({"id": "1", "created": 0, "model": "any", "choices": [choice]})


def anthropic_reply(text):
    content, usage = [{"type": "text", "text": text}], {"input_tokens": 5, "output_tokens": 2}
    return Answer(
        {"id": "1", "model": "m", "content": content, "stop_reason": "end_turn", "usage": usage}
    )


def ollama_reply(content, **message):
    message = {"role": "assistant", "content": content, **message}
    counts = {"prompt_eval_count": 7, "eval_count": 3}
    return Answer({"model": "m", "message": message, "done": True, "done_reason": "stop", **counts})


def ollama_tags(*names):
    return Answer({"models": [{"name": name} for name in names]})


def ollama_show(*capabilities, window=131_072, **fields):
    info = {"general.architecture": "llama", "llama.context_length": window}
    return Answer({"capabilities": capabilities, "model_info": info, **fields})


def events(*documents):
    """A stream of server-sent events."""
    body = "".join(f"data: {json.dumps(document)}\n\n" for document in documents)
    return Answer(body.encode(), 200, {"Content-Type": "text/event-stream"})
