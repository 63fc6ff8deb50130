"""Whether a tool has anything to do with a goal, as a rank alone cannot say."""

from workbench.catalog.lexical import terms
from workbench.catalog.ranking import Match

_CLOSE = 0.4
_NEAR = 0.2


def is_relevant(match: Match, goal: str, goal_terms: set[str]) -> bool:
    tool = match.tool
    if match.meaning is not None and match.meaning >= _CLOSE:
        return True
    if not match.words:
        return False
    named = set(terms(tool.name))
    if named and named <= goal_terms:
        return True
    shared = goal_terms & {*named, *terms(tool.description)}
    if match.meaning is not None:
        return match.meaning >= _NEAR and len(shared) + len(shared & named) >= 2
    return len(shared) + len(shared & named) >= 2
