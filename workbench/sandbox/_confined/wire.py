"""Messages between processes: a length, then JSON. Never a pickle, which would run code."""

import json
import os
import select
import socket
import time
from typing import Any

HEADER = 8
_LINGER_SECONDS = 0.0005


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(HEADER, "big") + body


def encode(message: object) -> bytes:
    return frame(json.dumps(message).encode())


def linger(poller: "select.poll") -> None:
    """Stays awake for half a millisecond in case a message comes.

    Waking a sleeping core takes longer than a quick call does, above all in a virtual machine.
    """
    deadline = time.monotonic() + _LINGER_SECONDS
    while not poller.poll(0) and time.monotonic() < deadline:
        os.sched_yield()


def receive(channel: socket.socket) -> Any:
    """The next message from a trusted sender. Raises EOFError when it has gone."""
    size = int.from_bytes(_read(channel, HEADER), "big")
    return json.loads(_read(channel, size))


def _read(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := channel.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += chunk
    return data
