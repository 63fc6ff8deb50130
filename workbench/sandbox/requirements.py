"""Reads requirements and locks. They name packages on the index, never a URL, path or option."""

import re
from typing import TYPE_CHECKING

from workbench.errors import ToolError

if TYPE_CHECKING:
    from packaging.requirements import Requirement


LOCK_FILE = "requirements.lock"

_PIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*==[A-Za-z0-9][A-Za-z0-9.!+_-]*")
# Valid as names, but installers take them for files.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)$", re.IGNORECASE)


def parse(text: str) -> "Requirement":
    """The requirement, with its name in the one spelling that the index uses."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if (
        requirement is None
        or requirement.url
        or _ARCHIVE.search(requirement.name)
        or re.search(r"[/\\$#\r\n]|\s-|===", text)
    ):
        raise ToolError(
            f"{text!r} is not a package requirement. Give a name and perhaps a version, "
            "such as 'tabulate>=0.9'. URLs, paths and installer options are not accepted."
        )
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def read_pins(lock_text: str) -> list[str]:
    pins = []
    for number, line in enumerate(lock_text.splitlines(), 1):
        if not (pin := line.partition("#")[0].strip()):
            continue
        if not _PIN.fullmatch(pin):
            raise ToolError(
                f"{LOCK_FILE}:{number}: {pin!r} is not a name==version line. "
                "Correct it, or delete the file to have the versions resolved again."
            )
        pins.append(str(parse(pin)))
    return sorted(pins)
