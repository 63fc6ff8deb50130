"""Finds tools for a query, and chooses those that a prompt offers."""

import logging
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

from planner.names import canonical
from workbench.catalog.lexical import BM25Index, split_name, terms
from workbench.catalog.registry import Catalog
from workbench.catalog.spec import Tool
from workbench.errors import InputError, ModelError
from workbench.models.embedder import Embedder
from workbench.workspace.settings.schema import GROUPS, BudgetSettings

if TYPE_CHECKING:
    from workbench.catalog.semantic import VectorIndex


_log = logging.getLogger(__name__)

_WORDS_SHARE = 0.2
_PAST_GOALS = 20
_MAX_TEXT = 2000
_RETRY_SECONDS = 60

_NEAR = 0.15
_CLOSE = 0.3
_BUILTIN_CLOSE = 0.4
_BUILTIN_SHARE = 0.85
"""A built-in resembles many goals, so its cosine must reach this share of the best one."""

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

_UNRELATED = 0.1
"""The cosine under which a tool that shares no word with a query is not a result."""


@dataclass(frozen=True, slots=True)
class Match:
    tool: Tool
    score: float
    bm25: float
    """Zero if it shares no word with the query."""
    cosine: float | None
    """With the query. None where there are no embeddings."""
    goals: Sequence[str]
    """The goals that it has helped to finish."""


class Ranker:
    """Not thread-safe. Its indexes follow the tools that it is given, one change at a time."""

    def __init__(self, cache: Path, embedder: Callable[[], Embedder | None]) -> None:
        self._cache = cache
        self._embedder = embedder
        self._bm25 = BM25Index()
        self._vectors: VectorIndex | None = None
        self._indexed: dict[str, object] = {}
        self._texts: dict[str, Sequence[str]] = {}
        self._retry_at = 0.0

    def rank(
        self,
        query: str,
        tools: Sequence[Tool],
        goals_by_tool: Mapping[str, Sequence[str]],
        implied: str,
    ) -> list[Match]:
        """Every tool, the best first, and by name among equals.

        `implied` is added to the BM25 query, but not to the text that is embedded.
        """
        by_key = {canonical(tool.name): tool for tool in tools}
        self._index(by_key, {canonical(name): goals for name, goals in goals_by_tool.items()})
        words = self._bm25.scores(f"{query} {implied}")
        cosines = self._similarities(query[:_MAX_TEXT]) if by_key and query.strip() else {}
        by_words = _z_scores([words.get(key, 0) for key in by_key])
        by_meaning = _z_scores([cosines.get(key, 0) for key in by_key])
        matches = []
        for (key, tool), lexical, semantic in zip(
            by_key.items(), by_words, by_meaning, strict=True
        ):
            score = _WORDS_SHARE * lexical + (1 - _WORDS_SHARE) * semantic
            score = math.inf if key == canonical(query) else score
            past = self._texts[key][1:]
            matches.append(Match(tool, score, words.get(key, 0), cosines.get(key), past))
        return sorted(matches, key=lambda match: (-match.score, match.tool.name))

    def _index(self, tools: Mapping[str, Tool], goals_by_tool: Mapping[str, Sequence[str]]) -> None:
        for key in self._indexed.keys() - tools.keys():
            self._bm25.remove(key)
            del self._indexed[key], self._texts[key]
        for key, tool in tools.items():
            goals = tuple(goals_by_tool.get(key, ())[-_PAST_GOALS:])
            state = tool.name, tool.digest, tool.description, goals
            if self._indexed.get(key) != state:
                self._indexed[key] = state
                texts = f"{split_name(tool.name)}: {tool.description}", *goals
                self._texts[key] = tuple(text[:_MAX_TEXT] for text in texts)
                self._bm25.put(key, _term_counts(tool, self._texts[key]))

    def _similarities(self, query: str) -> dict[str, float]:
        if time.monotonic() < self._retry_at:
            return {}
        try:
            if (embedder := self._embedder()) is None:
                return {}
            if self._vectors is None or self._vectors.embedder.id != embedder.id:
                from workbench.catalog.semantic import VectorIndex

                self._vectors = VectorIndex(embedder, self._cache)
            return self._vectors.similarities(query, self._texts)
        except ModelError as error:
            # Asking again for every prompt would make each wait for the same failure.
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            _log.warning("Tools are ranked by their words alone: %s", error)
            return {}


def _term_counts(tool: Tool, texts: Sequence[str]) -> Counter[str]:
    """The name counts twice, as it is also in the first text."""
    keywords = tool.spec.keywords if tool.spec else ()
    parameters = tool.parameters.get("properties", ())
    return Counter(terms(" ".join([tool.name, *texts, *keywords, *parameters])))


def _z_scores(scores: Sequence[float]) -> list[float]:
    mean = sum(scores) / (len(scores) or 1)
    spread = math.sqrt(sum((score - mean) ** 2 for score in scores) / (len(scores) or 1))
    return [(score - mean) / spread if spread else 0 for score in scores]


class Relevance(IntEnum):
    NONE = 0
    RELATED = 1
    KEYWORD = 2
    NAMED = 3


def implied_words(goal: str) -> str:
    """Search words that the goal implies, such as "web fetch" for a URL."""
    rest, addresses = _ADDRESS.subn(" ", _MAIL.sub(" ", goal))
    needs = [need for need, sign in _SIGNS.items() if sign.search(rest)]
    return " ".join([*needs, "web fetch"] if addresses else needs)


