"""Finds a denied command in a shell script, before any of it runs.

This catches slips. It is the sandbox that contains a script which sets out to do harm.
"""

import re
from collections.abc import Iterator, Sequence

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<heredoc>(?<!<)<<-?[ \t]*['"\\]?(?P<delimiter>[\w.-]+)['"]?)
    |(?P<redirection>\d*+(?:[<>]++&?|&>>?))
    |(?P<separator>[;&|()`\n])
    |(?P<word>(?:\\.|'[^']*+'|"(?:\\.|[^"\\])*+"|[^\s;&|()`<>'"\\])++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
_SUBSTITUTION = re.compile(r"(?<!\\)(?:\$\(|`)([^)`]*)")
_BEFORE_A_COMMAND = re.compile(r"!|\{|if|then|elif|else|while|until|do|\w+\+?=.*", re.DOTALL)
_LAUNCHER = re.compile(
    r"builtin|busybox|command|doas|env|exec|nice|nohup|setsid|stdbuf|sudo|time|timeout|xargs"
)
_LAUNCHER_OPTION = re.compile(r"-.*|[\d.]+[smhd]?|\{\}|%")
_SHELL = re.compile(r"(ba|da|k|z)?sh")
_MAX_NESTING = 8


def denied_in(script: str, denied: Sequence[str]) -> str | None:
    """The first entry of `denied` that the script runs."""
    rules = [rule.split() for rule in denied if rule.strip()]
    for program, *arguments in _commands(script.replace("\\\n", ""), 0):
        for rule in rules:
            if _name(program) == _name(rule[0]) and arguments[: len(rule) - 1] == rule[1:]:
                return " ".join(rule)
    return None


def _name(program: str) -> str:
    return program.rpartition("/")[2]


def _commands(script: str, nesting: int) -> Iterator[list[str]]:
    if nesting > _MAX_NESTING:
        return
    for quoted in _statements(script):
        for word in quoted:
            expanded = _QUOTING.sub(lambda part: part[3] or "", word)
            for inner in _SUBSTITUTION.findall(expanded):
                yield from _commands(inner, nesting + 1)
        words = [_QUOTING.sub(lambda part: "".join(part.groups("")), word) for word in quoted]
        yield from _launched(words, nesting)


def _launched(words: list[str], nesting: int) -> Iterator[list[str]]:
    """The command in `words`, and those that it starts in turn."""
    start = next((n for n, word in enumerate(words) if not _BEFORE_A_COMMAND.fullmatch(word)), None)
    if start is None or nesting > _MAX_NESTING:
        return
    yield words[start:]
    name, rest = _name(words[start]), words[start + 1 :]
    if name == "eval":
        yield from _commands(" ".join(rest), nesting + 1)
    elif _LAUNCHER.fullmatch(name) and [name, *rest[:1]] != ["command", "-v"]:
        while rest and _LAUNCHER_OPTION.fullmatch(rest[0]):
            del rest[0]
        yield from _launched(rest, nesting + 1)
    for index, word in enumerate(rest[:-1], 1):
        if _SHELL.fullmatch(name) and re.fullmatch(r"-[a-z]*c", word):
            yield from _commands(rest[index], nesting + 1)
        elif name == "find" and word in ("-exec", "-execdir"):
            yield from _launched(rest[index : index + 20], nesting + 1)


def _statements(script: str) -> Iterator[list[str]]:
    """The words of each simple command, still quoted, less redirections and here-documents."""
    words: list[str] = []
    delimiters: list[str] = []
    position, previous = 0, None
    while token := _TOKEN.search(script, position):
        position = token.end()
        if token["word"] and previous != "redirection":
            words.append(token["word"])
        elif token["heredoc"]:
            delimiters.append(token["delimiter"])
        elif token["separator"]:
            yield words
            words = []
            while token["separator"] == "\n" and delimiters:
                ending = re.compile(rf"^\t*{re.escape(delimiters.pop(0))}$", re.MULTILINE)
                position = end.end() if (end := ending.search(script, position)) else position
        previous = token.lastgroup
    yield words
