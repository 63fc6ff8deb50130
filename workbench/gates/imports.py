"""Which packages a tool's code imports, and under what names PyPI has them."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.gates.sources import Source, is_test, read_sources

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
class Import:
    module: str
    file: str
    line: int
    optional: bool
    """The code copes without it, or imports it for type checkers only."""

    @property
    def package(self) -> str:
        return DISTRIBUTIONS.get(self.module, self.module.replace("_", "-").lower())


def third_party_imports(folder: Path) -> list[str]:
    """The likely PyPI names of the packages that the code and its tests cannot do without."""
    found = outside_imports(read_sources(folder))
    return sorted({each.package for each in found if not each.optional})


def outside_imports(sources: list[Source]) -> list[Import]:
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
            isinstance(node, ast.Try) and any(map(_copes, node.handlers))
        ):
            yield from node.body


def _copes(handler: ast.ExceptHandler) -> bool:
    caught = {getattr(each, "id", "") for each in ast.walk(handler.type)} if handler.type else set()
    return bool(caught & _IMPORT_ERRORS) and not isinstance(handler.body[-1], ast.Raise)
