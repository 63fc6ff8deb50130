"""Keeps what the catalog has read between processes. Losing it costs only time."""

import contextlib
import json
import os
import tempfile
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from planner.protocols import Json
from workbench.catalog.entries import CatalogEntry
from workbench.catalog.spec import ToolSpec
from workbench.catalog.stamps import Stamps
from workbench.workspace.permissions import Permissions

VERSION = 1


def read_checked(path: Path, key: str) -> bytes | None:
    """What `write_checked` stored under the same key, unless it is missing or damaged."""
    try:
        head, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return data if head == _head(key, data) else None


def write_checked(path: Path, key: str, data: bytes) -> None:
    """Replaces the file in one step. A full or read-only disk leaves it as it was."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        try:
            with os.fdopen(handle, "wb") as file:
                file.writelines([_head(key, data), b"\n", data])
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)


def load_entries(path: Path) -> dict[str, CatalogEntry]:
    data = read_checked(path, _reader())
    return {row[0]: _entry(*row) for row in json.loads(data)} if data else {}


def save_entries(path: Path, entries: Iterable[CatalogEntry]) -> None:
    write_checked(path, _reader(), json.dumps(list(map(_row, entries))).encode())


def _head(key: str, data: bytes) -> bytes:
    return f"{VERSION} {key} {zlib.crc32(data)}".encode()


@cache
def _reader() -> str:
    """Changes with the code that reads tools, since other code could read them differently."""
    package = Path(__file__).parent.parent
    folders = (package / "catalog", package / "workspace/loading", package.parent / "planner")
    files = [
        package / "workspace/permissions.py",
        *(file for each in folders for file in each.glob("*.py")),
    ]
    return str(sum(file.stat().st_mtime_ns for file in files))


def _row(entry: CatalogEntry) -> list[Json]:
    spec = entry.spec and vars(entry.spec) | {
        "permissions": entry.spec.permissions.model_dump_json()
    }
    stamps = entry.stamps.taken, entry.stamps.settled
    return [str(entry.folder), stamps, entry.digest, spec, entry.fault, entry.label]


def _entry(
    folder: str, stamps: Json, digest: str, spec: Json, fault: Json, label: Json
) -> CatalogEntry:
    if spec:
        spec["permissions"] = _permissions(spec["permissions"])
        spec |= {key: tuple(spec[key]) for key in ("dependencies", "keywords")}
        spec = ToolSpec(**spec)
    return CatalogEntry(Path(folder), Stamps(*stamps), digest, spec, fault, label)


@cache
def _permissions(text: str) -> Permissions:
    return Permissions.model_validate_json(text)
