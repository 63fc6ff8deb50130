"""Text files in any encoding and with any line ends."""

import codecs
import re
import stat
from pathlib import Path

from workbench.errors import InputError

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 100
"""How deeply JSON and YAML may nest."""

# The UTF-32 marks come first, as one of them begins with a UTF-16 mark.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[^`]*")


class FileError(InputError):
    """A file cannot be read: what is wrong, where, and what to do."""

    def __init__(self, problem: str, file: str, line: int | None = None, fix: str = "") -> None:
        super().__init__(f"{file}{f':{line}' if line else ''}: {problem} {fix}".rstrip())
        self.problem, self.file, self.line, self.fix = problem, file, line, fix


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The file's text, with `\\n` line ends and no byte-order mark."""
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise FileError("This is a folder.", str(path), fix="Name a file.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise FileError(f"{error.strerror}.", str(path), fix="Check the path.") from error
    return decode(data, str(path), limit)


def decode(data: bytes, source: str, limit: int = MAX_BYTES) -> str:
    """Reads UTF-8, UTF-16 and UTF-32, with or without a mark, and otherwise Windows-1252."""
    if len(data) > limit:
        problem = f"The file is larger than the limit of {limit / 2**20:g} MB."
        raise FileError(problem, source, fix="Shorten it or split it.")
    resave = "Save it as UTF-8 text."
    encoding = next(
        (name for mark, name in _MARKS if data.startswith(mark)), None
    ) or guess_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = "The encoding of this text is mixed, damaged or unknown."
        raise FileError(problem, source, line, resave) from error

    text = re.sub(r"\r\r?\n|\r", "\n", text)
    # Old DOS editors end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    if "\0" in text:
        raise FileError(
            "The file holds binary data.", source, line_at(text, text.index("\0")), resave
        )
    return text


def guess_encoding(data: bytes) -> str:
    zeros = tuple(byte == 0 for byte in data[:4])
    wide: dict[tuple[bool, ...], str] = {
        (False, True, True, True): "utf-32-le",
        (True, True, True, False): "utf-32-be",
        (False, True, False, True): "utf-16-le",
        (True, False, True, False): "utf-16-be",
    }
    if zeros in wide:
        return wide[zeros]
    try:
        data.decode()
    except UnicodeDecodeError:
        # Western text has few accents in a row. Other code pages, or UTF-8 with a damaged
        # byte, would come out as nonsense, so they are left to fail as UTF-8.
        if data.decode(errors="ignore").isascii() and not re.search(rb"[\xc0-\xff]{4}", data):
            return "cp1252"
    return "utf-8"


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def unfence(text: str) -> str:
    """Blanks a code fence that wraps the whole text, so that line numbers stay true."""
    if not text.lstrip().startswith(("```", "~~~")):
        return text
    lines = text.rstrip().split("\n")
    first = next(number for number, line in enumerate(lines) if line.strip())
    opening = _OPENING_FENCE.fullmatch(lines[first].strip())
    if not opening or first == len(lines) - 1 or lines[-1].strip() != opening[1]:
        return text
    lines[first] = lines[-1] = ""
    return "\n".join(lines)
