"""A loopback stand-in for the parts of Telegram's Bot API that long polling uses."""

import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

TOKEN = "4242:stand-in-secret"
PICTURE = b"\xff\xd8\xff picture"
_BOT = {"id": 4242, "is_bot": True, "first_name": "Bench", "username": "bench_bot"}


class BotApi:
    def __init__(self):
        self.sent = []
        self.failures = {"getUpdates": deque(), "sendMessage": deque()}
        """Errors to give in place of the next answers, as (code, description, parameters)."""
        self.unconfirmed = []
        self._count = 0
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def write(self, user, text=None, *, chat=None, **fields):
        """A user's message, in their private chat unless another is given."""
        self._count += 1
        message = {
            "message_id": self._count,
            "date": 1,
            "chat": chat or {"id": user, "type": "private"},
            "from": {"id": user, "is_bot": False, "first_name": "Someone"},
            **({"text": text} if text else {}),
            **fields,
        }
        return self.deliver({"update_id": 700 + self._count, "message": message})

    def deliver(self, update):
        with self._changed:
            self.unconfirmed.append(update)
            self._changed.notify_all()
        return update

    def told(self, user):
        return [text for chat, text in self.sent if chat == user]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, fields):
        token, _, method = path.removeprefix("/bot").partition("/")
        if token != TOKEN:
            return _error(401, "Unauthorized")
        if self.failures.get(method):
            return _error(*self.failures[method].popleft())
        match method:
            case "getMe":
                return {"ok": True, "result": _BOT}
            case "getUpdates":
                return {"ok": True, "result": self._updates(fields)}
            case "getFile":
                file = {"file_id": fields["file_id"], "file_unique_id": "u", "file_path": "p.jpg"}
                return {"ok": True, "result": file}
            case "sendMessage":
                return self._send(int(fields["chat_id"]), fields.get("text", ""))
        return _error(404, "Not Found")

    def _updates(self, fields):
        offset = int(fields.get("offset", 0))
        with self._changed:
            self.unconfirmed[:] = [each for each in self.unconfirmed if each["update_id"] >= offset]
            self._changed.wait_for(lambda: self.unconfirmed, float(fields.get("timeout", 0)))
            return self.unconfirmed[:100]

    def _send(self, chat, text):
        if not text.strip():
            return _error(400, "Bad Request: message text is empty")
        if len(text.encode("utf-16-le")) > 2 * 4096:
            return _error(400, "Bad Request: message is too long")
        self.sent.append((chat, text))
        message = {"message_id": len(self.sent), "date": 1, "from": _BOT, "text": text}
        return {"ok": True, "result": {**message, "chat": {"id": chat, "type": "private"}}}

    def _handler(self):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                document = answer(unquote(self.path), dict(parse_qsl(form)))
                self._reply(document.get("error_code", 200), json.dumps(document).encode())

            def do_GET(self):
                found = unquote(self.path) == f"/file/bot{TOKEN}/p.jpg"
                self._reply(*((200, PICTURE) if found else (404, b"{}")))

            def _reply(self, code, body):
                with suppress(ConnectionError):
                    self.send_response(code)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler


def _error(code, description, parameters=None):
    extra = {"parameters": parameters} if parameters else {}
    return {"ok": False, "error_code": code, "description": description, **extra}
