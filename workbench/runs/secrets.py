"""Keeps the values of declared environment variables out of what is stored."""

from collections.abc import Callable, Mapping

from planner.protocols import Json

# A shorter value, such as `1` or `eu`, is no secret and would match all over the place.
MIN_SECRET_LENGTH = 4


def redact(value: Json, secrets: Mapping[str, str]) -> tuple[Json, list[str]]:
    """The value with a marker in place of each secret, and the names of those that it held."""
    found: set[str] = set()
    longest_first = sorted(secrets.items(), key=lambda item: -len(item[1]))

    def hide(text: str) -> str:
        for name, secret in longest_first:
            if len(secret) >= MIN_SECRET_LENGTH and secret in text:
                found.add(name)
                text = text.replace(secret, _marker(name))
        return text

    return (_rewrite(value, hide) if secrets else value), sorted(found)


def restore(value: Json, secrets: Mapping[str, str]) -> Json:
    """Undoes `redact`, so that a resumed run carries on with the real values."""

    def reveal(text: str) -> str:
        for name, secret in secrets.items():
            text = text.replace(_marker(name), secret)
        return text

    return _rewrite(value, reveal) if secrets else value


def has_marker(value: Json, name: str) -> bool:
    """Whether the value still has a marker where this secret belongs."""
    return bool(restore(value, {name: ""}) != restore(value, {name: _marker(name)}))


def _marker(name: str) -> str:
    return f"[redacted {name}]"


def _rewrite(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_rewrite(key, change): _rewrite(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rewrite(each, change) for each in value]
    return value
