"""Makes a workspace, in a repository of its own or in the one that already holds its folder."""

import logging
import os
import tempfile
from pathlib import Path

from workbench.errors import InputError
from workbench.ledger.commits import LedgerLock, PendingCommit, identity, require_idle, update_index
from workbench.ledger.repository import GitError, Repository, run_git
from workbench.workspace.disk import path_exists
from workbench.workspace.paths import SETTINGS_FILE, Workspace
from workbench.workspace.templates import Templates

_FILES = {
    SETTINGS_FILE: "workspace/workbench.yaml.j2",
    "src/tools/.gitattributes": "workspace/gitattributes.j2",
    ".gitignore": "workspace/gitignore.j2",
}


def init_workspace(
    folder: Path, templates: Templates, *, own_repository: bool = False
) -> Workspace:
    """Add whatever a workspace lacks and commit that alone.

    With `own_repository`, a repository that merely lies above the folder is not used.
    """
    workspace = Workspace.at(folder.expanduser())
    try:
        for each in (workspace.tools, workspace.staging, workspace.files):
            each.mkdir(parents=True, exist_ok=True)
        with LedgerLock(workspace).hold():
            repository = _repository(workspace.root, own_repository)
            ours = _write_files(workspace, repository, templates)
            if ours:
                _commit(workspace, repository, ours, templates.render("commits/init.j2"))
    except OSError as error:
        raise InputError(
            f"Cannot make a workspace in {workspace.root}: {error.filename}: {error.strerror}. "
            "Choose a folder that you can write to."
        ) from error
    return workspace


def _repository(root: Path, own: bool) -> Repository:
    found = Repository.find(root)
    if found and (found.top == root or not (own or _ignores(found))):
        return found
    run_git(root, "init", "--quiet", env={"GIT_DIR": str(root / ".git")})
    return Repository(root, root / ".git", root / ".git", "")


def _ignores(repository: Repository) -> bool:
    """Whether the workspace lies in a folder that the repository wants nothing from."""
    try:
        repository.run("check-ignore", "--quiet", "--", f"./{repository.prefix.rstrip('/')}")
    except GitError:
        return False
    return True


def _write_files(
    workspace: Workspace, repository: Repository, templates: Templates
) -> dict[str, bytes]:
    """Returns the files to commit: those that hold nothing uncommitted of the user's."""
    ours = {}
    for name, template in _FILES.items():
        path, wanted = workspace.root / name, templates.render(template).encode()
        tracked = f"{repository.prefix}{name}"
        committed = _committed_content(repository, tracked)
        if not path_exists(path):
            path.write_bytes(wanted)
        elif name == ".gitignore" and (missing := _missing_rules(path.read_bytes(), wanted)):
            before = path.read_bytes()
            with path.open("ab") as file:
                file.write(b"\n" * (before[-1:] not in b"\n") + missing)
            if before == committed and not _is_staged(repository, tracked):
                ours[tracked] = path.read_bytes()
        if committed is None and path.read_bytes() == wanted:
            ours[tracked] = wanted
    return ours


def _missing_rules(existing: bytes, wanted: bytes) -> bytes:
    had = {line.strip().strip(b"/*") for line in existing.splitlines()}
    rules = [line for line in wanted.splitlines() if not line.startswith(b"#")]
    return b"".join(rule + b"\n" for rule in rules if rule.strip(b"/*") not in had)


def _committed_content(repository: Repository, path: str) -> bytes | None:
    try:
        return repository.run("cat-file", "blob", f"HEAD:{path}") if repository.head() else None
    except GitError:
        return None


def _is_staged(repository: Repository, path: str) -> bool:
    return bool(repository.run("--literal-pathspecs", "diff-index", "--cached", "HEAD", "--", path))


def _commit(
    workspace: Workspace, repository: Repository, files: dict[str, bytes], message: str
) -> None:
    try:
        require_idle(repository)
        with tempfile.TemporaryDirectory(dir=workspace.state_folder("ledger")) as scratch:
            pending = PendingCommit(repository, repository.head(), Path(scratch), files)
            pending.commit(message, identity(repository))
        update_index(repository, list(files))
    except GitError as error:
        logging.getLogger(__name__).warning(
            "The workspace is ready, but git did not commit %s. Commit that yourself.\n%s",
            ", ".join(os.path.relpath(repository.top / path, workspace.root) for path in files),
            error,
        )
