"""The one way to a language model: routes a request, and falls back when a model fails."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from planner.messages import Reply, Request
from workbench.errors import ModelError
from workbench.models import client
from workbench.models.diagnosis import Diagnostic, diagnose
from workbench.models.failures import Attempt, CallError
from workbench.models.local.embedded import Embedded
from workbench.models.options import ModelOptions
from workbench.models.retries import with_retries
from workbench.models.routing import Router
from workbench.models.schemas import can_follow
from workbench.models.target import LOCAL, OLLAMA, Target
from workbench.workspace.settings.models import ModelSettings

_MAIN = ModelOptions()
_HOSTED_TIMEOUT = 120.0
_OWN_MACHINE_TIMEOUT = 600.0
_EMBEDDED_MAX_TOKENS = 2048
"""A small model that starts repeating itself would otherwise fill its whole context."""
_REST_SECONDS = 60.0
"""How long a model that failed goes to the back of its list, so each round does not wait on it."""


class Gateway:
    """Thread-safe. `root` is where a relative `local/` path is looked for after the cwd."""

    def __init__(
        self,
        settings: ModelSettings,
        variables: Callable[[], Mapping[str, str]],
        *,
        model: str | None = None,
        notify: Callable[[str], None] = lambda text: None,
        root: Path = Path(),
    ) -> None:
        self._settings = settings
        self._variables = variables
        self._notify = notify
        self._root = root
        self._router = Router(settings, variables, model)
        self._embedded = Embedded(root, variables, notify)
        self._closed = threading.Event()
        self._resting_until: dict[str, float] = {}
        self._refused_schemas: set[tuple[str, int]] = set()

    def complete(self, request: Request, choice: ModelOptions = _MAIN) -> Reply:
        targets = self._ordered(choice, any(message.images for message in request.messages))
        problems: list[str] = []
        for target in targets:
            if self._closed.is_set():
                raise ModelError("The workbench was closed before the model answered.")
            if problems:
                self._notify(f"{problems[-1]} Falling back to {target.name}.")
            try:
                return self._ask(target, request, choice)
            except ModelError as error:
                if len(targets) == 1:
                    raise
                if not (isinstance(error, CallError) and error.about_request):
                    self._resting_until[target.name] = time.monotonic() + _REST_SECONDS
                problems.append(str(error))
        numbered = " ".join(f"({n}) {problem}" for n, problem in enumerate(problems, 1))
        raise ModelError(f"No model answered. {numbered}")

    def names(self, choice: ModelOptions = _MAIN) -> list[str]:
        """The models that would be tried. Raises ModelError if there is none, or none allowed."""
        return [target.label for target in self._router.targets(choice)]

    def guided(self, choice: ModelOptions = _MAIN) -> bool:
        """Whether the first model needs leading in small steps. May download an embedded one."""
        target = self._router.targets(choice)[0]
        if target.options.guided is not None:
            return target.options.guided
        try:
            return target.local_name is not None and self._embedded.is_small(target.local_name)
        except ModelError:
            # `complete` reports it, or falls back.
            return False

    def diagnose(self) -> list[Diagnostic]:
        """(name, ok, detail) rows. Imports no litellm, downloads nothing and calls no model."""
        return diagnose(self._settings, self._router, self._variables(), self._root)

    def preload(self) -> None:
        """Starts the slow import of litellm, and returns at once."""

        def load() -> None:
            # The first request meets the same error, where it can be reported.
            with suppress(Exception):
                client.load_litellm()

        threading.Thread(target=load, name="preload-litellm", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._embedded.close()

    def _ordered(self, choice: ModelOptions, images: bool) -> list[Target]:
        now = time.monotonic()
        targets = self._router.targets(choice, images=images)
        return sorted(targets, key=lambda target: self._resting_until.get(target.name, now) > now)

    def _ask(self, target: Target, request: Request, choice: ModelOptions) -> Reply:
        options = target.options
        temperatures = (choice.temperature, request.temperature, options.temperature)
        limits = [limit for limit in (request.max_tokens, options.max_tokens) if limit]
        request = replace(
            request,
            temperature=next((value for value in temperatures if value is not None), None),
            max_tokens=min(
                limits, default=_EMBEDDED_MAX_TOKENS if target.provider == LOCAL else None
            ),
        )

        def send(request: Request) -> Reply:
            return with_retries(
                lambda: client.complete(self._endpoint(target, choice), request),
                self._settings.model_retries,
                self._closed,
                self._notify,
            )

        unconstrained = replace(request, schema=None)
        if not request.schema or not can_follow(target, dict(request.schema)):
            return send(unconstrained)
        # By schema, since a provider that refuses one may well take a simpler one.
        pairing = (target.name, hash(json.dumps(dict(request.schema))))
        if pairing in self._refused_schemas:
            return send(unconstrained)
        try:
            return send(request)
        except CallError as error:
            if error.kind != "refused":
                raise
            reply = send(unconstrained)
            self._refused_schemas.add(pairing)
            self._notify(f"{error} Going on without a JSON schema.")
            return reply

    def _endpoint(self, target: Target, choice: ModelOptions) -> client.Endpoint:
        usual = _OWN_MACHINE_TIMEOUT if target.provider in (LOCAL, OLLAMA) else _HOSTED_TIMEOUT
        timeout = choice.timeout or target.options.timeout or self._settings.model_timeout or usual
        if target.local_name is None:
            aliases = list(self._settings.models)
            return client.endpoint_of(target, self._variables(), timeout, aliases)
        name, server = self._embedded.serve(target.local_name, target.options.context_window)
        arguments = {
            "model": "openai/embedded",
            "api_base": f"{server.address}/v1",
            "api_key": server.key,
        }
        return client.Endpoint(Attempt(f"{LOCAL}/{name}", "", "", timeout), arguments, {})
