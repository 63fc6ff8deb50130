"""Makes packages that no person named wait for approval, and pins approved ones in a lock file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from workbench.catalog.fields import Header
from workbench.catalog.skill import header_of
from workbench.catalog.snapshots import Snapshots
from workbench.catalog.spec import SkillError
from workbench.errors import WorkbenchError
from workbench.proposals.staging import spec_if_valid
from workbench.sandbox.agreements import Agreements
from workbench.sandbox.environments import Environments
from workbench.sandbox.requirements import LOCK_FILE


@dataclass(frozen=True)
class Pins:
    snapshots: Snapshots
    environments: Environments
    agreements: Agreements

    def hold(self, files: Mapping[str, bytes], base: str | None) -> None:
        """Makes a draft's packages wait for a person, apart from those the live version uses."""
        in_use = _declared(self.snapshots.files(base)) if base else []
        self.agreements.hold(each for each in _declared(files) if each not in in_use)

    def pin(self, digest: str, name: str) -> str:
        """The digest of the same files plus a lock file, once their packages are agreed to."""
        files = self.snapshots.files(digest)
        if (spec := spec_if_valid(files, name)) is None:
            return digest
        wanted = spec.dependencies
        if wanted and _satisfies(files.get(LOCK_FILE, b""), wanted):
            return digest
        lock = None
        if wanted and not self.agreements.awaited(wanted):
            # Without a lock the gates try to resolve too, and report why they cannot.
            with suppress(WorkbenchError):
                lock = self.environments.resolve(wanted).encode()
        return digest if lock == files.get(LOCK_FILE) else self._with_lock(files, lock)

    def lock_of(self, digest: str) -> bytes | None:
        return self.snapshots.files(digest).get(LOCK_FILE)

    def _with_lock(self, files: Mapping[str, bytes], lock: bytes | None) -> str:
        others = {name: content for name, content in files.items() if name != LOCK_FILE}
        return self.snapshots.put(others if lock is None else {**others, LOCK_FILE: lock})


def _declared(files: Mapping[str, bytes]) -> list[str]:
    """The header's requirements, even when the code beside it is broken."""
    try:
        named = header_of(files)[0].get("dependencies")
        listed = named if isinstance(named, list) else [named] if named else []
        return list(Header.model_validate({"dependencies": listed}).dependencies)
    except (SkillError, ValidationError):
        return []


def _satisfies(lock: bytes, requirements: Sequence[str]) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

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
