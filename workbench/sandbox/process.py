"""The main process's hold on one worker. Nothing that comes from the worker is trusted."""

import contextlib
import json
import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.sandbox._confined import wire
from workbench.sandbox._confined.job import MEGABYTE, Job
from workbench.sandbox.forkserver import ForkServer

CANCEL_CHECK_SECONDS = 0.05
_KEEPER_SECONDS = 10
_CHUNK = 1 << 16


class Interrupted(Exception):
    """The worker will not answer. The text follows the tool's name in a message."""


class Exited(Interrupted):
    """The worker ended by itself."""


class TimedOut(Interrupted):
    """The worker's time ran out."""


class Garbled(Interrupted):
    def __init__(self) -> None:
        super().__init__("wrote something other than a reply to its channel")


@dataclass
class Allowance:
    """The time that a worker may take. It runs down only while we wait for the worker."""

    seconds: float
    cancelled: Callable[[], bool] | None = None
    used: float = 0

    def check(self) -> None:
        if self.cancelled and self.cancelled():
            raise Interrupted("was cancelled")
        if self.used >= self.seconds:
            raise TimedOut(f"timed out after {self.seconds:g} s")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_decode = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).decode


class Process:
    """Used by one thread at a time, apart from `abort`."""

    def __init__(self, server: ForkServer, job: Job, output_mb: float) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.status: int | None = None
        self._output_mb, self._most = output_mb, int(output_mb * MEGABYTE)
        self._inbox, self._outbox = bytearray(), memoryview(b"")
        self._problem: str | None = None
        self._forked = self._ended = False
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            self._lifeline, lifeline = socket.socketpair()
            self._channel, channel = socket.socketpair()
            (out, stdout), (err, stderr) = os.pipe(), os.pipe()
            for stack, sockets, pipes in (
                (ours, (self._lifeline, self._channel), (out, err)),
                (theirs, (lifeline, channel), (stdout, stderr)),
            ):
                for end, pipe in zip(sockets, pipes, strict=True):
                    # Whatever default timeout some library has set.
                    stack.enter_context(end).setblocking(True)
                    stack.callback(os.close, pipe)
            server.fork([lifeline.fileno(), channel.fileno(), stdout, stderr])
            theirs.close()
            self._lifeline.settimeout(_KEEPER_SECONDS)
            self._lifeline.sendall(wire.encode(job))
            self._descriptors = ours.pop_all()
        self._printed = {out: self.stdout, err: self.stderr}
        self._poller = select.poll()
        for source in (self._channel.fileno(), self._lifeline.fileno(), out, err):
            os.set_blocking(source, False)
            self._poller.register(source, select.POLLIN)

    def ready(self) -> bool:
        """Whether an idle worker is alive and has kept quiet. Forgets what it has printed."""
        try:
            self._pump(0)
        except Interrupted:
            return False
        self.stdout.clear()
        self.stderr.clear()
        return not (self._ended or self._inbox)

    def send(self, message: object) -> None:
        self._outbox = memoryview(wire.encode(message))
        self._write()
        wire.linger(self._poller)

    def receive(self, allowance: Allowance) -> dict[str, Any]:
        """The worker's next message. Raises Interrupted if none will come."""
        while (message := self._next_message()) is None:
            if self._ended:
                raise Interrupted(self._problem) if self._problem else Exited(self._ending())
            allowance.check()
            started = time.monotonic()
            self._pump(min(allowance.seconds - allowance.used, CANCEL_CHECK_SECONDS))
            allowance.used += time.monotonic() - started
        return message

    def left_children(self) -> bool:
        """Whether a process that the worker started is still there."""
        if not self._forked:
            return False
        with contextlib.suppress(OSError):
            self._lifeline.sendall(b"?")
        while not self._ended:
            if "left" in (news := self._hear_keeper()):
                self._forked = news["forked"]
                return bool(news["left"])
        return True

    def abort(self) -> None:
        """Tells the keeper to kill the worker and its children."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once the worker and its children are dead."""
        self.abort()
        while not self._ended:
            self._hear_keeper()
        self._descriptors.close()

    def last_words(self) -> str:
        """The end of what it printed, for a message."""
        text = (self.stderr or self.stdout)[-800:].decode(errors="replace").strip()
        return f" It printed: {text}" if text else ""

    def _pump(self, seconds: float) -> None:
        for source, event in self._poller.poll(seconds * 1000):
            if source == self._lifeline.fileno():
                self._hear_keeper()
            elif event == select.POLLOUT:
                self._write()
            else:
                self._read(source)
        if self._ended:
            for source in (self._channel.fileno(), *self._printed):
                while self._read(source):
                    pass

    def _read(self, source: int) -> bool:
        try:
            chunk = os.read(source, _CHUNK)
        except BlockingIOError:
            return False
        except ConnectionError:
            chunk = b""
        if not chunk:
            with contextlib.suppress(KeyError):
                self._poller.unregister(source)
        self._printed.get(source, self._inbox).extend(chunk)
        if len(self.stdout) + len(self.stderr) > self._most:
            raise Interrupted(f"printed more than {self._output_mb:g} MB (sandbox.output_mb)")
        return bool(chunk)

    def _write(self) -> None:
        """Sends what fits, since a worker that does not read must not block us."""
        try:
            self._outbox = self._outbox[self._channel.send(self._outbox) :]
        except BlockingIOError:
            pass
        except OSError:
            self._outbox = memoryview(b"")
        self._poller.register(self._channel, select.POLLIN | (select.POLLOUT * bool(self._outbox)))

    def _next_message(self) -> dict[str, Any] | None:
        if len(self._inbox) < wire.HEADER:
            return None
        size = int.from_bytes(self._inbox[: wire.HEADER], "big")
        if size >= 1 << 40:
            raise Garbled
        if size > self._most:
            raise Interrupted(
                f"returned {size / MEGABYTE:.1f} MB, "
                f"more than the limit of {self._output_mb:g} MB (sandbox.output_mb)"
            )
        if len(self._inbox) < (end := wire.HEADER + size):
            return None
        try:
            message = _decode(self._inbox[wire.HEADER : end].decode())
        except (ValueError, RecursionError):
            raise Garbled from None
        del self._inbox[:end]
        if not isinstance(message, dict):
            raise Garbled
        return message

    def _hear_keeper(self) -> dict[str, Any]:
        try:
            news: dict[str, Any] = wire.receive(self._lifeline)
        except (OSError, EOFError):
            news = {"status": None, "problem": None}
        self._forked |= news.get("forked", False)
        if "status" in news:
            self._ended, self.status, self._problem = True, news["status"], news["problem"]
        return news

    def _ending(self) -> str:
        if self.status is None:
            return "lost its sandbox"
        if self.status < 0:
            return f"crashed: {signal.strsignal(-self.status)} (signal {-self.status})"
        return f"exited with status {self.status} before it finished"
