"""Reads what litellm raised: what kind of failure it is, and one line that says what to do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from workbench.errors import ModelError

Kind = Literal[
    "key", "unreachable", "timeout", "quota", "rate", "overflow", "unknown", "refused", "server"
]

_OVERFLOW = re.compile(
    r"context.{0,12}(length|window|size)|prompt is too long|too many tokens", re.IGNORECASE
)
_UNREACHABLE = re.compile(r"ConnectError|ConnectionRefused|gaierror|UnsupportedProtocol|InvalidURL")
_ABOUT_SCHEMA = re.compile(r"schema|grammar|(?<![a-z])format\b|structured", re.IGNORECASE)
_MESSAGE = re.compile(r"""["'](?:message|error)["']: ?(["'])((?:\\.|(?!\1).)+)\1""")
_WRAPPING = re.compile(r"^(?:(?:litellm\.)?\w*(?:Error|Exception|Timeout)\b[\s:-]*)+")


class CallError(ModelError):
    """One request to one model failed."""

    def __init__(self, message: str, kind: Kind, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.kind in ("rate", "server")

    @property
    def about_request(self) -> bool:
        """The model is well, and may take the next request."""
        return self.kind in ("overflow", "refused")


@dataclass(frozen=True)
class Attempt:
    """What a message may say about the request."""

    model: str
    address: str
    key_variable: str
    timeout: float


def explain(error: Exception, text: str, attempt: Attempt) -> CallError:
    """`text` is the error's own, with every secret taken out."""
    kind = _kind(error, text)
    model, detail = attempt.model, _detail(text)
    where = f" at {attempt.address}" if attempt.address else ""
    is_ollama = model.startswith("ollama/")
    start = "Start it with: ollama serve" if is_ollama else "Check the address and the server."
    get = f"Run: ollama pull {model.partition('/')[2]}" if is_ollama else "Check the name."
    message = {
        # Providers quote parts of a wrong key, so their words are left out.
        "key": f"{model} refused the key, or got none. Check {attempt.key_variable}.",
        "unreachable": f"Cannot connect to {model}{where}: {_root_cause(error)}. {start}",
        "timeout": f"{model} timed out after {attempt.timeout:g} s. Retry, or raise the timeout.",
        "quota": f"The account for {model} has no credit left. Top it up, or use another model.",
        "rate": f"{model} hit a rate limit. Wait and retry, or list a second model under `model`.",
        "overflow": f"The prompt is too long for the context window of {model}: {detail}. "
        "Shorten the input, or use a model with a larger window.",
        "unknown": f"The model {model} was not found{where}: {detail}. {get}",
        "refused": f"{model} refused the request: {detail}.",
        "server": f"{model} failed{where}: {detail}. Retry later.",
    }[kind]
    return CallError(message, kind, _retry_after(error))


def _kind(error: Exception, text: str) -> Kind:
    # litellm reports many faults as a 500 of its own; the first cause has the server's status.
    causes = list(_causes(error))
    types = " ".join(type(cause).__name__ for cause in causes)
    statuses = [getattr(getattr(cause, "response", None), "status_code", None) for cause in causes]
    status = next(filter(None, reversed(statuses)), getattr(error, "status_code", None))
    if _UNREACHABLE.search(types):
        return "unreachable"
    if status != 504 and "Timeout" in types:
        return "timeout"
    if status == 401 or "AuthenticationError" in types:
        return "key"
    if status == 402 or "insufficient_quota" in text or "exceeded your current quota" in text:
        return "quota"
    if status == 429:
        return "rate"
    if status == 413 or "ContextWindow" in types or _OVERFLOW.search(text):
        return "overflow"
    if status == 404:
        return "unknown"
    # Ollama and llama.cpp answer 500 to a schema that they cannot turn into a grammar.
    if status and (400 <= status < 500 or _ABOUT_SCHEMA.search(_detail(text))):
        return "refused"
    return "server"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _root_cause(error: Exception) -> str:
    reasons = [c.strerror for c in _causes(error) if isinstance(c, OSError) and c.strerror]
    return reasons[-1].lower() if reasons else "the address is not a usable URL"


def _detail(text: str) -> str:
    text = text.partition("Traceback (most recent")[0]
    text = match[2] if (match := _MESSAGE.search(text)) else _WRAPPING.sub("", text)
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return (line if len(line) <= 200 else f"{line[:200]}…").rstrip(".") or "no reason given"


def _retry_after(error: Exception) -> float | None:
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get("retry-after", "")):
            return float(value)
    return None