class RelevanceScorer:
    """For one goal. `matches` are all the tools, against which each is measured."""

    def __init__(self, goal: str, implied: str, matches: Sequence[Match]) -> None:
        self._own_terms = set(terms(goal))
        self._terms = self._own_terms.union(terms(implied))
        closest = max((match.cosine or 0 for match in matches), default=0)
        self._builtin_close = max(_BUILTIN_CLOSE, _BUILTIN_SHARE * closest)

    def relevance(self, match: Match) -> Relevance:
        tool = match.tool
        if match.bm25 and self._mentions(tool.name):
            return Relevance.NAMED
        if match.bm25 and tool.spec and any(map(self._mentions, tool.spec.keywords)):
            return Relevance.KEYWORD
        return Relevance.RELATED if self._is_related(match) else Relevance.NONE

    def _mentions(self, cue: str) -> bool:
        return bool(wanted := terms(cue)) and self._terms.issuperset(wanted)

    def _is_related(self, match: Match) -> bool:
        tool, builtin = match.tool, match.tool.source == "builtin"
        if match.cosine is not None:
            if match.cosine >= (self._builtin_close if builtin else _CLOSE):
                return True
            if match.cosine < (_CLOSE if builtin else _NEAR):
                return False
        if not match.bm25:
            return False
        # Every file tool speaks of a file, so for them a file's name is not a shared word.
        held = self._own_terms if builtin else self._terms
        if len(held.intersection(terms(f"{tool.name} {tool.description}"))) >= 2:
            return True
        shared = (len(self._own_terms.intersection(terms(goal))) for goal in match.goals)
        return any(count >= max(2, len(self._own_terms) / 2) for count in shared)


class ToolSearch:
    def __init__(
        self,
        catalog: Catalog,
        settings: BudgetSettings,
        cache: Path,
        embedder: Callable[[], Embedder | None],
        goals_by_tool: Callable[[], Mapping[str, Sequence[str]]],
    ) -> None:
        self._catalog = catalog
        self._budget = settings
        self._goals_by_tool = goals_by_tool
        self._ranking = Ranker(cache, embedder)
        self._lock = threading.Lock()
        self._builtins = catalog.builtins
        order = dict.fromkeys((*settings.group_priority, *GROUPS))
        self._places: dict[str, int] = {group: settings.places_of(group) for group in order}

    def search(self, query: str, k: int = 5) -> list[Tool]:
        """Up to `k` live tools, the best first."""
        if k < 0:
            raise InputError(f"A search cannot give {k} results. Ask for 0 or more.")
        return [
            match.tool
            for match in self._rank(query, self._live())
            if match.bm25
            or (match.cosine or 0) >= _UNRELATED
            or canonical(match.tool.name) == canonical(query)
        ][:k]

    def offer(
        self,
        goal: str,
        *,
        allowed: frozenset[str] | None = None,
        requested: Sequence[str] = (),
        live: Sequence[Tool] | None = None,
    ) -> list[Tool]:
        """The tools for a prompt, in an order that does not depend on the goal.

        Pinned instructions come on top of `max_tools`, as a prompt shows them as text.
        `live` saves listing the catalog again.
        """
        live = self._live() if live is None else live
        names = None if allowed is None else set(map(self._key, allowed))
        usable = {canonical(tool.name): tool for tool in live}
        usable = {key: tool for key, tool in usable.items() if names is None or key in names}
        pinned = [key for key, tool in usable.items() if tool.spec and tool.spec.pinned]
        texts = [usable.pop(key) for key in pinned if usable[key].type == "instruction"]
        always = [key for key, each in self._builtins.items() if each.always]
        # The latest request wins when there is no room for all.
        wanted = dict.fromkeys(map(self._key, [*always, *reversed(requested), *pinned]))
        chosen = [usable.pop(key) for key in wanted if key in usable][: self._budget.max_tools]
        if usable and (spare := self._budget.max_tools - len(chosen)):
            # Every tool on a short allowlist counts as relevant.
            picked = names is not None and len(names) <= self._budget.max_tools
            implied = implied_words(goal)
            ranked = self._rank(goal, live, implied)
            matches = [match for match in ranked if canonical(match.tool.name) in usable]
            chosen += self._by_priority(RelevanceScorer(goal, implied, ranked), matches, picked)[
                :spare
            ]
        groups = list(self._places)
        return sorted(
            [*chosen, *texts], key=lambda t: (groups.index(self._group(t)), canonical(t.name))
        )

    def _by_priority(
        self, scorer: RelevanceScorer, matches: list[Match], picked: bool
    ) -> list[Tool]:
        """The relevant tools of each group in turn; then the user's own, however they rank."""
        members: dict[str, list[Match]] = {group: [] for group in self._places}
        for match in matches:
            members[self._group(match.tool)].append(match)
        relevant: list[Tool] = []
        others: list[Tool] = []
        for group, places in self._places.items():
            candidates = [
                (match.tool, relevance)
                for match in members[group]
                if (relevance := scorer.relevance(match))
                or picked
                or match.tool.source != "builtin"
            ]
            if group != "mcp":
                # These groups have few places, so the built-in that the goal names goes first.
                candidates.sort(key=lambda candidate: -candidate[1])
            for tool, relevance in candidates[:places]:
                (relevant if relevance else others).append(tool)
        return [*relevant, *others]

    def _key(self, name: str) -> str:
        builtin = self._builtins.get(canonical(name))
        return canonical(builtin.name if builtin else name)

    def _group(self, tool: Tool) -> str:
        return self._builtins[canonical(tool.name)].group if tool.source == "builtin" else "mcp"

    def _live(self) -> list[Tool]:
        return [tool for tool in self._catalog.tools() if tool.state == "live"]

    def _rank(self, query: str, tools: Sequence[Tool], implied: str = "") -> list[Match]:
        goals_by_tool = self._goals_by_tool()
        with self._lock:
            return self._ranking.rank(query, tools, goals_by_tool, implied)
