"""The planner, bound to one scope: this class is its Model and its Toolbox."""

import queue
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planner.errors import Parked
from planner.executor import Executor, Limits, below, execute
from planner.messages import Message, Reply, Request
from planner.names import canonical
from planner.plan import parse_plan
from planner.protocols import Briefing, Json, Passage, ToolInfo
from planner.references import as_text
from planner.session import Session
from workbench.catalog.spec import Tool, ToolSpec
from workbench.models.options import ModelOptions
from workbench.runs.engine import Engine
from workbench.runs.profiles import allowlist, find_profile, hook_call
from workbench.runs.records import StepRecord
from workbench.runs.scope import Scope
from workbench.workspace.settings.schema import Hook, Profile

_ONE_QUESTION_AT_A_TIME = threading.Lock()


class Agent:
    def __init__(self, engine: Engine, scope: Scope, profile: Profile | None = None) -> None:
        self._engine, self._resources, self._scope = engine, engine.resources, scope
        self._profile = profile

    def as_profile(self, name: str | None, choice: ModelOptions | None = None) -> "Agent":
        """This agent under a profile. What `choice` sets outranks the profile."""
        scope = self._scope
        profile = None if name is None else find_profile(name, self._resources)
        if name and profile:
            own = (Passage(f"Profile {name}", profile.instructions),)
            scope = replace(
                scope.narrowed(allowlist(name, profile, self._resources)),
                profile=name,
                instructions=own if profile.instructions else (),
                choice=_over(
                    scope.choice, ModelOptions(profile.model, temperature=profile.temperature)
                ),
            )
        if choice:
            scope = replace(scope, choice=_over(scope.choice, choice))
        return Agent(self._engine, scope, profile)

    def work(
        self,
        goal: str,
        plan: Json = None,
        variables: Mapping[str, Json] | None = None,
        history: Sequence[Message] = (),
        images: Sequence[str] = (),
    ) -> Json:
        """The answer to a goal, or of a plan, with the profile's hooks around it."""
        self._engine.recall_secrets(self._scope)
        hooks = (self._profile or Profile()).hooks
        found = self._hooks("before", hooks.before_run, {"goal": goal})
        notes = [Passage(f"Result of {tool}", as_text(value)) for tool, value in found if value]
        scope = replace(self._scope, notes=(*self._scope.notes, *notes))
        agent = Agent(self._engine, scope, self._profile)
        if plan is None:
            answer = agent._pursue(goal, variables or {}, history, images)
        else:
            answer = agent.execute(plan, variables or {})
        self._hooks("after", hooks.after_run, {"goal": goal, "response": as_text(answer)})
        return answer

    def execute(self, plan: Json, variables: Mapping[str, Json]) -> Json:
        scope, limits = self._scope, self._limits()
        return execute(
            parse_plan(plan), self, scope.run, variables=variables, limits=limits, path=scope.path
        )

    def executor(self) -> tuple[Executor, str]:
        """For running steps one at a time, with the path to run them under."""
        return Executor(self, self._scope.run, self._limits()), self._scope.path

    def session(self, variables: Mapping[str, Json]) -> Session:
        scope = self._scope
        return Session(self, self, scope.run, variables, self._limits(), scope.path)

    def complete(self, request: Request) -> Reply:
        scope = self._scope
        scope.check()
        scope.run.check_spend()
        outcome: queue.SimpleQueue[Reply | BaseException] = queue.SimpleQueue()

        def ask() -> None:
            try:
                outcome.put(self._resources.gateway.complete(request, scope.choice))
            except BaseException as error:
                outcome.put(error)

        # In a thread, so that a cancellation or a deadline does not wait for a slow model.
        threading.Thread(target=ask, daemon=True).start()
        while True:
            try:
                reply = outcome.get(timeout=0.1)
            except queue.Empty:
                scope.check()
                continue
            if isinstance(reply, BaseException):
                raise reply
            scope.run.spend(reply)
            return reply

    def describe(self, name: str) -> ToolInfo:
        return self._info(self._engine.find(name, self._scope))

    def briefing(self, goal: str) -> Briefing:
        resources, scope = self._resources, self._scope
        live = [tool for tool in resources.catalog.tools() if tool.state == "live"]
        allowed = scope.allowed
        if scope.sub_agent:
            names = (canonical(tool.name) for tool in live)
            allowed = frozenset(name for name in names if self._engine.allows(name, scope))
        # A tool that the profile's instructions name has to be there to be called.
        words = {
            word for each in scope.instructions for word in re.findall(r"\w+[-_][\w-]+", each.text)
        }
        named = [tool.name for tool in live if tool.name in words]
        requested = [*named, *scope.run.notes("offer")]
        offered = resources.finder.offer(goal, allowed=allowed, requested=requested, live=live)
        pinned = {tool.name: Passage(tool.name, body) for tool in live if (body := _pinned(tool))}
        identity, notes = resources.library.passages(scope)
        return Briefing(
            tools=[self._info(tool) for tool in offered if tool.name not in pinned],
            instructions=[*identity, *scope.instructions, *pinned.values()],
            notes=[*notes, *scope.notes],
        )

    def call(self, name: str, args: Mapping[str, Json], path: str) -> Json:
        return self._engine.call(name, args, replace(self._scope, path=path))

    def ask(self, question: str, path: str) -> str:
        run = self._scope.run
        if past := run.recall(path):
            return str(past.value)
        if not run.asker:
            raise Parked("answer", question, path)
        with _ONE_QUESTION_AT_A_TIME:
            answer = run.asker(question)
        run.write(StepRecord(path, "control", "ask", "done", {"value": question}, answer))
        return answer

    def _pursue(
        self,
        goal: str,
        variables: Mapping[str, Json],
        history: Sequence[Message],
        images: Sequence[str],
    ) -> Json:
        from planner.loop import run_goal

        gateway = self._resources.gateway
        choice = replace(self._scope.choice, needs=frozenset({"tool_calling"}))
        gateway.preload()
        self._resources.sandbox.preload()
        # Journalled, because a run may resume on another model and must keep its paths.
        guided = self._scope.run.note("guided", self._scope.path, gateway.guided(choice))
        return run_goal(
            goal,
            Agent(self._engine, replace(self._scope, choice=choice)),
            self,
            self._scope.run,
            self._resources.templates,
            variables=variables,
            history=history,
            images=images,
            limits=self._limits(),
            path=self._scope.path,
            guided=guided,
        )

    def _hooks(
        self, when: str, hooks: Sequence[Hook], values: Mapping[str, str]
    ) -> list[tuple[str, Json]]:
        found = []
        for index, hook in enumerate(hooks):
            name, args = hook_call(hook, values)
            found.append((name, self.call(name, args, below(self._scope.path, f"{when}.{index}"))))
        return found

    def _limits(self) -> Limits:
        limits = self._resources.settings.limits
        rounds = self._profile and self._profile.max_tool_rounds
        if not rounds:
            return Limits(limits.max_steps, limits.max_rounds)
        # Room for one refused reply, and then the answer.
        return Limits(limits.max_steps, rounds + 2, max_tool_rounds=rounds)

    def _info(self, tool: Tool | ToolSpec) -> ToolInfo:
        spec = tool if isinstance(tool, ToolSpec) else tool.spec
        assert spec is not None
        name = canonical(spec.name)
        outside = spec.type == "mcp" or spec.permissions.network
        rights = spec.permissions
        reaches_out = rights.files == "write" or rights.network or rights.tools or rights.model
        confined = isinstance(tool, Tool) and (tool.source, tool.type) == ("workspace", "python")
        return ToolInfo(
            name=tool.name,
            description=tool.description,
            parameters=tool.parameters,
            # The body of any other type is what a call returns or sends, not advice on calling.
            notes=spec.body if spec.type in ("python", "plan") else "",
            returns=spec.returns,
            untrusted=outside or name in self._resources.library.untrusted,
            creates_tool=name == "create-tool",
            read_only=confined and not reaches_out,
        )


def _pinned(tool: Tool) -> str:
    return tool.spec.body if tool.spec and tool.type == "instruction" and tool.spec.pinned else ""


def _over(base: ModelOptions, top: ModelOptions) -> ModelOptions:
    """`base`, with whatever `top` sets."""
    if top.model or top.provider:
        base = replace(base, model=top.model, provider=top.provider, by_agent=top.by_agent)
    temperature = base.temperature if top.temperature is None else top.temperature
    return replace(base, temperature=temperature, timeout=top.timeout or base.timeout)
