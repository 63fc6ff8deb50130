"""Starts an embedded model when it is first asked for, and keeps it up."""

import threading
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path

from workbench.errors import ModelError, missing_extra
from workbench.models.hub import HubError
from workbench.models.local.cache import ensure_converted
from workbench.models.local.server import Server
from workbench.models.local.source import DEFAULT, FALLBACK, PACKAGES, Source, fetch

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
