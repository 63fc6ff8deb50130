"""Whether a tool has anything to do with a goal, which a rank alone cannot say."""

import re

from workbench.catalog.lexical import terms
from workbench.catalog.ranking import Match

_CLOSE = 0.3
_NEAR = 0.15

_URL = re.compile(r"\b(?:https?://|www\.)\S+")
_FILE_NAME = re.compile(r"\w\w\.(?!com\b|org\b|net\b)[a-z][a-z0-9]{1,4}\b(?![.(@]\w)")


def spelled_out(goal: str) -> str:
    """The goal, with words for the need that an address or a file name only implies."""
    rest, addresses = _URL.subn(" ", goal)
    needs = {"Fetch the web page.": addresses, "Read the file.": _FILE_NAME.search(rest)}
    return " ".join([goal, *(need for need, found in needs.items() if found)])


def is_relevant(match: Match, goal_terms: set[str]) -> bool:
    if match.meaning is not None and match.meaning >= _CLOSE:
        return True
    if not match.words:
        return False
    tool = match.tool
    cues = (set(terms(cue)) for cue in (tool.name, *(tool.spec.keywords if tool.spec else ())))
    if any(cue and cue <= goal_terms for cue in cues):
        return True
    if match.meaning is not None and match.meaning < _NEAR:
        return False
    if len(goal_terms.intersection(terms(f"{tool.name} {tool.description}"))) >= 2:
        return True
    shared = (len(goal_terms.intersection(terms(goal))) for goal in match.past)
    return any(count >= max(2, len(goal_terms) / 2) for count in shared)
