"""Glob patterns, matched one folder at a time so that a walk can skip what cannot match."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from workbench.builtins.files.root import split
from workbench.errors import ToolError

_MAX_LENGTH = 1000
_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")


@dataclass(frozen=True)
class Glob:
    rests: frozenset[tuple[str, ...]]
    """What is still to be matched, for each way in which the names so far can match."""

    @classmethod
    def parse(cls, pattern: str) -> Self:
        if not pattern.strip() or len(pattern) > _MAX_LENGTH:
            raise ToolError(f"Give a pattern of 1 to {_MAX_LENGTH} characters, such as **/*.csv.")
        return cls._of(tuple(split(each)) for each in _alternatives(pattern))

    @classmethod
    def _of(cls, rests: Iterable[tuple[str, ...]]) -> Self:
        closed = set()
        for rest in rests:
            closed.add(rest)
            # `**` may stand for no folder at all, but at the end it needs a name.
            while rest[:1] == ("**",) and rest[1:]:
                closed.add(rest := rest[1:])
        return cls(frozenset(closed))

    def after(self, name: str) -> Self:
        rests = [rest for rest in self.rests if rest]
        if name == ".git":
            rests = [rest for rest in rests if rest[0] != "**"]
        matched = [rest[1:] for rest in rests if rest[0] == name or fnmatchcase(name, rest[0])]
        return self._of([*matched, *(rest for rest in rests if rest[0] == "**")])

    @property
    def matches(self) -> bool:
        return () in self.rests

    @property
    def goes_deeper(self) -> bool:
        return any(self.rests)


def _alternatives(pattern: str) -> list[str]:
    done: list[str] = []
    waiting = [pattern]
    while waiting:
        if len(done) + len(waiting) > _MAX_ALTERNATIVES:
            raise ToolError(f"The braces give over {_MAX_ALTERNATIVES} patterns. Use fewer.")
        if braces := _BRACES.search(each := waiting.pop()):
            before, after = each[: braces.start()], each[braces.end() :]
            waiting += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(each)
    return done
