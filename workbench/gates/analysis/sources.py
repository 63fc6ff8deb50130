"""Reads a tool's files, and compiles and parses its Python without running it."""

import ast
import codecs
import re
import sys
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.gates.context import GateContext
from workbench.gates.report import Finding
from workbench.workspace.formats.python import parse_module
from workbench.workspace.formats.text import FileError, decode_bytes

_TEST_FILE = r"(^|/)(test_[^/]*|[^/]*_test)\.py$"

UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)

DISTRIBUTIONS = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "git": "gitpython",
    "jwt": "pyjwt",
    "magic": "python-magic",
    "markdown_it": "markdown-it-py",
    "PIL": "pillow",
    "pptx": "python-pptx",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "yaml": "pyyaml",
}
"""Well-known packages that are imported under another name than they are installed by."""

_TEST_RUNNER = {"pytest", "_pytest"}
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}


@dataclass(frozen=True)
class SourceFile:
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


def parse(folder: Path, file: str) -> SourceFile:
    """Raises one of UNPARSABLE, also for what only the compiler rejects, as a stray `return`."""
    return SourceFile(file, parse_module((folder / file).read_bytes(), file, compiled=True))


def read_sources(folder: Path) -> list[SourceFile]:
    """The Python files that parse. The compile gate reports the others."""
    sources = []
    for file in python_files(folder):
        try:
            sources.append(parse(folder, file))
        except UNPARSABLE:
            continue
    return sources


def tool_sources(sources: list[SourceFile]) -> list[SourceFile]:
    """The code that a call may run: all but the tests, and any of those that the rest imports."""
    chosen = [source for source in sources if not is_test(source.file)]
    for source in chosen:
        names = [f"{name}." for _, name, _ in source.imports()]
        for other in sources:
            if other not in chosen and any(name.startswith(f"{other.module}.") for name in names):
                chosen.append(other)
    return chosen


def tool_functions(source: SourceFile) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    """Each definition of `tool`, also under the name that `tool = other` gives it."""
    names = {"tool"}
    for node in reversed(source.tree.body):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name(id=other)) if name in names:
                names.add(other)
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    return [node for node in source.tree.body if isinstance(node, kinds) and node.name in names]


def read_any_text(path: Path) -> str:
    """The text of a file in any encoding. Of a binary file, the parts that read as ASCII."""
    data = path.read_bytes()
    try:
        return decode_bytes(data, path.name).normalized
    except FileError:
        return (
            data.decode("ascii", errors="replace")
            if b"\0" in data
            else data.decode(errors="replace")
        )


def line_of(path: Path, *needles: str) -> int:
    """The first line that holds the first of `needles` to be found as a whole word, else 1."""
    lines = read_any_text(path).split("\n") if path.is_file() else []
    for needle in needles:
        pattern = re.compile(rf"(?<![\w-]){re.escape(needle)}(?![\w-])")
        for number, line in enumerate(lines, 1):
            if pattern.search(line):
                return number
    return 1


def files_with_tests(folder: Path) -> list[str]:
    """The files in which pytest looks for tests."""
    return [file for file in files_in(folder) if re.search(_TEST_FILE, file)]


@dataclass(frozen=True)
class Import:
    module: str
    file: str
    line: int
    optional: bool
    """The code works without it, or imports it for type checkers only."""

    @property
    def package(self) -> str:
        return DISTRIBUTIONS.get(self.module, self.module.replace("_", "-").lower())


def third_party_imports(folder: Path) -> list[str]:
    """The likely PyPI names of the packages that the code and its tests cannot do without."""
    found = external_imports(read_sources(folder))
    return sorted({each.package for each in found if not each.optional})


def external_imports(sources: list[SourceFile]) -> list[Import]:
    """Imports of neither the standard library nor the tool's own modules."""
    found = []
    for source in sources:
        known = {*sys.stdlib_module_names, "tool", *(_TEST_RUNNER if is_test(source.file) else ())}
        for folder in ("", source.file[: source.file.rfind("/") + 1]):
            siblings = (each.file for each in sources if each.file.startswith(folder))
            known |= {file[len(folder) :].split("/")[0].removesuffix(".py") for file in siblings}
        optional = set(_optional_statements(source.tree))
        for node, dotted, _ in source.imports():
            module = dotted.partition(".")[0]
            if module not in known and not getattr(node, "level", 0):
                found.append(Import(module, source.file, node.lineno, node in optional))
    return found


def _optional_statements(tree: ast.Module) -> Iterator[ast.stmt]:
    for node in ast.walk(tree):
        if (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")) or (
            isinstance(node, ast.Try) and any(map(_handles_import_error, node.handlers))
        ):
            yield from node.body


def _handles_import_error(handler: ast.ExceptHandler) -> bool:
    caught = {getattr(each, "id", "") for each in ast.walk(handler.type)} if handler.type else set()
    return bool(caught & _IMPORT_ERRORS) and not isinstance(handler.body[-1], ast.Raise)


def syntax_errors(context: GateContext) -> list[Finding]:
    findings = []
    for file in python_files(context.new.folder):
        try:
            parse(context.new.folder, file)
        except UNPARSABLE as error:
            findings.append(_finding(file, error))
        else:
            findings += _other_encoding(context.new.folder, file)
    return findings


def compiles(context: GateContext) -> bool:
    return not context.once(syntax_errors)


def _other_encoding(folder: Path, file: str) -> Iterator[Finding]:
    with (folder / file).open("rb") as stream:
        encoding, lines = tokenize.detect_encoding(stream.readline)
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig", "ascii"):
        yield Finding(
            message=f"Python would read this file as {encoding}, so not as a reviewer sees it.",
            file=file,
            line=len(lines),
            fix="Remove the coding comment and save the file as UTF-8.",
        )


def _finding(file: str, error: Exception) -> Finding:
    if not isinstance(error, SyntaxError):
        problem = f"Python cannot read this file: {error or 'it is nested too deeply'}."
        return Finding(message=problem, file=file, line=1, fix="Save it as plain, simple Python.")
    text = (error.text or "").strip()[:120]
    fix = f"Correct this line: {text}" if text else "Correct the syntax here."
    if text.startswith("```"):
        fix = "Remove the Markdown fence: the file must hold only Python."
    problem = f"{type(error).__name__}: {error.msg.rstrip('.')}."
    return Finding(message=problem, file=file, line=error.lineno or 1, fix=fix)
