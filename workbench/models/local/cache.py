"""Converted models, kept in the user's cache folder so that each is converted once."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from workbench.errors import ModelError
from workbench.models.hub import user_cache
from workbench.models.local.source import Source

FORMAT = 1
QUANTISATIONS = ("Q8_0", "Q4_0", "F16")
"""The first is the default: Q4_0 writes faster, but often changes a small model's next token."""


def converted_path(source: Source) -> Path:
    """Its name changes with anything that would change its content."""
    digest = hashlib.sha256()
    descriptions = [*source.folder.glob("*.json"), *source.folder.glob("*.jinja")]
    for file in (*source.weights, *sorted(descriptions)):
        stat = file.stat()
        digest.update(repr((str(file.resolve()), stat.st_size, stat.st_mtime_ns)).encode())
    name = f"v{FORMAT}-{digest.hexdigest()[:20]}-{source.quantisation or QUANTISATIONS[0]}.gguf"
    return user_cache() / "workbench" / "models" / name


def ensure_converted(name: str, source: Source, notify: Callable[[str], None]) -> Path:
    quantisation = source.quantisation or QUANTISATIONS[0]
    if quantisation not in QUANTISATIONS:
        raise ModelError(
            f"Safetensors convert to {', '.join(QUANTISATIONS)}, not to {quantisation}. "
            "Choose one of those, or use a GGUF build of the model."
        )
    output = converted_path(source)
    if output.exists():
        return output

    from filelock import FileLock

    from workbench.models.local.conversion import convert

    notify(
        f"Converting {name.removesuffix(f':{quantisation}')} to {quantisation}. This happens once."
    )
    partial = output.with_suffix(".partial")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(output.with_suffix(".lock")):
            try:
                if not output.exists():
                    convert(source.folder, source.weights, partial, quantisation)
                    partial.replace(output)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise ModelError(
            f"{name} cannot be converted into {output.parent}: {error.strerror or error}. "
            "Make room, or point XDG_CACHE_HOME at another folder."
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reason = error if isinstance(error, ValueError) else f"its files are malformed ({error!r})"
        raise ModelError(
            f"{name} cannot be converted: {reason}. Use a GGUF build of the model."
        ) from error
    return output
