"""Compiles a tool's Python files. Several gates are skipped until that succeeds."""

import codecs
import tokenize
from collections.abc import Iterator
from pathlib import Path

from workbench.gates.analysis.sources import UNPARSABLE, parse, python_files
from workbench.gates.context import GateContext
from workbench.gates.report import Finding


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
