"""Reads the files out of a model's reply. Each is a fenced block, and only a closed one counts."""

import ast
import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from workbench.reading.python import parse_module

CODE, TESTS, SKILL = "tool.py", "test_tool.py", "Skill.md"
EXAMPLES = "test_examples.py"
"""The tests that are made from the requirements."""

_FENCE = re.compile(r"( *)(`{3,}|~{3,})([^`]*)")
_FILE = re.compile(r"[\w./-]*\w\.(?:py|md|json|txt|csv|ya?ml|j2)\b")
_PLAIN_NAME = re.compile(r"\w[\w-]*\.\w+")
_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
_CUT_OFF = "The reply was cut off before its end, so none of it was used. Write less."


class ReplyError(Exception):
    """The reply holds nothing that can be used. The message is meant for the model."""


@dataclass(frozen=True)
class _Block:
    lead: str
    """The line before the fence."""
    info: str
    text: str


def read_files(reply: str, truncated: bool, known: Collection[str] = ()) -> dict[str, str]:
    """`known` are the files that the tool has. A new one can only lie directly in its folder."""
    reply = _THINKING.sub("", reply.replace("\r\n", "\n"))
    blocks = list(_blocks(reply))
    if truncated and not blocks:
        raise ReplyError(_CUT_OFF)
    if not blocks and parsed(reply):
        blocks = [_Block("", "", reply.strip() + "\n")]
    named = [(_stated_name(block, known), block) for block in blocks]
    files = {name: block.text for name, block in named if name}
    for name, block in named:
        if name is None and (guessed := _likely_name(block)):
            files.setdefault(guessed, block.text)
    if not files:
        raise ReplyError("The reply held no file. Put each file, whole, in a fenced code block.")
    return files


def parsed(code: str) -> ast.Module | None:
    try:
        return parse_module(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def fenced(name: str, text: str) -> str:
    """One file as `read_files` reads it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    kind = name.rpartition(".")[2]
    language = {"py": "python", "md": "markdown"}.get(kind, kind)
    return f"{fence}{language} {name}\n{text.rstrip()}\n{fence}"


def _blocks(reply: str) -> Iterator[_Block]:
    lines, lead = iter(reply.split("\n")), ""
    for line in lines:
        if opening := _FENCE.fullmatch(line):
            text = textwrap.dedent("\n".join(_until_closed(opening, lines)))
            yield _Block(lead, opening[3].strip(), text.strip("\n") + "\n")
            lead = ""
        elif line.strip():
            lead = line.strip()


def _until_closed(opening: re.Match[str], lines: Iterator[str]) -> list[str]:
    """Models nest fences of one length, so an inner one that names a language opens a block."""
    body, depth = list[str](), 1
    for line in lines:
        fence = _FENCE.fullmatch(line)
        if fence and fence[2].startswith(opening[2]) and len(fence[1]) < len(opening[1]) + 4:
            depth += 1 if fence[3].strip() else -1
        if not depth:
            return body
        body.append(line)
    raise ReplyError(_CUT_OFF)


def _stated_name(block: _Block, known: Collection[str]) -> str | None:
    """The empty name stands for a path that the model may not write."""
    first = block.text.partition("\n")[0]
    comment = first if first.startswith("#") and len(first.split()) <= 3 else ""
    heading = block.lead if len(block.lead.split()) <= 4 else ""
    for place in (block.info, comment, heading):
        if found := _FILE.search(place):
            name = found[0].removeprefix("./")
            for each in (*known, CODE, TESTS, SKILL):
                if f"/{name.lower()}".endswith(f"/{each.lower()}"):
                    return each
            return name if _PLAIN_NAME.fullmatch(name) else ""
    return None


def _likely_name(block: _Block) -> str | None:
    language = block.info.partition(" ")[0].lower()
    if language in ("markdown", "md") or block.text.startswith("---\n"):
        return SKILL
    if language not in ("", "py", "python", "python3"):
        return None
    defined = re.findall(r"(?m)^(?:async )?def (\w+)", block.text)
    tests = re.search(r"(?m)^(def test_|assert |class Test|from tool import)", block.text)
    if tests and ("from tool import" in block.text or all(n.startswith("test") for n in defined)):
        return TESTS
    return CODE if defined else None
