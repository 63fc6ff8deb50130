"""A caller's options for choosing and calling a model."""

from dataclasses import dataclass
from typing import Literal

Purpose = Literal["main", "background", "drafting"]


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
