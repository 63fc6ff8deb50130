"""Reads tools out of commits as they are stored, untouched by filters or line-end settings."""

import os
from collections.abc import Sequence

from workbench.catalog.snapshots import Snapshots
from workbench.catalog.spec import SkillError
from workbench.ledger.repository import GitError, Repository

UNREADABLE = "unreadable"
"""Stands in for the digest of a tree that no tool could have."""


class Trees:
    def __init__(self, repository: Repository, snapshots: Snapshots) -> None:
        self._repository = repository
        self._snapshots = snapshots

    def tools(self, commit: str | None) -> dict[str, str]:
        """The object id of everything directly in the tools folder, by name."""
        if commit is None:
            return {}
        rows = self._list(commit, "--", f"{self._repository.tools}/")
        named = {path.rpartition("/")[2]: (mode, object_id) for mode, object_id, path in rows}
        return {
            name: object_id
            for name, (mode, object_id) in named.items()
            if not name.startswith(".") and not mode.startswith("100")
        }

    def at(self, places: Sequence[tuple[str, str]]) -> list[str | None]:
        """The object id of each tool's folder in a commit, given (commit, tool) pairs."""
        if not places:
            return []
        asked = "".join(f"{commit}:{self._repository.tools}/{tool}\n" for commit, tool in places)
        answer = self._repository.run(
            "cat-file", "--buffer", "--batch-check=%(objectname)", stdin=asked.encode()
        )
        return [line.decode() if line.isalnum() else None for line in answer.split(b"\n")[:-1]]

    def digest(self, tree: str | None, expected: str = "") -> str:
        """A tree's digest; empty for no tree.

        It is the tree's own id, unless the repository uses SHA-256 or plain git committed what
        a digest leaves out.
        """
        if tree is None or tree == expected:
            return tree or ""
        try:
            return self._snapshots.put(self.files(tree))
        except (GitError, SkillError):
            return UNREADABLE

    def files(self, tree: str) -> dict[str, bytes]:
        rows = self._list("-r", tree)
        for mode, _, path in rows:
            if not mode.startswith("100") or {"", ".", ".."} & set(path.split("/")):
                raise GitError(f"{path} in the committed tool is not a plain file.")
        asked = "".join(f"{object_id}\n" for _, object_id, _ in rows).encode()
        answer = self._repository.run("cat-file", "--batch=%(objectsize)", stdin=asked)
        files, position = {}, 0
        for _, _, path in rows:
            start = answer.index(b"\n", position) + 1
            end = start + int(answer[position:start])
            files[path], position = answer[start:end], end + 1
        return files

    def changed_paths(self, commits: Sequence[str]) -> dict[str, list[str]]:
        """What each commit changes against its parents."""
        changed: dict[str, list[str]] = {commit: [] for commit in commits}
        asked = "".join(f"{commit}\n" for commit in changed).encode()
        options = ("--stdin", "--root", "-r", "-m", "-z", "--raw", "--no-renames")
        words = iter(self._repository.run("diff-tree", *options, stdin=asked).split(b"\0")[:-1])
        paths: list[str] = []
        for word in words:
            if word.startswith(b":"):
                paths.append(os.fsdecode(next(words)))
            else:
                paths = changed[word.decode()]
        return changed

    def _list(self, *args: str) -> list[tuple[str, str, str]]:
        output = self._repository.run("--literal-pathspecs", "ls-tree", "-z", *args)
        rows = [os.fsdecode(row).split("\t", 1) for row in output.split(b"\0")[:-1]]
        return [(about.split()[0], about.split()[2], path) for about, path in rows]
