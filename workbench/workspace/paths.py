"""The paths in a workspace, and of the templates and built-in tools that are installed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from workbench.errors import InputError

SETTINGS_FILE = "workbench.yaml"

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
BUILTIN_TOOLS = _ROOT / "src" / "tools"


@dataclass(frozen=True)
class Workspace:
    root: Path
    files: Path
    """The work folder: the only one that tools and the agent can touch."""

    @classmethod
    def at(cls, root: Path, files: Path | None = None) -> "Workspace":
        root = root.resolve()
        _refuse_inside_work_folder(root)
        workspace = cls(root, (files or root / "work").resolve())
        workspace._refuse_exposing_files()
        return workspace

    @classmethod
    def find(cls, start: Path, files: Path | None = None) -> "Workspace":
        """The workspace that holds `start`."""
        start = start.expanduser().resolve()
        if not start.is_dir():
            raise InputError(f"{start} is not a folder. Make a workspace with: workbench init DIR")
        for folder in (start, *start.parents):
            if any((folder / mark).exists() for mark in (SETTINGS_FILE, ".workbench", "src/tools")):
                return cls.at(folder, files)
        raise InputError(f"No workspace in {start} or above it. Make one with: workbench init")

    @cached_property
    def chosen_files(self) -> str | None:
        """The work folder if it is not the usual one, which moves with the workspace."""
        return None if self.files == self.root / "work" else str(self.files)

    @property
    def tools(self) -> Path:
        return self.root / "src" / "tools"

    @property
    def staging(self) -> Path:
        return self.root / "src" / "tools-staging"

    @property
    def state(self) -> Path:
        return self.root / ".workbench"

    @property
    def templates(self) -> Path:
        return self.root / "templates"

    @property
    def settings_file(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def env_file(self) -> Path:
        return self.root / ".env"

    def state_folder(self, *parts: str) -> Path:
        """A folder under `.workbench`, made on demand and kept out of git."""
        folder = self.state.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        if not (ignore := self.state / ".gitignore").exists():
            ignore.write_text("*\n")
        return folder

    def protected_paths(self) -> list[Path]:
        """What no tool may reach, because it would get round review or leak a secret."""
        own = [self.tools, self.staging, self.state, self.templates]
        own += [self.settings_file, self.env_file]
        repositories = [folder / ".git" for folder in (self.root, *self.root.parents)]
        return [path.resolve() for path in (*own, *repositories)]

    def _refuse_exposing_files(self) -> None:
        if self.files.exists() and not self.files.is_dir():
            raise InputError(f"The work folder {self.files} is a file. Give --files a folder.")
        for path in self.protected_paths():
            if path.is_relative_to(self.files) or self.files.is_relative_to(path):
                raise InputError(
                    f"The work folder {self.files} would let tools reach {path}. "
                    "Give --files a folder that neither holds it nor lies within it."
                )


def _refuse_inside_work_folder(root: Path) -> None:
    """Settings can start programs, so they must not come from a folder that tools can write."""
    for folder in (root, *root.parents):
        if folder.name == "work" and (state := folder.parent / ".workbench").is_dir():
            raise InputError(
                f"{root} cannot be a workspace, because the tools of {folder.parent} can write "
                f"there. Use -C {folder.parent}; or, if that is no workspace, delete {state}."
            )
