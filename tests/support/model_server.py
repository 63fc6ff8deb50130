"""A scripted model: a loopback server that speaks OpenAI's chat API to the real litellm."""

import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass
class Refusal:
    """An HTTP error in place of a reply."""

    status: int
    message: str = "refused"


class ToolCalls:
    """Native tool calls, each `(name, arguments)`. Arguments given as text are sent as they are."""

    def __init__(self, *calls, text="", finish_reason="tool_calls"):
        self.calls = calls
        self.text = text
        self.finish_reason = finish_reason


class RawMessage:
    """A message with any fields and finish reason: `RawMessage("Par", finish_reason="length")`."""

    def __init__(self, content=None, finish_reason="stop", **fields):
        self.message = {"role": "assistant", "content": content, **fields}
        self.finish_reason = finish_reason


class ScriptedModel:
    """Gives the replies queued by `script`, then asks `respond(request)` if that is set.

    A reply is text, a JSON value, ToolCalls, a RawMessage, a Refusal, or a function from the
    request to one of those. Each counts as 100 prompt tokens and 10 completion tokens, and is
    streamed if the request asks for that.
    """

    def __init__(self):
        self.requests = []
        self.respond = None
        self._replies = deque()
        self._call_numbers = itertools.count(1)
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
        """The status, the content type and the body."""
        self.requests.append(request)
        try:
            reply = self._replies.popleft()
        except IndexError:
            reply = self.respond or Refusal(400, "the script has no more replies")
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, Refusal):
            error = {"error": {"message": reply.message, "type": "error"}}
            return reply.status, "application/json", json.dumps(error)
        reply = self._as_message(reply)
        head = {"id": "scripted", "created": 0, "model": request["model"]}
        if request.get("stream"):
            chunks = ({**head, "object": "chat.completion.chunk", **c} for c in _chunks(reply))
            events = [*map(json.dumps, chunks), "[DONE]"]
            return 200, "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
        choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}
        whole = {**head, "object": "chat.completion", "choices": [choice], "usage": _USAGE}
        return 200, "application/json", json.dumps(whole)

    def _as_message(self, reply):
        if isinstance(reply, RawMessage):
            return reply
        if not isinstance(reply, ToolCalls):
            return RawMessage(_as_text(reply))
        calls = [
            {
                "id": f"call_{next(self._call_numbers)}",
                "type": "function",
                "function": {"name": name, "arguments": _as_text(arguments)},
            }
            for name, arguments in reply.calls
        ]
        return RawMessage(reply.text or None, reply.finish_reason, tool_calls=calls)

    def _handler(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, content_type, text = answer(request)
                body = text.encode()
                try:
                    self.send_response(status)
                    self.send_header("Content-Type", content_type)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)
                except ConnectionError:
                    pass  # The caller timed out or was killed, as some tests intend.

            def log_message(self, *_):
                pass

        return Handler


def text_of(request):
    """The declared tools as JSON, then each message's text and tool calls."""
    texts = [json.dumps(tool["function"], ensure_ascii=False) for tool in request.get("tools", ())]
    for message in request["messages"]:
        content = message.get("content") or ""
        texts += [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        calls = (call["function"] for call in message.get("tool_calls") or ())
        texts += [f"{call['name']} {call['arguments']}" for call in calls]
    return "\n".join(texts)


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _chunks(reply):
    fields = dict(reply.message)
    content, calls = fields.pop("content") or "", fields.pop("tool_calls", ())
    deltas = [fields, *({"content": half} for half in _halves(content))]
    for index, call in enumerate(calls):
        opening = {**call, "function": {**call["function"], "arguments": ""}}
        rest = ({"function": {"arguments": h}} for h in _halves(call["function"]["arguments"]))
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in (opening, *rest)]
    for delta in deltas:
        yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish_reason}]}
    yield {"choices": [], "usage": _USAGE}
