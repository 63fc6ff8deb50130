"""What a running call can do in turn. Everything is journalled below the call's own path."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

from planner.errors import Parked
from planner.protocols import Json, Message, Reply, Request
from workbench.engine.agent import Agent
from workbench.engine.engine import Engine
from workbench.engine.scope import Scope, TimedOut
from workbench.errors import ToolError
from workbench.models.choice import Choice


class CallContext:
    """Serves one thread. For work side by side, give each thread a `branch`."""

    def __init__(self, engine: Engine, scope: Scope) -> None:
        self._engine = engine
        self.resources = engine.resources
        self.scope = scope
        self._asked: Counter[str] = Counter()

    def branch(self, key: object) -> Self:
        """A context with a path of its own, which must be the same on every resume."""
        scope = replace(self.scope, path=f"{self.scope.path}/{key}")
        return type(self)(self._engine, scope)

    def call(
        self,
        name: str,
        args: Mapping[str, Json] | None = None,
        *,
        within: Iterable[str] | None = None,
    ) -> Json:
        scope = self._below("call", [name, args]).narrowed(within)
        return self._engine.call(name, args or {}, scope)

    def reply(self, request: Request, choice: Choice | None = None) -> Reply:
        """One model call, counted against the run. Its cost is not kept through a restart."""
        scope = self._below("model")
        agent = Agent(self._engine, replace(scope, choice=choice or scope.choice))

        def ask() -> Json:
            reply = agent.complete(request)
            kept = ("text", "model", "truncated", "reasoning")
            return {key: getattr(reply, key) for key in kept}

        return Reply(**scope.run.once(scope.path, "reply", ask))

    def complete(
        self, prompt: str | Request, system: str | None = None, choice: Choice | None = None
    ) -> str:
        if isinstance(prompt, str):
            messages = [Message("system", system)] if system else []
            prompt = Request([*messages, Message("user", prompt)])
        return self.reply(prompt, choice).text

    def execute(self, plan: Json, variables: Mapping[str, Json] | None = None) -> Json:
        return Agent(self._engine, self._below("plan")).execute(plan, variables or {})

    def pursue(
        self,
        goal: str,
        *,
        profile: str | None = None,
        tools: Iterable[str] | None = None,
        choice: Choice | None = None,
        timeout: float | None = None,
    ) -> Json:
        """A sub-agent's answer. It has at most this call's rights, and starts no other agent."""
        scope = replace(self._below("agent"), sub_agent=True, instructions=(), notes=())
        agent = Agent(self._engine, scope.narrowed(tools).within(timeout))
        try:
            return agent.as_profile(profile, choice).work(goal)
        except TimedOut:
            self.scope.check()
            raise ToolError(f"The sub-agent timed out after {timeout:g} s.") from None

    def approval(self, subject: str) -> None:
        """Returns once a person has said yes. Until then the run is parked."""
        path = self._below("approval").path
        if not self.scope.run.recall(path):
            raise Parked("approval", subject, path)

    def progress(self, text: str) -> None:
        self.scope.run.report("note", text=text)

    def offer(self, name: str) -> None:
        """Puts a tool in the run's later prompts."""
        self.scope.run.note("offer", name, name)

    def _below(self, kind: str, identity: Json = None) -> Scope:
        """A retried tool may ask for other things, so a nested call's path names what it asked."""
        if identity is not None:
            asked = json.dumps(identity, sort_keys=True, default=str).encode()
            kind = f"{kind}-{hashlib.sha256(asked).hexdigest()[:8]}"
        self._asked[kind] += 1
        path = f"{self.scope.path}/{kind}.{self._asked[kind]}"
        return replace(self.scope, path=path, depth=self.scope.depth + 1)
