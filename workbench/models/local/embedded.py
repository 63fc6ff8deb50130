"""Starts an embedded model when it is first asked for, and keeps it up."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from workbench.errors import ModelError, missing_extra
from workbench.models.hub import HubError
from workbench.models.local.cache import ensure_converted
from workbench.models.local.source import DEFAULT, FALLBACK, PACKAGES, Source, fetch

_MOST_THREADS = 8
"""Writing is bound by memory, and more threads than this only wait for each other."""


class Server:
    def __init__(self, file: Path, context: int) -> None:
        """Returns once the model has loaded."""
        self.key = secrets.token_urlsafe(24)
        options = {"file": str(file), "key": self.key, "context": context, "threads": _threads()}
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("serve.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Threads that spin while they wait slow to a crawl once anything else wants a core.
                env={"GOMP_SPINCOUNT": "2000", **os.environ},
                # Ctrl-C in a chat stops a turn; it should not unload the model as well.
                start_new_session=True,
            )
            try:
                self.address = self._greet(json.dumps(options))
            except BaseException:
                self.close()
                raise
            if not self.address:
                self.close()
                log.seek(0)
                cause = _cause(log.read())
                advice = (
                    "Install OpenMP's library (libgomp1 on Debian)."
                    if "libgomp" in cause
                    else "Check that the file is whole and that it fits in memory."
                )
                raise ModelError(f"llama.cpp cannot load {file}: {cause}. {advice}")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _greet(self, options: str) -> str:
        assert self._process.stdin and self._process.stdout
        # The key goes down a pipe because arguments are visible to every user of the machine.
        with suppress(BrokenPipeError):
            self._process.stdin.write(options + "\n")
            self._process.stdin.flush()
        return str(self._process.stdout.readline()).strip()


def _threads() -> int:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return usable if usable <= 4 else min(max(4, usable // 2), _MOST_THREADS)


def _cause(log: bytes) -> str:
    lines = re.sub(r"\x1b\[[\d;]*m", "", log.decode(errors="replace")).strip().splitlines()
    if not lines:
        return "it ended without a word"
    line = next((line for line in lines if "error loading model" in line), lines[-1])
    return re.sub(r"^.*error loading model[^:]*: ", "", line)[:200].rstrip(". ")


DEFAULT_CONTEXT = 8192
_SMALL_BYTES = {True: 2.2e9, False: 6.5e9}
"""The weights of about three billion parameters, by whether they are GGUF or safetensors."""


def installed() -> bool:
    return all(find_spec(package) for package in PACKAGES)


class Embedded:
    """Names are what follows `local/`. The empty name is the default model."""

    def __init__(
        self, root: Path, variables: Callable[[], Mapping[str, str]], notify: Callable[[str], None]
    ) -> None:
        self._root = root
        self._variables = variables
        self._notify = notify
        self._lock = threading.RLock()
        self._sources: dict[str, tuple[str, Source]] = {}
        self._servers: dict[tuple[str, int], Server] = {}

    def serve(self, name: str, context: int | None) -> tuple[str, Server]:
        """The model that `name` came to, and its server. One that died is started again."""
        with self._lock:
            name, source = self._find(name)
            key = (name, context or DEFAULT_CONTEXT)
            if (server := self._servers.get(key)) and not server.alive:
                self._servers.pop(key).close()
            if key not in self._servers:
                self._servers[key] = self._start(source, *key)
            return name, self._servers[key]

    def is_small(self, name: str) -> bool:
        with self._lock:
            _, source = self._find(name)
        return sum(file.stat().st_size for file in source.weights) < _SMALL_BYTES[source.is_gguf]

    def calls_tools(self, name: str) -> bool:
        """Whether it is known to make native tool calls, with a template that shows them."""
        with self._lock:
            name, _ = self._find(name)
        return "qwen3" in name.lower()

    def close(self) -> None:
        # Without the lock, which a download may hold for minutes.
        while self._servers:
            self._servers.popitem()[1].close()

    def _find(self, name: str) -> tuple[str, Source]:
        if name not in self._sources:
            if not installed():
                raise ModelError(missing_extra("The embedded model", "local"))
            self._sources[name] = (name, self._fetch(name)) if name else self._find_default()
        return self._sources[name]

    def _find_default(self) -> tuple[str, Source]:
        try:
            return DEFAULT, self._fetch(DEFAULT)
        except HubError:
            self._notify(
                f"The hub did not serve {DEFAULT}, so the model is {FALLBACK}, which only "
                "manages simple goals. For more, set a provider's key or start Ollama."
            )
            return FALLBACK, self._fetch(FALLBACK)

    def _fetch(self, name: str) -> Source:
        try:
            return fetch(name, self._root, self._variables().get("HF_TOKEN") or None, self._notify)
        except (OSError, RuntimeError) as error:
            raise ModelError(f"The model {name} cannot be read: {error}") from error

    def _start(self, source: Source, name: str, context: int) -> Server:
        if source.is_gguf:
            return Server(source.weights[0], context)
        file = ensure_converted(name, source, self._notify)
        try:
            return Server(file, context)
        except ModelError:
            # The cached file may have been damaged, and can be made again.
            file.unlink(missing_ok=True)
            return Server(ensure_converted(name, source, self._notify), context)
