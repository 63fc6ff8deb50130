"""Keys and addresses, which are passed to litellm with each call.

litellm reads only the process's environment. A workspace's .env is never copied there, since
every child process and every other open workspace would then see it.
"""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from workbench.errors import ModelError
from workbench.models.ollama import ollama_address
from workbench.models.target import OLLAMA, Target

NO_KEY = "no-key"
"""OpenAI's client insists on a key, even for a server that takes none."""

_KEYS = {
    OLLAMA: ("OLLAMA_API_KEY",),
    "cohere_chat": ("COHERE_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "huggingface": ("HF_TOKEN", "HUGGINGFACE_API_KEY"),
    "perplexity": ("PERPLEXITYAI_API_KEY", "PERPLEXITY_API_KEY"),
    "together_ai": ("TOGETHERAI_API_KEY", "TOGETHER_API_KEY", "TOGETHER_AI_API_KEY"),
}
_KEY_REQUIRED = {
    "openai",
    "anthropic",
    "gemini",
    "groq",
    "mistral",
    "deepseek",
    "openrouter",
    "xai",
}
_OTHER_CREDENTIALS = {
    "azure": {"api_version": "AZURE_API_VERSION", "azure_ad_token": "AZURE_AD_TOKEN"},
    "bedrock": {
        "aws_access_key_id": "AWS_ACCESS_KEY_ID",
        "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "aws_session_token": "AWS_SESSION_TOKEN",
        "aws_region_name": "AWS_REGION_NAME",
        "aws_profile_name": "AWS_PROFILE",
    },
    "openai": {"organization": "OPENAI_ORGANIZATION"},
    "vertex_ai": {
        "vertex_project": "VERTEXAI_PROJECT",
        "vertex_location": "VERTEXAI_LOCATION",
        "vertex_credentials": "GOOGLE_APPLICATION_CREDENTIALS",
    },
}
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def key_variables(target: Target, provider: str) -> tuple[str, ...]:
    if target.options.api_key_env:
        return (target.options.api_key_env,)
    return _KEYS.get(provider, (f"{provider.upper()}_API_KEY",))


def connection_arguments(
    target: Target, provider: str, variables: Mapping[str, str]
) -> dict[str, str]:
    """litellm's arguments for reaching a model. Raises ModelError for a missing key."""
    options = target.options
    names = key_variables(target, provider)
    found = {
        key: _first(variables, name) for key, name in _OTHER_CREDENTIALS.get(provider, {}).items()
    }
    found["api_key"] = _first(variables, *names)
    if provider == "openai" and options.api_base and not options.api_key_env:
        # A third-party server that speaks OpenAI's protocol must not get the key for OpenAI.
        found["api_key"] = NO_KEY
    bearer = provider == "anthropic" and variables.get("ANTHROPIC_AUTH_TOKEN")
    if not found["api_key"] and (options.api_key_env or (provider in _KEY_REQUIRED and not bearer)):
        raise ModelError(
            f"{target.label} needs a key. "
            f"Set {names[0]} in the environment or in the workspace's .env."
        )
    if not re.fullmatch(r"[ -~]*", found["api_key"]):
        raise ModelError(f"{names[0]} holds a character that no key has. Copy the key again.")
    prefix = provider.upper()
    found["api_base"] = options.api_base or (
        ollama_address(variables)
        if provider == OLLAMA
        else _first(variables, f"{prefix}_BASE_URL", f"{prefix}_API_BASE")
    )
    return {key: value for key, value in found.items() if value}


def redact_url(address: str) -> str:
    """Removes the password and the query."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return "an address that is not a URL"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def redact_secrets(text: str, variables: Mapping[str, str], key: str = "") -> str:
    secrets = [value.strip() for name, value in variables.items() if _SECRET_NAME.search(name)]
    for secret in sorted([*secrets, key], key=len, reverse=True):
        if len(secret) >= 6:
            text = text.replace(secret, "[key]")
    return re.sub(r"(?<=://)[^/@\s]+@|(?<=[?&]key=)[^&\s'\"]+", "", text)


def _first(variables: Mapping[str, str], *names: str) -> str:
    return next((value for name in names if (value := variables.get(name, "").strip())), "")
