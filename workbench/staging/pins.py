"""Holds the packages that a person did not name, and pins the agreed ones into the tool."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from workbench.catalog.skill import read_header
from workbench.catalog.snapshots import Snapshots
from workbench.catalog.spec import SkillError
from workbench.errors import WorkbenchError
from workbench.runtime.agreements import Agreements
from workbench.runtime.environments import Environments
from workbench.staging.readings import Reading

LOCK_FILE = "requirements.lock"


@dataclass(frozen=True)
class Pins:
    snapshots: Snapshots
    environments: Environments
    agreements: Agreements

    def hold(self, reading: Reading, base: str | None) -> None:
        """Make a draft's packages wait for a person, apart from those the live version uses."""
        in_use = self._declared(base) if base else []
        declared = reading.spec.dependencies if reading.spec else self._declared(reading.digest)
        if new := [each for each in declared if each not in in_use]:
            self.agreements.hold(new)

    def without_foreign_pins(self, digest: str, base: str | None) -> str:
        """A draft's own lock could name any package, so only the live version's is believed."""
        files = self.snapshots.files(digest)
        known = self.snapshots.files(base).get(LOCK_FILE) if base else None
        return digest if files.get(LOCK_FILE) in (None, known) else self._with(files, None)

    def pinned(self, reading: Reading) -> str:
        """The digest of the same files with a lock that fits their dependencies, if any may."""
        if reading.spec is None:
            return reading.digest
        files, wanted = self.snapshots.files(reading.digest), reading.spec.dependencies
        if wanted and _satisfies(files.get(LOCK_FILE, b""), wanted):
            return reading.digest
        lock = None
        if wanted and not self.agreements.awaited(wanted):
            # Without a lock the gates try to resolve too, and report why they cannot.
            with suppress(WorkbenchError):
                lock = self.environments.resolve(wanted).encode()
        return reading.digest if lock == files.get(LOCK_FILE) else self._with(files, lock)

    def lock_of(self, digest: str) -> bytes | None:
        return self.snapshots.files(digest).get(LOCK_FILE)

    def _with(self, files: Mapping[str, bytes], lock: bytes | None) -> str:
        others = {name: content for name, content in files.items() if name != LOCK_FILE}
        return self.snapshots.put(others if lock is None else {**others, LOCK_FILE: lock})

    def _declared(self, digest: str) -> list[str]:
        return declared_in(self.snapshots.path(digest)) if digest else []


def declared_in(folder: Path) -> list[str]:
    """The header's requirements, even when the code beside it is broken."""
    try:
        named = read_header(folder)[0].get("dependencies")
    except SkillError:
        return []
    return [str(each) for each in (named if isinstance(named, list) else [named]) if each]


def _satisfies(lock: bytes, requirements: Sequence[str]) -> bool:
    pins = (line.partition("==") for line in lock.decode(errors="replace").splitlines())
    versions = {canonicalize_name(name.strip()): rest.split() for name, _, rest in pins if rest}
    try:
        wanted = [Requirement(each) for each in requirements]
    except InvalidRequirement:
        return False
    return bool(lock) and all(
        (version := versions.get(canonicalize_name(each.name)))
        and each.specifier.contains(version[0].rstrip(";"), prereleases=True)
        for each in wanted
        if each.marker is None or each.marker.evaluate()
    )
