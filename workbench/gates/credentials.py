"""Recognises credentials in text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_SHAPES = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
    "an AWS access key": r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "a GitLab token": r"\bglpat-[\w-]{20,}",
    "an API key": r"(?<![\w-])sk-(?=[\w-]*[A-Za-z0-9]{16})[\w-]{20,}",
    "a Stripe key": r"\b[sr]k_live_[A-Za-z0-9]{16,}",
    "a Slack token": r"\bxox[abprs]-\d[\w-]{15,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    "a Google API key": r"\bAIza[\w-]{35}",
    "a Hugging Face token": r"\bhf_[A-Za-z0-9]{30,}",
    "a package registry token": r"\b(?:pypi-AgE[\w-]{40,}|npm_[A-Za-z0-9]{36})",
    "a Telegram bot token": r"\b\d{8,10}:AA[\w-]{33}",
}
"""Formats that their issuers made recognisable."""

_LABEL = r"(?:password|passwd|secret|token|api[_-]?key|access[_-]?key|secret[_-]?key)"
_GUESSES = {
    "a credential": rf"""(?i){_LABEL}["']?(?:: str)?\s*[:=]\s*["']([^\s"']{{8,}})["']""",
    "a credential setting": rf"(?im){_LABEL}\s?[:=]\s?([\w+/=-]{{16,}})\s*$",
    "a bearer token": r"\bBearer ([\w.+/=-]{20,})",
    "a password in a URL": r"://[^\s/:@]{1,64}:([^\s/:@]{6,128})@",
    "a signed token": r"\b(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,})",
}
"""Places where a credential is usually put. The value must look like one too."""

_PLACEHOLDER = re.compile(
    r"(?i)example|your|dummy|fake|sample|test|placeholder|change.?me|redacted|xxxx|\.\.\.|\*\*\*"
    r"|[<{]|^\$|://|^[A-Z0-9]+(?:_[A-Z0-9]+)+$"
)


@dataclass(frozen=True)
class Credential:
    kind: str
    value: str
    offset: int
    certain: bool


def find_credentials(text: str) -> Iterator[Credential]:
    known = [
        Credential(kind, match[0], match.start(), certain=True)
        for kind, shape in _SHAPES.items()
        for match in re.finditer(shape, text)
        if len(set(match[0][-16:])) > 3 and "your" not in match[0].lower()
    ]
    yield from known
    for kind, guess in _GUESSES.items():
        for match in re.finditer(guess, text):
            if _looks_chosen(value := match[1]) and not any(it.value in value for it in known):
                yield Credential(kind, value, match.start(1), certain=False)


def _looks_chosen(value: str) -> bool:
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return bool(mixed) and len(set(value)) > 5 and not _PLACEHOLDER.search(value)
