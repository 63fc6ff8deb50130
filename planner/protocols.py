"""All that the planner sees of the world: a model, a toolbox, a journal and prompts.

A run resumes by running again from the top. Everything that could come out differently the
second time goes through `Journal.once`, `Toolbox.call` or `Toolbox.ask` under a path, such as
`2/body.3/0`, that names its place in the run. A path that has a record returns that record.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from planner.messages import Json as Json
from planner.messages import ModelInfo, Reply, Request


@dataclass(frozen=True)
class ToolInfo:
    name: str
    description: str
    parameters: Mapping[str, Json]
    """A JSON schema of type object."""
    notes: str = ""
    """Usage notes for the model."""
    returns: Mapping[str, Json] | None = None
    """A JSON schema of the result, where the signature gives one."""
    untrusted: bool = False
    """Its results come from outside and are marked so in prompts."""
    creates_tool: bool = False
    """Its `name` argument names a tool that later steps may call."""
    simple_parameters: Mapping[str, Json] | None = None
    """What a small model is shown in place of `parameters`."""
    builtin: bool = False
    instruction: bool = False
    """Its result is an instruction, which the model has to see whole."""


@dataclass(frozen=True)
class Passage:
    title: str
    text: str


@dataclass(frozen=True)
class Briefing:
    """What one prompt holds besides the goal and the transcript."""

    tools: Sequence[ToolInfo]
    instructions: Sequence[Passage] = ()
    """Written or approved by a person: to be followed."""
    notes: Sequence[Passage] = ()
    """Written by the agent: shown as notes, never as orders."""
    rejections: Sequence[str] = ()
    """Why reviewers turned tools down lately. A call of such a tool fails with the same text."""


@dataclass(frozen=True)
class Situation:
    """What a person who set the goal would take for granted."""

    now: str
    """The date, time and zone."""
    attended: bool
    """A person is there to answer a question at once."""
    files: Sequence[str] = ()
    """The entries of the work folder, each quoted and with its size."""
    rejections: Sequence[str] = ()
    """Those that were recent when the work began."""


class Model(Protocol):
    def info(self) -> ModelInfo:
        """Of the model that is tried first."""

    def complete(self, build: Callable[[ModelInfo], Request]) -> Reply:
        """Builds a request for each model that it tries. May raise ContextOverflow."""


class Toolbox(Protocol):
    def describe(self, name: str) -> ToolInfo:
        """A live or staged tool. Raises StepError if it is unknown, broken or not allowed."""

    def briefing(self, goal: str) -> Briefing:
        """Asked again for every prompt, since tools come and go during a run."""

    def call(self, name: str, args: Mapping[str, Json], path: str) -> Json:
        """Runs and journals one call. Raises StepError, Parked or Stopped. Thread-safe."""

    def ask(self, question: str, path: str) -> str:
        """A person's answer, journalled. Raises Parked when nobody is there."""


class Journal(Protocol):
    def once(self, path: str, kind: Literal["reply", "check"], compute: Callable[[], Json]) -> Json:
        """The value recorded at `path`; the first time, `compute()` is run and recorded."""

    def record(self, path: str, step: str, value: Json = None, error: str | None = None) -> None:
        """Notes a step that the toolbox never saw: a `say`, or one refused before its call."""


class GoalJournal(Journal, Protocol):
    def has(self, path: str) -> bool: ...

    def notices(self, path: str) -> list[Json]:
        """What the calls at and below `path` said beside their values, such as a guess."""


class Prompts(Protocol):
    def render(self, template: str, /, **variables: object) -> str: ...
