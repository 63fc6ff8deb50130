"""Finds a model for a user who named none: a provider's key, then Ollama, then the embedded one."""

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.errors import ModelError
from workbench.models.access import shown_address
from workbench.models.local import embedded
from workbench.models.ollama import Ollama, ollama_address
from workbench.models.target import LOCAL

BY_KEY = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai/gpt-5.4",
    "GEMINI_API_KEY": "gemini/gemini-flash-latest",
    "MISTRAL_API_KEY": "mistral/mistral-large-latest",
    "DEEPSEEK_API_KEY": "deepseek/deepseek-flash",
    "GROQ_API_KEY": "groq/openai/gpt-oss-120b",
    "OPENROUTER_API_KEY": "openrouter/openai/gpt-5.4",
}
"""Providers retire models: check `deprecation_date` in litellm's price list before a release."""
NO_MODEL = (
    "No model was found. Set a provider's key (such as OPENAI_API_KEY or ANTHROPIC_API_KEY) in the "
    "environment or the workspace's .env; or start Ollama and pull a model; or install the "
    'embedded model, with pip install ".[local]" in your clone of Workbench.'
)


@dataclass(frozen=True)
class Listed:
    names: tuple[str, ...]
    """In the order in which they are tried."""
    origin: str


def discover(variables: Mapping[str, str]) -> Listed:
    for variable, model in BY_KEY.items():
        if variables.get(variable, "").strip():
            return Listed((model,), f"found by {variable}")
    address = ollama_address(variables)
    if name := Ollama(address).newest_chat_model():
        return Listed((f"ollama/{name}",), f"found in Ollama at {shown_address(address)}")
    if embedded.installed():
        return Listed((LOCAL,), "the embedded default")
    raise ModelError(NO_MODEL)
