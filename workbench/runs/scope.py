"""The scope of a call: its run, its journal path, and the rights that it inherits."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from planner.errors import Stopped
from planner.names import canonical
from planner.protocols import Passage
from workbench.errors import InputError
from workbench.models.options import ModelOptions
from workbench.runs.active import ActiveRun, Shutdown

MAX_DEPTH = 8


class DeadlinePassed(Stopped):
    """The deadline of one part of a run has passed. The run itself goes on."""


@dataclass(frozen=True)
class Scope:
    run: ActiveRun
    files: Path
    """The work folder, already narrowed to the user and topic."""
    user: str | None = None
    topic: str | None = None
    path: str = "0"
    depth: int = 0
    """How many calls enclose this one."""
    allowed: frozenset[str] | None = None
    """The canonical names that may be called. None allows all."""
    choice: ModelOptions = field(default_factory=ModelOptions)
    profile: str | None = None
    instructions: tuple[Passage, ...] = ()
    notes: tuple[Passage, ...] = ()
    sub_agent: bool = False
    deadline: float | None = None
    """On the monotonic clock."""

    @property
    def owner(self) -> str:
        return owner_of(self.user, self.topic)

    def narrowed(self, names: Iterable[str] | None) -> "Scope":
        """A scope that allows only those of `names` that this one allows."""
        if names is None:
            return self
        wanted = frozenset(map(canonical, names))
        return replace(self, allowed=wanted if self.allowed is None else wanted & self.allowed)

    def with_timeout(self, seconds: float | None) -> "Scope":
        if seconds is None:
            return self
        deadline = time.monotonic() + seconds
        return replace(self, deadline=min(deadline, self.deadline or deadline))

    def check(self) -> None:
        self.run.check()
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise DeadlinePassed("Timed out.")

    def should_stop(self) -> bool:
        """For slow work to poll. When it is true, stop and call `check`."""
        try:
            self.check()
        except (Stopped, Shutdown):
            return True
        return False


def namespace(user: str | None, topic: str | None) -> tuple[str, ...]:
    """The subfolders for a user and topic: both, or none if neither is given."""
    for option, name in (("user", user), ("topic", topic)):
        if name is not None and not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise InputError(
                f"The {option} {name!r} is not a valid id. Use up to 64 letters, digits and ._@-, "
                "starting with a letter or digit."
            )
    return (user or "default", topic or "default") if user or topic else ()


def owner_of(user: str | None, topic: str | None) -> str:
    """The key of a user and topic in a store."""
    return "/".join(namespace(user, topic))


def work_folder(files: Path, user: str | None, topic: str | None) -> Path:
    folder = files.joinpath(*namespace(user, topic))
    # A tool that writes in `files` could have planted a link where a user's folder will be.
    if folder != files and folder.resolve() != folder:
        raise InputError(f"{folder} leads elsewhere through a link. Remove the link.")
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    return folder
