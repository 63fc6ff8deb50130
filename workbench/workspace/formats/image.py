"""Reads a picture to attach to a goal."""

import base64
import re
from pathlib import Path

from workbench.errors import InputError

MAX_BYTES = 20 * 1024 * 1024
_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF....WEBP",
}


def read_image(path: Path) -> str:
    """The picture as a `data:` URL, typed by its content."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"The picture {path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"The picture {path} is over {MAX_BYTES // 2**20} MB. Make it smaller.")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    raise InputError(f"{path} is not a PNG, JPEG, GIF or WebP picture.")
