"""Bytes to text, in any encoding and with any line ends."""

import codecs
import logging
import re
import stat
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from workbench.errors import InputError

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 100
"""How deeply JSON and YAML may nest."""

_BOM = "\ufeff"
# UTF-32 comes first, as its little-endian mark begins with that of UTF-16.
_UNICODE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
# What Western text does not hold, but other code pages do when they are read as Windows-1252.
_NOT_WESTERN = re.compile(
    r"""[^\0-\x7f\xa0\u2013-\u2019“”…•€™«»°©®§½·]{4}  # a whole word of accents
    | [A-Za-zÀ-ÿ][£¥³¹¼¾¿¯¡¨¬±¶][A-Za-zÀ-ÿ]           # a symbol inside a word
    | [£¥¯³][a-zà-ÿ]{2} | [a-zà-ÿ]Ÿ
    | \ufffd                                          # a byte that it does not define
    """,
    re.VERBOSE,
)
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[^`]*")
_RESAVE = "Save it as UTF-8 text."
_UNKNOWN = "The encoding of this text is mixed, damaged or unknown."

_log = logging.getLogger(__name__)


class FileError(InputError):
    """A file cannot be read: what is wrong, where, and what to do."""

    def __init__(self, problem: str, file: str, line: int | None = None, fix: str = "") -> None:
        super().__init__(f"{file}{f':{line}' if line else ''}: {problem} {fix}".rstrip())
        self.problem, self.file, self.line, self.fix = problem, file, line, fix


@dataclass(frozen=True)
class Decoded:
    """`(bom + text).encode(encoding)` gives the bytes back."""

    text: str
    """With the file's own line ends."""
    encoding: str
    """A Python codec name."""
    guessed: bool = False
    bom: str = ""

    @property
    def notice(self) -> str:
        """What whoever reads the text must be told. Empty unless the encoding was guessed."""
        name = re.sub(r"^cp(125\d)$", r"Windows-\1 (\g<0>)", self.encoding)
        return f"The text is not UTF-8. Its encoding was guessed: {name}." if self.guessed else ""

    @property
    def normalized(self) -> str:
        """The text with `\\n` line ends, and without the Ctrl-Z that DOS editors append."""
        return re.sub(r"\r\r?\n|\r", "\n", self.text).lstrip(_BOM).rstrip("\0\x1a")


def decode_bytes(
    data: bytes, source: str, encoding: str | None = None, *, errors: str = "strict"
) -> Decoded:
    """Decodes by the byte-order mark, else `encoding`, else as UTF-8, else by a guess.

    Raises FileError for binary data, damaged text, or an `encoding` that does not exist.
    """
    marked = next((name for name in _UNICODE if data.startswith(_BOM.encode(name))), None)
    chosen = marked or encoding or guess_encoding(data)
    try:
        codec = codecs.lookup(chosen).name.removesuffix("-sig")
        text = data.decode(codec, errors)
    except UnicodeDecodeError as error:
        problem = f"The text is not valid {encoding}." if chosen == encoding else _UNKNOWN
        raise FileError(problem, source, data.count(b"\n", 0, error.start) + 1, _RESAVE) from error
    except (LookupError, ValueError) as error:
        fix = "Name one such as utf-8, cp1250 or shift_jis."
        raise FileError(f"{chosen!r} is not a text encoding.", source, fix=fix) from error
    if (nul := text.rstrip("\0\x1a").find("\0")) >= 0:
        raise FileError("The file holds binary data.", source, line_at(text, nul), _RESAVE)
    guessed = not (marked or encoding) and codec != "utf-8"
    return Decoded(text.removeprefix(_BOM), codec, guessed, _BOM if marked else "")


def guess_encoding(data: bytes) -> str:
    """Gives `utf-8` for damaged UTF-8 and for binary data too, which then fail to decode."""
    zeros = [byte == 0 for byte in data[:4]]
    for name in _UNICODE[:-1]:
        if zeros == [byte == 0 for byte in "aa".encode(name)[:4]]:
            return name
    valid = data.decode(errors="ignore")
    invalid_bytes = len(data) - len(valid.encode())
    valid_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    if valid_characters >= invalid_bytes or b"\0" in data.rstrip(b"\0\x1a"):
        return "utf-8"
    name = _guess_code_page(data)
    return "utf-8" if name == "cp1252" and valid_characters else name


def _guess_code_page(data: bytes) -> str:
    import chardet

    # ASCII words tell nothing of the code page, and would outweigh the few that do.
    words = re.split(rb"[\s,;]+", data)
    sample = b" ".join(dict.fromkeys(word for word in words if not word.isascii()))[:100_000]
    ranking = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=("cp1258", "utf-8", "utf-16", "utf-16-le", "utf-16-be"),
        compat_names=False,
    )
    scores = {each["encoding"]: each["confidence"] for each in ranking if each["encoding"]}
    if not _NOT_WESTERN.search(sample.decode("cp1252", "replace")):
        # On a few words chardet takes `Crêpe` for Polish, so Windows-1252 has a head start.
        if len(re.findall(rb"[\x80-\xff]", sample)) < 4:
            return "cp1252"
        scores = {name: scores.get(name, 0) for name in ("cp1252", "cp1250", "cp1254", "cp1257")}
        scores["cp1252"] *= 2
    return max(scores, key=scores.__getitem__, default="cp1252")


def decode(data: bytes, source: str, limit: int = MAX_BYTES) -> str:
    """The normalized text, for a caller with no place to show a notice: it is logged instead."""
    check_size(data, source, limit)
    decoded = decode_bytes(data, source)
    if decoded.guessed:
        # Nobody confirms this guess, so it may decide a few accents but not whole words.
        if b"\0" not in data and (word := re.search(rb"[\xc0-\xff]{4}", data)):
            raise FileError(_UNKNOWN, source, data.count(b"\n", 0, word.start()) + 1, _RESAVE)
        _warn_once(f"{source}: {decoded.notice} {_RESAVE}")
    return decoded.normalized


@lru_cache
def _warn_once(message: str) -> None:
    _log.warning("%s", message)


def check_size(data: bytes, source: str, limit: int) -> None:
    if len(data) > limit:
        problem = f"The file is larger than the limit of {limit / 2**20:g} MB."
        raise FileError(problem, source, fix="Shorten it or split it.")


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
