"""What is sent to a model and what comes back, whatever the provider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

Json: TypeAlias = Any


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Image:
    url: str
    """A `data:` URL."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json
    """An object, or the raw text where the model's JSON does not parse."""


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    text: str


Part: TypeAlias = Text | Image | ToolCall | ToolResult


@dataclass(frozen=True)
class Message:
    """Calls are parts of an assistant's message. Their results lead the next user message."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[Part, ...]
    cache: bool = False
    """Later requests begin with everything up to here, so a provider may cache that."""
    provider_data: Json = None
    """From the reply that this message repeats."""

    @classmethod
    def system(cls, text: str) -> Self:
        return cls("system", (Text(text),))

    @classmethod
    def user(cls, text: str, images: Sequence[str] = ()) -> Self:
        return cls("user", (Text(text), *map(Image, images)))

    @classmethod
    def assistant(cls, text: str) -> Self:
        return cls("assistant", (Text(text),))

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def images(self) -> list[str]:
        return [part.url for part in self.parts if isinstance(part, Image)]


@dataclass(frozen=True)
class Function:
    """A tool, as it is declared for native tool calls."""

    name: str
    description: str
    parameters: Mapping[str, Json]


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    schema: Mapping[str, Json] | None = None
    """Constrains the reply where the provider can. The reply still has to be checked."""
    temperature: float | None = None
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    """Texts at which the reply ends."""
    functions: Sequence[Function] = ()
    must_call: bool = False
    """Asks for a tool call and no prose, where the provider can enforce that."""


@dataclass(frozen=True)
class Reply:
    text: str
    model: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0
    truncated: bool = False
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    provider_data: Json = None
    """What the provider wants back with this message, such as signed thinking blocks."""


@dataclass(frozen=True)
class ModelInfo:
    """What a request has to suit."""

    tool_calls: Literal["native", "json"]
    context_window: int
    small: bool = False
    """It does best with short prompts and few choices. The setting is `guided`."""
    sees_images: bool = False
