"""Whether a tool has anything to do with a goal, which a rank alone cannot say."""

import re
from collections.abc import Sequence
from enum import IntEnum

from workbench.catalog.lexical import terms
from workbench.catalog.ranking import Match

_NEAR = 0.15
_CLOSE = 0.3
_BUILTIN_CLOSE = 0.4
_BUILTIN_SHARE = 0.85
"""A built-in is general, and so is somewhat like many goals. It must be nearly the closest tool."""

_ADDRESS = re.compile(
    r"\b(?:https?://|www\.)\S+|(?<![\w@.-])[\w.-]+\.(?:com|org|net|io|edu|gov)\b(?![@.]\w)\S*"
)
_MAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]+")
_SIGNS = {
    "read file": re.compile(r"\w\.(?:[a-z][a-z0-9]{1,4}|[A-Z]{2,4})\b(?![.(]\w)"),
    # Stems lose the plural, and "to" and "do" are stop words.
    "folder": re.compile(r"\bfiles\b", re.IGNORECASE),
    "todo": re.compile(r"\bto-dos?\b|\bto do list", re.IGNORECASE),
}


class Relevance(IntEnum):
    NONE = 0
    RELATED = 1
    KEYWORD = 2
    NAMED = 3


def implied_words(goal: str) -> str:
    """Words for a need that a goal shows without any term for it, as an address does."""
    rest, addresses = _ADDRESS.subn(" ", _MAIL.sub(" ", goal))
    needs = [need for need, sign in _SIGNS.items() if sign.search(rest)]
    return " ".join([*needs, "web fetch"] if addresses else needs)


class Judge:
    """For one goal. `matches` are all the tools, against which each is measured."""

    def __init__(self, goal: str, implied: str, matches: Sequence[Match]) -> None:
        self._own_terms = set(terms(goal))
        self._terms = self._own_terms.union(terms(implied))
        closest = max((match.meaning or 0 for match in matches), default=0)
        self._builtin_close = max(_BUILTIN_CLOSE, _BUILTIN_SHARE * closest)

    def relevance(self, match: Match) -> Relevance:
        tool = match.tool
        if match.words and self._holds(tool.name):
            return Relevance.NAMED
        if match.words and tool.spec and any(map(self._holds, tool.spec.keywords)):
            return Relevance.KEYWORD
        return Relevance.RELATED if self._is_related(match) else Relevance.NONE

    def _holds(self, cue: str) -> bool:
        return bool(wanted := terms(cue)) and self._terms.issuperset(wanted)

    def _is_related(self, match: Match) -> bool:
        tool, builtin = match.tool, match.tool.source == "builtin"
        if match.meaning is not None:
            if match.meaning >= (self._builtin_close if builtin else _CLOSE):
                return True
            if match.meaning < (_CLOSE if builtin else _NEAR):
                return False
        if not match.words:
            return False
        # Every file tool speaks of a file, so for them a file's name is not a shared word.
        held = self._own_terms if builtin else self._terms
        if len(held.intersection(terms(f"{tool.name} {tool.description}"))) >= 2:
            return True
        shared = (len(self._own_terms.intersection(terms(goal))) for goal in match.past)
        return any(count >= max(2, len(self._own_terms) / 2) for count in shared)
