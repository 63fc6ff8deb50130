"""Stages Agent Skills from a folder or a git repository. A bad skill does not stop the rest."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from planner.names import canonical, did_you_mean
from planner.protocols import Json
from workbench.catalog.registry import Catalog
from workbench.catalog.skill import check_name, header_of
from workbench.catalog.snapshots import digest_if_any, read_folder, tree_id
from workbench.catalog.spec import SkillError
from workbench.display import one_line
from workbench.errors import InputError, WorkbenchError
from workbench.proposals.check import skills_in
from workbench.proposals.intake import Intake
from workbench.proposals.proposal import Origin, Proposal
from workbench.proposals.skill_format import from_skill
from workbench.workspace import disk

TIMEOUT_SECONDS = 300

_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_WEB_PAGE = re.compile(r"(https?://.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


@dataclass(frozen=True)
class GitSource:
    url: str
    ref: str | None = None
    folder: str = ""

    @classmethod
    def parse(cls, source: str, ref: str | None = None) -> "GitSource | None":
        """Takes `URL`, `URL#folder`, or the address of a folder's page on a git host."""
        if not _URL.fullmatch(source):
            return None
        url, _, folder = source.partition("#")
        if page := _WEB_PAGE.fullmatch(url):
            return cls(page[1], ref or page[2], page[3])
        return cls(url, ref, folder)

    @property
    def display_url(self) -> str:
        return _CREDENTIALS.sub("", self.url)

    def fetch(self, scratch: Path) -> tuple[Path, str]:
        """A checkout that is named after the repository, and its commit."""
        name = re.split("[/:]", self.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        checkout = scratch / (name.strip(".") or "skill")
        checkout.mkdir()
        self._git(checkout, "init", "--quiet", "--template=")
        self._git(checkout, "fetch", "--quiet", "--depth=1", "--", self.url, self.ref or "HEAD")
        self._git(checkout, "checkout", "--quiet", "FETCH_HEAD")
        return checkout, self._git(checkout, "rev-parse", "HEAD")

    def _git(self, checkout: Path, *args: str) -> str:
        # Inside a hook these would point git at the user's own repository.
        outer = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        env = {name: value for name, value in os.environ.items() if name not in outer}
        plain = ("-c", "core.autocrlf=false", "-c", f"core.hooksPath={os.devnull}")
        try:
            done = subprocess.run(
                ["git", *plain, *args],
                cwd=checkout,
                env={**env, "GIT_TERMINAL_PROMPT": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            cause = f"it took over {TIMEOUT_SECONDS} s."
        except FileNotFoundError:
            cause = "git was not found."
        else:
            if not done.returncode:
                return done.stdout.decode().strip()
            cause = _CREDENTIALS.sub("", done.stderr.decode(errors="replace").split("\n\n")[0])
        raise InputError(
            f"Cannot fetch {self.display_url}: {one_line(cause, 400)}\n"
            "Check the address, or clone it yourself and import the folder."
        )


@dataclass(frozen=True)
class ImportResult:
    """With neither a proposal nor an error, this very content is already live and reviewed."""

    name: str
    source: str
    proposal: Proposal | None = None
    error: str | None = None
    digest: str | None = None

    @property
    def state(self) -> str:
        return self.proposal.state if self.proposal else "refused" if self.error else "live"

    def to_json(self) -> dict[str, Json]:
        unstaged = {"digest": self.digest, "passed": not self.error, "stale": False, "gates": ()}
        facts = self.proposal.to_json() if self.proposal else unstaged
        own = {"state": self.state, "source": self.source, "error": self.error}
        return {"name": self.name, **facts, **own}


@dataclass(frozen=True)
class _FoundSkill:
    folder: Path
    source: str
    name: str
    restored: dict[str, bytes] | None = None
    """The tool's own files, if this is one of our exports."""
    problem: str | None = None


@dataclass
class Importer:
    intake: Intake
    catalog: Catalog
    replace: bool = False
    _seen: dict[str, str] = field(default_factory=dict)

    def run(self, source: str, ref: str | None, only: Sequence[str]) -> Iterator[ImportResult]:
        """Yields each skill once it has been gated."""
        with tempfile.TemporaryDirectory(prefix="workbench-import-") as temporary:
            scratch = Path(temporary).resolve()
            skills = _select(_find_skills(source, ref, scratch), only, source)
            # A plan is checked against the tools that it calls, so those go first.
            for skill in sorted(skills, key=lambda each: (each.folder / "plan.json").exists()):
                try:
                    yield self._stage(skill, scratch)
                except (WorkbenchError, OSError) as error:
                    yield ImportResult(skill.name, skill.source, error=str(error))

    def _stage(self, skill: _FoundSkill, scratch: Path) -> ImportResult:
        if skill.problem:
            raise InputError(skill.problem)
        name, folder = check_name(skill.name), skill.folder
        if (first := self._seen.setdefault(canonical(name), skill.source)) != skill.source:
            raise InputError(f"{first} has the same name, and came first.")
        if skill.restored:
            folder = disk.write_folder(scratch / ".restored" / name, skill.restored)
        digest = tree_id(skill.restored) if skill.restored else digest_if_any(folder.resolve())
        live = self.catalog.get(name, remote=False)
        if live and live.source == "workspace" and live.reviewed and live.digest == digest:
            return ImportResult(name, skill.source, digest=digest)
        origin = Origin("import", reason=f"Imported from {skill.source}")
        proposal = self.intake.stage(folder, origin=origin, name=name, replace=self.replace)
        return ImportResult(proposal.name, skill.source, proposal)


def _find_skills(source: str, ref: str | None, scratch: Path) -> list[_FoundSkill]:
    if remote := GitSource.parse(source, ref):
        checkout, commit = remote.fetch(scratch)
        top = _require_folder(
            checkout / remote.folder.strip("/"), f"{remote.display_url}#{remote.folder}"
        )
        if not top.is_relative_to(checkout):
            raise InputError(f"'{remote.folder}' leads out of the repository.")
        skills = []
        for folder in _distinct_skills(top):
            inside = folder.relative_to(checkout).as_posix()
            place = f"{remote.display_url}{'' if inside == '.' else f'#{inside}'} at {commit[:12]}"
            if folder.resolve().is_relative_to(checkout):
                skills.append(_read_skill(folder, place))
            else:
                problem = "It is a link that leads out of the repository."
                skills.append(_FoundSkill(folder, place, folder.name, problem=problem))
        return skills
    if ref:
        raise InputError("--ref goes with a git URL, and this is a path.")
    top = _require_folder(Path(source).expanduser(), source)
    return [_read_skill(folder, str(folder)) for folder in _distinct_skills(top)]


def _require_folder(path: Path, source: str) -> Path:
    if path.name.lower() == "skill.md" and path.is_file():
        path = path.parent
    if not path.is_dir():
        raise InputError(f"{source} is not a folder. Give a skill, a folder of them or a git URL.")
    return path.resolve()


def _distinct_skills(top: Path) -> list[Path]:
    """Repositories often link one skill into the folders of several agents."""
    real: dict[Path, Path] = {}
    for folder in sorted(skills_in(top), key=Path.is_symlink):
        real.setdefault(folder.resolve(), folder)
    return list(real.values())


def _read_skill(folder: Path, source: str) -> _FoundSkill:
    try:
        files = read_folder(folder.resolve())
        fields, _ = header_of(files)
    except SkillError:
        # The gates say what is wrong with it, and the reviewer can fix it in staging.
        return _FoundSkill(folder, source, folder.name)
    try:
        restored = from_skill(files)
        fields = header_of(restored)[0] if restored else fields
    except SkillError as error:
        return _FoundSkill(folder, source, folder.name, problem=str(error))
    name = folder.name
    with suppress(InputError):
        named = check_name(str(fields.get("name", "")).replace(" ", "-"))
        name = named if restored or canonical(named) != canonical(name) else name
    return _FoundSkill(folder, source, name, restored)


def _select(skills: list[_FoundSkill], only: Sequence[str], source: str) -> list[_FoundSkill]:
    if not skills:
        remote = GitSource.parse(source)
        raise InputError(f"There is no SKILL.md in {remote.display_url if remote else source}.")
    names = [skill.name for skill in skills]
    for name in only:
        if canonical(name) not in map(canonical, names):
            hint = did_you_mean(name, names) or f" There are: {', '.join(names)}."
            raise InputError(f"No skill there is named '{name}'.{hint}")
    wanted = set(map(canonical, only or names))
    return [skill for skill in skills if canonical(skill.name) in wanted]
