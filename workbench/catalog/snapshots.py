"""Immutable copies of tool folders, kept by digest."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from workbench.catalog.folder import is_ignored, left_out, normalize_line_ends, read_folder, tree_id
from workbench.catalog.spec import SkillError
from workbench.errors import InputError, WorkbenchError

__all__ = ["Snapshots", "digest_if_any", "digest_of", "left_out"]


def digest_of(tool_folder: Path) -> str:
    """The folder's digest, without keeping a copy. Raises SkillError."""
    return tree_id(read_folder(tool_folder))


def digest_if_any(folder: Path | None, snapshots: "Snapshots | None" = None) -> str | None:
    """None for a folder that is absent or unreadable. With `snapshots`, a copy is taken too."""
    if folder is None:
        return None
    try:
        return snapshots.take(folder) if snapshots else digest_of(folder)
    except SkillError:
        return None


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checked: dict[str, Path] = {}

    def take(self, tool_folder: Path) -> str:
        """Copies the files that are not ignored and returns their digest. Raises SkillError."""
        return self.put(read_folder(tool_folder))

    def put(self, files: Mapping[str, bytes]) -> str:
        """Gives the digest that `take` would give for a folder of these files."""
        for name in files:
            if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
                raise SkillError("This path leaves the tool's folder.", name, fix="Rename it.")
        kept = {
            name: normalize_line_ends(data)
            for name, data in files.items()
            if not any(map(is_ignored, name.split("/")))
        }
        digest = tree_id(kept)
        path = self.path(digest)
        try:
            if path.is_dir():
                _repair(path, kept)
            else:
                self._write(path, kept)
        except OSError as error:
            raise WorkbenchError(
                f"Cannot write a snapshot in {self._folder}: {error.strerror}. "
                "Check that the disk has room and the folder is writable."
            ) from error
        self._checked[digest] = path
        return digest

    def path(self, digest: str) -> Path:
        if known := self._checked.get(digest):
            return known
        if not re.fullmatch("[0-9a-f]{40}", digest):
            raise InputError(f"'{digest}' is not a digest, which is 40 hexadecimal digits.")
        return self._folder / digest

    def has(self, digest: str) -> bool:
        """Whether the snapshot is there. Its content is checked once in each process."""
        if known := self._checked.get(digest):
            return known.is_dir()
        try:
            self.files(digest)
        except WorkbenchError:
            return False
        return True

    def files(self, digest: str) -> dict[str, bytes]:
        path = self.path(digest)
        try:
            files = read_folder(path)
        except SkillError:
            files = None
        if files is None or tree_id(files) != digest:
            self._checked.pop(digest, None)
            raise WorkbenchError(
                f"The snapshot {path} is missing or damaged. Run the command again to remake it."
            )
        for stray in left_out(path):
            (path / stray).unlink(missing_ok=True)
        self._checked[digest] = path
        return files

    left_out = staticmethod(left_out)

    def _write(self, path: Path, files: Mapping[str, bytes]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=self._folder, prefix=".draft-"))
        try:
            for name, data in files.items():
                _write_file(draft, name, data)
            draft.chmod(0o755)
            draft.rename(path)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            # Another process may have won the race, with the same files.
            if not path.is_dir():
                raise


def _write_file(folder: Path, name: str, data: bytes) -> None:
    path = folder / os.fsdecode(name.encode())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o444)


def _repair(snapshot: Path, files: Mapping[str, bytes]) -> None:
    """Works in place, as a worker's right to read a snapshot is tied to the folder's inode."""
    intact = set()
    for parent, folders, names in os.walk(snapshot):
        for path in (Path(parent, name) for name in (*folders, *names)):
            name = path.relative_to(snapshot).as_posix()
            if path.is_symlink() or not path.is_dir():
                if (
                    path.is_file()
                    and not path.is_symlink()
                    and path.read_bytes() == files.get(name)
                ):
                    intact.add(name)
                else:
                    path.unlink(missing_ok=True)
    for name in files.keys() - intact:
        _write_file(snapshot, name, files[name])
