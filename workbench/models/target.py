"""A caller's options for a model, and the one model that a name or an alias resolves to."""

import re
from dataclasses import dataclass
from typing import Literal

from workbench.workspace.settings.models import Alias, ModelSettings

LOCAL = "local"
OLLAMA = "ollama_chat"

# Bedrock's names end in a colon and a number; Ollama's tags do not.
_OLLAMA_TAGGED = re.compile(r"(?!ft:)[\w.-]+:(?!\d+$)[\w.-]+")

Purpose = Literal["main", "background", "drafting"]


@dataclass(frozen=True)
class Target:
    name: str
    """The name or alias that the caller gave."""
    options: Alias
    """`options.model` is the name that litellm is given."""

    @property
    def model(self) -> str:
        return self.options.model

    @property
    def provider(self) -> str | None:
        """None for a bare name, whose provider only litellm knows."""
        return self.model.partition("/")[0] if "/" in self.model else None

    @property
    def local_name(self) -> str | None:
        return self.model.partition("/")[2] if self.provider == LOCAL else None

    @property
    def label(self) -> str:
        return self.model.replace(f"{OLLAMA}/", "ollama/", 1).rstrip("/")

    def missing_capabilities(self, needs: frozenset[str]) -> frozenset[str]:
        if self.options.capabilities is not None:
            return needs - self.options.capabilities
        return needs & {"image_input"} if self.provider == LOCAL else frozenset()


def resolve(name: str, settings: ModelSettings) -> Target:
    """An outer alias overrides the options of the one that it points to."""
    chain = settings.alias_chain(name)
    options = {}
    for alias in reversed(chain):
        options.update(alias.model_dump(exclude_none=True))
    model = name
    if chain:
        last = chain[-1]
        model = f"{last.provider}/{last.model}" if last.provider else last.model
    options.update(model=_for_litellm(model), provider=None)
    return Target(name, Alias.model_validate(options))


def _for_litellm(model: str) -> str:
    if model == LOCAL:
        return f"{LOCAL}/"
    # litellm's `ollama/` flattens a conversation into one prompt, and loses the chat template.
    if model.startswith("ollama/") or _OLLAMA_TAGGED.fullmatch(model):
        return f"{OLLAMA}/{model.removeprefix('ollama/')}"
    return model


@dataclass(frozen=True)
class ModelOptions:
    model: str | tuple[str, ...] | None = None
    """An alias or a model's name, or several to try in order. None leaves it to `purpose`."""
    purpose: Purpose = "main"
    temperature: float | None = None
    timeout: float | None = None
    """Seconds for one request."""
    needs: frozenset[str] = frozenset()
    """Required capabilities. `text` is implied, as is `image_input` for a Request with images."""
    by_agent: bool = False
    """A model, not a person, picked `model` or `provider`, so `allowed_models` applies."""
    provider: str | None = None
    """A prefix for `model`. Without one, it is an alias or means that provider's model."""
