"""A web site on a loopback port, whose pages a test supplies."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Page:
    body: object = ""
    """Text, bytes, a JSON object, or an iterator of bytes to send without a length."""
    type: str = "text/plain"
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Visit:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


def redirect(location):
    return Page(status=302, headers={"Location": location})


class Site:
    """`pages` maps a path to a Page, or to a function from the Visit to one."""

    def __init__(self, tls=None):
        self.pages, self.visits = {}, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _handler(self):
        site = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url = urlsplit(self.path)
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                visit = Visit(
                    self.command, url.path, dict(parse_qsl(url.query)), self.headers, sent
                )
                site.visits.append(visit)
                page = site.pages.get(url.path, Page("no such page", status=404))
                with suppress(OSError):
                    self.send(page(visit) if callable(page) else page)

            def send(self, page):
                body = json.dumps(page.body) if isinstance(page.body, dict) else page.body
                body = body.encode() if isinstance(body, str) else body
                length = {"Content-Length": len(body)} if isinstance(body, bytes) else {}
                self.send_response(page.status)
                for name, value in {"Content-Type": page.type, **length, **page.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                for chunk in [body] if length else body:
                    self.wfile.write(chunk)

            def log_message(self, *_):
                pass

            do_GET = do_POST = answer

        return Handler
