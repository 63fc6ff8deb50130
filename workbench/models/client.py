"""The only module that touches litellm. Each function makes one request and never retries."""

import copy
import difflib
import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from planner.messages import Message, Reply, Request
from planner.protocols import Json
from workbench.errors import ModelError
from workbench.models.access import access, key_variables, shown_address, without_secrets
from workbench.models.failures import Attempt, CallError, explain
from workbench.models.target import OLLAMA, Target

_importing = threading.Lock()


@dataclass(frozen=True)
class Endpoint:
    attempt: Attempt
    arguments: Mapping[str, Json] = field(repr=False)
    """What litellm needs to reach the model, its key included."""
    variables: Mapping[str, str] = field(repr=False)


def load_litellm() -> Any:
    with _importing:
        return _configured_litellm()


@cache
def _configured_litellm() -> Any:
    # Without these, importing it fetches a price list and loads any .env that it can find.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    warnings.filterwarnings("ignore", "Pydantic serializer warnings|.*the `ReadOnly` qualifier")
    import litellm

    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


def endpoint_of(
    target: Target, variables: Mapping[str, str], timeout: float, aliases: Sequence[str] = ()
) -> Endpoint:
    provider = _provider_of(target, aliases)
    arguments: dict[str, Json] = {"model": target.model, **access(target, provider, variables)}
    if provider == OLLAMA:
        _declare_free(target.model)
        if target.options.context_window:
            arguments["num_ctx"] = target.options.context_window
    key_variable = key_variables(target, provider)[0]
    if provider == "openai" and target.options.api_base and not target.options.api_key_env:
        key_variable = f"api_key_env in the alias {target.name}"
    address = shown_address(arguments.get("api_base", ""))
    return Endpoint(Attempt(target.label, address, key_variable, timeout), arguments, variables)


def complete(endpoint: Endpoint, request: Request) -> Reply:
    optional = {
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        "response_format": _response_format(request.schema) if request.schema else None,
    }
    with _explaining(endpoint):
        response = load_litellm().completion(
            messages=[_wire_message(message) for message in request.messages],
            timeout=endpoint.attempt.timeout,
            max_retries=0,
            drop_params=True,
            **{name: value for name, value in optional.items() if value is not None},
            **endpoint.arguments,
        )
        choice, usage = response.choices[0], getattr(response, "usage", None)
    if choice.finish_reason == "content_filter" and not choice.message.content:
        raise CallError(f"{endpoint.attempt.model} withheld its reply (content filter).", "refused")
    return Reply(
        text=choice.message.content or "",
        model=endpoint.attempt.model,
        prompt_tokens=getattr(usage, "prompt_tokens", 0) or 0,
        completion_tokens=getattr(usage, "completion_tokens", 0) or 0,
        cost=response._hidden_params.get("response_cost") or 0.0,
        truncated=choice.finish_reason == "length",
        reasoning=getattr(choice.message, "reasoning_content", None) or "",
    )


def embed(endpoint: Endpoint, texts: Sequence[str]) -> list[list[float]]:
    arguments = dict(endpoint.arguments)
    # litellm has Ollama's embeddings under its other name for that provider.
    arguments["model"] = _declare_free(arguments["model"].replace(f"{OLLAMA}/", "ollama/", 1))
    with _explaining(endpoint):
        response = load_litellm().embedding(
            input=list(texts), timeout=endpoint.attempt.timeout, max_retries=0, **arguments
        )
        return [row["embedding"] for row in sorted(response.data, key=lambda row: row["index"])]


def encodable(text: str) -> str:
    """Half a surrogate pair, from a file name or a JSON escape, cannot be sent as UTF-8."""
    return text.encode(errors="replace").decode()


@contextmanager
def _explaining(endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        text = without_secrets(
            str(error), endpoint.variables, endpoint.arguments.get("api_key", "")
        )
        # Not chained: the original may quote the key, and a traceback would show it.
        raise explain(error, text, endpoint.attempt) from None


def _provider_of(target: Target, aliases: Sequence[str]) -> str:
    litellm = load_litellm()
    if target.provider in litellm.provider_list:
        return str(target.provider)
    try:
        return str(litellm.get_llm_provider(target.model)[1])
    except Exception:
        nearest = difflib.get_close_matches(target.model, aliases, n=1)
        raise ModelError(
            f"Unknown model {target.model}. "
            + (f"Did you mean {nearest[0]}? " if nearest else "")
            + "Give an alias or PROVIDER/MODEL, such as openai/gpt-5.4 or ollama/qwen3:8b."
        ) from None


def _declare_free(model: str) -> str:
    """litellm asks the default address, not ours, about any Ollama model that has no price."""
    provider = model.partition("/")[0]
    if provider in (OLLAMA, "ollama") and model not in load_litellm().model_cost:
        prices = {"input_cost_per_token": 0.0, "output_cost_per_token": 0.0}
        load_litellm().model_cost[model] = {"litellm_provider": provider, "mode": "chat", **prices}
    return model


def _response_format(schema: Mapping[str, Json]) -> Json:
    # Strict mode would make every optional argument of every tool required.
    # It is a copy because litellm rewrites a schema in place for some providers.
    described = {"name": "reply", "schema": copy.deepcopy(dict(schema)), "strict": False}
    return {"type": "json_schema", "json_schema": described}


def _wire_message(message: Message) -> Json:
    text = encodable(message.text)
    if not message.images:
        return {"role": message.role, "content": text}
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
    return {"role": message.role, "content": [{"type": "text", "text": text}, *pictures]}
