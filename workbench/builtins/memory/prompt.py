"""What memory adds to every prompt, within the line budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from planner.protocols import Passage
from workbench.builtins.memory.stores import (
    CORE,
    INDEX,
    WORKING,
    MemoryStore,
    MemoryStores,
    memory_folder,
)
from workbench.errors import ToolError
from workbench.runs.scope import Scope
from workbench.workspace.formats.text import read_text
from workbench.workspace.paths import Workspace
from workbench.workspace.templates import Templates

LINE_WIDTH = 200
"""A longer line counts as several, or one line could fill the prompt."""


@dataclass(frozen=True)
class _MemoryFile:
    path: str
    lines: list[str]

    @property
    def cost(self) -> int:
        return sum(map(_cost, self.lines))


def passages(
    stores: MemoryStores, templates: Templates, warn: Callable[[str], None], scope: Scope
) -> tuple[list[Passage], list[Passage]]:
    """A person's core identity, as instructions, and the agent's own files, as notes."""
    settings = stores.settings
    # Identity gets its lines first, so that the agent cannot crowd it out with notes.
    left, identity = settings.auto_load_max_lines, []
    for file in _identity(stores.workspace, scope):
        if file.cost > left:
            setting = "capabilities.memory.auto_load_max_lines"
            warn(f"{file.path} is cut short in prompts. Raise {setting}.")
        identity.append(_passage(templates, "identity", file, left))
        left = max(0, left - file.cost)
    if not settings.auto_load_on_turn:
        return identity, []
    store = stores.open(scope)
    files = [_note(store, path, warn) for path in (INDEX, WORKING)]
    # Each has half of the rest, and what the other does not need.
    first = min(files[0].cost, max((left + 1) // 2, left - files[1].cost))
    shares = zip(files, (first, left - first), strict=True)
    return identity, [
        _passage(templates, "note", file, share) for file, share in shares if file.lines
    ]


def _identity(workspace: Workspace, scope: Scope) -> Iterator[_MemoryFile]:
    """Everyone's, then this user's."""
    owners = ((None, None), (scope.user, scope.topic))
    for folder in dict.fromkeys(memory_folder(workspace, *owner) for owner in owners):
        for path in sorted(filter(_is_prose, (folder / CORE).glob("*"))):
            if (file := _file(f"{CORE}/{path.name}", read_text(path))).lines:
                yield file


def _note(store: MemoryStore, path: str, warn: Callable[[str], None]) -> _MemoryFile:
    try:
        file = store.read(path)
    except ToolError as error:
        warn(f"A memory file is left out of prompts: {error}")
        file = None
    if file and file.guessed:
        warn(f"The memory file {path}: {file.notice}")
        return _file(path, f"({file.notice})\n{file.text}")
    return _file(path, file.text if file else "")


def _is_prose(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".txt") and path.name[0] != "." and path.is_file()


def _file(path: str, text: str) -> _MemoryFile:
    return _MemoryFile(path, text.strip().splitlines())


def _cost(line: str) -> int:
    return max(1, -(-len(line) // LINE_WIDTH))


def _passage(templates: Templates, template: str, file: _MemoryFile, budget: int) -> Passage:
    kept = []
    left = budget
    for line in file.lines:
        if left <= 0:
            break
        kept.append(line[: left * LINE_WIDTH])
        left -= _cost(line)
    rendered = templates.render(
        f"memory/{template}.j2", path=file.path, lines=kept, cut=file.cost > budget
    )
    title, _, text = rendered.rstrip().partition("\n")
    return Passage(title, text)
