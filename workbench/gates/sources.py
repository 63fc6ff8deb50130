"""The files of a tool's folder, and its Python parsed without being run."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.workspace.loading.python import parse_module
from workbench.workspace.loading.text import FileError, decode

_TEST_FILE = r"(^|/)(test_[^/]*|[^/]*_test)\.py$"

UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Source:
    file: str
    tree: ast.Module

    @property
    def module(self) -> str:
        """The name under which the tool's other files import it."""
        return self.file.removesuffix(".py").replace("/", ".").removesuffix(".__init__")

    def imports(self) -> Iterator[tuple[ast.stmt, str, str]]:
        """Each import as its statement, the absolute dotted name, and the name that it binds."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield node, alias.name, alias.asname or alias.name.partition(".")[0]
            elif isinstance(node, ast.ImportFrom):
                package = self.file.split("/")[: -node.level] if node.level else []
                for alias in node.names:
                    parts = [*package, *filter(None, [node.module]), alias.name]
                    yield node, ".".join(parts), alias.asname or alias.name


def files_in(folder: Path) -> list[str]:
    """Every regular file, as a path relative to `folder`."""
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def python_files(folder: Path) -> list[str]:
    return [file for file in files_in(folder) if file.endswith(".py")]


def is_test(file: str) -> bool:
    """Whether a file belongs to the tests, by pytest's naming or by lying in `tests/`."""
    return file.startswith("tests/") or bool(re.search(rf"{_TEST_FILE}|(^|/)conftest\.py$", file))


def parse(folder: Path, file: str) -> Source:
    """Raises one of UNPARSABLE, also for what only the compiler rejects, as a stray `return`."""
    return Source(file, parse_module((folder / file).read_bytes(), file, compiled=True))


def read_sources(folder: Path) -> list[Source]:
    """The Python files that parse. The compile gate reports the others."""
    sources = []
    for file in python_files(folder):
        try:
            sources.append(parse(folder, file))
        except UNPARSABLE:
            continue
    return sources


def tool_sources(sources: list[Source]) -> list[Source]:
    """The code that a call may run: all but the tests, and any of those that the rest imports."""
    chosen = [source for source in sources if not is_test(source.file)]
    for source in chosen:
        names = [f"{name}." for _, name, _ in source.imports()]
        for other in sources:
            if other not in chosen and any(name.startswith(f"{other.module}.") for name in names):
                chosen.append(other)
    return chosen


def tool_functions(source: Source) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    """Each definition of `tool`, also under the name that `tool = other` gives it."""
    names = {"tool"}
    for node in reversed(source.tree.body):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name(id=other)) if name in names:
                names.add(other)
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    return [node for node in source.tree.body if isinstance(node, kinds) and node.name in names]


def read_words(path: Path) -> str:
    """The text of a file in any encoding. Of a binary file, the parts that read as ASCII."""
    data = path.read_bytes()
    try:
        return decode(data, path.name, len(data))
    except FileError:
        return (
            data.decode("ascii", errors="replace")
            if b"\0" in data
            else data.decode(errors="replace")
        )


def line_of(path: Path, *needles: str) -> int:
    """The first line that holds the first of `needles` to be found as a whole word, else 1."""
    lines = read_words(path).split("\n") if path.is_file() else []
    for needle in needles:
        pattern = re.compile(rf"(?<![\w-]){re.escape(needle)}(?![\w-])")
        for number, line in enumerate(lines, 1):
            if pattern.search(line):
                return number
    return 1


def files_with_tests(folder: Path) -> list[str]:
    """The files in which pytest looks for tests."""
    return [file for file in files_in(folder) if re.search(_TEST_FILE, file)]
