"""Finds out what this machine and workspace offer, without calling a model. Internal."""

import importlib.util
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from workbench.api import Workbench
from workbench.errors import InputError, WorkbenchError
from workbench.workspace.paths import Workspace

EXTRAS = {
    "local": ("xllamacpp", "the embedded model"),
    "search": ("fastembed", "search by meaning"),
    "web": ("trafilatura", "reading web pages"),
    "knowledge": ("faiss", "PDF files and a vector index"),
    "qdrant": ("qdrant_client", "a Qdrant index"),
    "postgres": ("psycopg", "PostgreSQL"),
    "telegram": ("telegram", "Telegram"),
}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed", "absent"]
    detail: str


def examine(start: Path) -> list[Check]:
    checks = [Check("python", "ok", platform.python_version()), _git()]
    try:
        root = Workspace.find(start).root
    except InputError as error:
        checks.append(Check("workspace", "warning", str(error)))
        with tempfile.TemporaryDirectory() as empty:
            (Path(empty) / ".workbench").mkdir()
            checks += _machine(Path(empty))
    else:
        checks += [*_workspace(root), *_machine(root)]
    return [*checks, *_extras()]


def _git() -> Check:
    if not (git := shutil.which("git")):
        return Check("git", "failed", "git is not on PATH. Install it: every decision is a commit.")
    version = subprocess.run([git, "--version"], capture_output=True, text=True, check=False)
    return Check("git", "ok", version.stdout.strip())


def _workspace(root: Path) -> Iterator[Check]:
    try:
        with Workbench(root, watch=False) as wb:
            tools = [tool for tool in wb.tools() if tool.source != "builtin"]
            waiting = len(wb.runs(status="waiting"))
            counts = f"{len(tools)} tools, {len(wb.staged())} staged, {waiting} runs waiting"
    except WorkbenchError as error:
        yield Check("workspace", "failed", str(error))
        return
    yield Check("workspace", "ok", f"{root}: {counts}")
    for tool in tools:
        if tool.problem:
            yield Check(f"tool {tool.name}", "warning", f"{tool.state}: {tool.problem}")


def _machine(root: Path) -> Iterator[Check]:
    try:
        with Workbench(root, watch=False) as wb:
            support = wb.parts.sandbox.support()
            yield Check("sandbox", "ok" if support.confined else "warning", support.detail)
            for name, ok, detail in wb.parts.gateway.diagnose():
                yield Check(name, "ok" if ok else "warning", detail)
    except WorkbenchError as error:
        yield Check("sandbox and model", "failed", f"Not checked. {error}")


def _extras() -> Iterator[Check]:
    for extra, (module, purpose) in EXTRAS.items():
        if importlib.util.find_spec(module):
            yield Check(f"extra {extra}", "ok", purpose)
        else:
            yield Check(f"extra {extra}", "absent", f'For {purpose}: pip install ".[{extra}]"')
