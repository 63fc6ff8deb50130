"""What a caller asks of the model that will answer it."""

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
    """Capabilities. `text`, and `image_input` for a request with pictures, go without saying."""
    by_agent: bool = False
    """A model, not a person, picked `model` or `provider`, so `allowed_models` applies."""
    provider: str | None = None
    """Completes `model`. Alone, it is an alias or stands for that provider's configured model."""
