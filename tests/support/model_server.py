"""A scripted model: a loopback server that speaks OpenAI's chat API to the real litellm."""

import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Refusal:
    """An HTTP error in place of a reply."""

    status: int
    message: str = "refused"


class ScriptedModel:
    """Gives the replies queued by `script`, then asks `respond(request)` if that is set.

    A reply is text, a JSON value, a Refusal, or a function from the request to one of those.
    Each counts as 100 prompt tokens and 10 completion tokens.
    """

    def __init__(self):
        self.requests = []
        self.respond = None
        self._replies = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        self._replies.extend(replies)

    def prompt(self, index=-1):
        """All the text of one request."""
        return text_of(self.requests[index])

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        self.requests.append(request)
        try:
            reply = self._replies.popleft()
        except IndexError:
            reply = self.respond or Refusal(400, "the script has no more replies")
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, Refusal):
            return reply.status, {"error": {"message": reply.message, "type": "error"}}
        text = reply if isinstance(reply, str) else json.dumps(reply)
        message = {"role": "assistant", "content": text}
        return 200, {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }

    def _handler(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, document = answer(request)
                body = json.dumps(document).encode()
                try:
                    self.send_response(status)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)
                except ConnectionError:
                    pass  # The caller timed out or was killed, as some tests intend.

            def log_message(self, *_):
                pass

        return Handler


def text_of(request):
    contents = (message["content"] for message in request["messages"])
    return "\n".join(
        each if isinstance(each, str) else "\n".join(part.get("text", "") for part in each)
        for each in contents
    )
